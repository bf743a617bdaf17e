//! Finds out which era a server speaks, with requests that change nothing.

use std::{pin::pin, sync::Arc, time::Duration};

use http::HeaderValue;
use surecall_health_core::{Attempt, Code, Evidence, Fault, Json, Message, Object, RpcError, Token};
use tokio::time::timeout;

use super::{
    Client, Connect, Ear, Head, Link, Request, Scope,
    era::{self, Era, Hello, LEGACY_VERSIONS, MODERN_VERSION},
    session::Session,
};

/// Some legacy servers never answer a request that comes before `initialize`.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(2);

/// The server's introduction, and the head of all that follows.
type Agreed = (Object, Head);

/// What came of leading with `server/discover`.
enum Lead {
    Settled(Result<Agreed, Attempt>),
    /// The link is spoilt, and a new one should begin in this era.
    StartOver(Era),
}

struct Handshake<'a> {
    scope: &'a Scope,
    hello: &'a Hello,
    token: Option<Token>,
}

impl<C: Connect> Client<C> {
    pub(super) async fn handshake(
        &self,
        hello: Arc<Hello>,
        lead: Era,
        token: Option<Token>,
    ) -> Result<Session<C::Link>, Attempt> {
        let negotiated = timeout(C::HANDSHAKE_LIMIT, self.negotiate(hello, lead, token)).await;
        negotiated.unwrap_or_else(|_| {
            let cause =
                format!("the server did not finish its handshake in {} s", C::HANDSHAKE_LIMIT.as_secs());
            Err(Attempt::not_sent(Fault::new(Code::Unreachable, cause)))
        })
    }

    /// Leads with one era, and falls to the other if the server refuses it.
    async fn negotiate(
        &self,
        hello: Arc<Hello>,
        lead: Era,
        token: Option<Token>,
    ) -> Result<Session<C::Link>, Attempt> {
        let connect = async || self.connector.connect(&self.scope).await.map_err(Attempt::not_sent);
        let handshake = Handshake { scope: &self.scope, hello: &hello, token };
        let mut link = connect().await?;
        let agreed = match lead {
            Era::Legacy => handshake.legacy_first(&link).await,
            Era::Modern => match handshake.modern_first(&link).await {
                Lead::Settled(outcome) => outcome,
                Lead::StartOver(era) => {
                    drop(link);
                    link = connect().await?;
                    match era {
                        Era::Legacy => handshake.legacy_first(&link).await,
                        Era::Modern => handshake.discover(&link).await,
                    }
                }
            },
        };
        let (introduction, head) = agreed?;
        let session = Session::new(link, Arc::clone(&self.scope), hello, introduction, head);
        self.wishes.restore(&session).await;
        Ok(session)
    }
}

impl Handshake<'_> {
    async fn modern_first(&self, link: &impl Link) -> Lead {
        let mut discovery = pin!(self.discover(link));
        match timeout(DISCOVERY_PATIENCE, &mut discovery).await {
            Ok(Ok(modern)) => return Lead::Settled(Ok(modern)),
            Ok(Err(failure)) if is_refusal(&failure) => return Lead::Settled(self.legacy_first(link).await),
            Ok(Err(failure)) if stops_any_request(&failure) => return Lead::Settled(Err(failure)),
            // The question may have killed a legacy server.
            Ok(Err(_)) => return Lead::StartOver(Era::Legacy),
            Err(_) => {}
        }
        // The server ignores the question, or is still starting. One that answers the next has seen both.
        let greeting = timeout(5 * DISCOVERY_PATIENCE, self.initialize(link)).await;
        match (timeout(DISCOVERY_PATIENCE / 4, discovery).await, greeting) {
            (Ok(Ok(modern)), Ok(Err(failure))) if is_refusal(&failure) => Lead::Settled(Ok(modern)),
            // It speaks both eras, and may now hold this link to the older.
            (Ok(Ok(_)), _) => Lead::StartOver(Era::Modern),
            (_, Ok(Ok(legacy))) => Lead::Settled(Ok(legacy)),
            _ => Lead::StartOver(Era::Legacy),
        }
    }

    async fn legacy_first(&self, link: &impl Link) -> Result<Agreed, Attempt> {
        let first = match self.initialize(link).await {
            Err(failure) if is_refusal(&failure) && !link.ended().is_cancelled() => failure,
            outcome => return outcome,
        };
        let wants_modern = asks_for_modern(&first);
        match timeout(5 * DISCOVERY_PATIENCE, self.discover(link)).await {
            Ok(Ok(agreed)) => Ok(agreed),
            Ok(Err(second)) if wants_modern || stops_any_request(&second) => Err(second),
            _ => Err(first),
        }
    }

    async fn initialize(&self, link: &impl Link) -> Result<Agreed, Attempt> {
        let mut head = Head { era: Era::Legacy, version: None, token: self.token.clone() };
        let result = self.ask(link, era::INITIALIZE, &self.hello.params, &head).await?;
        let offered = result.text("protocolVersion");
        let version = LEGACY_VERSIONS.into_iter().find(|known| offered.as_deref() == Some(known));
        let version = version.ok_or_else(|| no_common_version(result.get("protocolVersion")))?;
        head.version = Some(HeaderValue::from_static(version));

        let initialized = Message::Notification { method: era::INITIALIZED.into(), params: Object::new() };
        let sent = link.send(&initialized, &head).await;
        // A server that has no use for the notification may refuse it, and still serve.
        if matches!(sent.evidence, Evidence::Answer(_)) || is_refusal(&sent) {
            Ok((result, head))
        } else {
            Err(sent)
        }
    }

    async fn discover(&self, link: &impl Link) -> Result<Agreed, Attempt> {
        let version = Some(HeaderValue::from_static(MODERN_VERSION));
        let head = Head { era: Era::Modern, version, token: self.token.clone() };
        let params = Object::new().with("_meta", self.hello.stamp());
        let result = match self.ask(link, era::DISCOVER, &params, &head).await {
            // During a rollout, one instance may refuse a version that it lists.
            Err(failure) if asks_for_modern(&failure) => self.ask(link, era::DISCOVER, &params, &head).await,
            outcome => outcome,
        }?;
        match result.get("supportedVersions") {
            Some(versions) if lists_modern(versions) => Ok((result, head)),
            offered => Err(no_common_version(offered)),
        }
    }

    async fn ask(
        &self,
        link: &impl Link,
        method: &str,
        params: &Object,
        head: &Head,
    ) -> Result<Object, Attempt> {
        let request = Request { id: self.scope.next_id(), method, params, head, ear: &Ear::default() };
        match link.request(request).await {
            Attempt { evidence: Evidence::Answer(Ok(result)), .. } => Ok(result),
            failure => Err(failure),
        }
    }
}

/// Whether the server objects to what was said, and not to who said it or when.
fn is_refusal(attempt: &Attempt) -> bool {
    match &attempt.evidence {
        Evidence::Answer(answer) => answer.is_err(),
        Evidence::Http(http) => {
            !stops_any_request(attempt) && ((400..500).contains(&http.status) || http.error.is_some())
        }
        Evidence::Fault(fault) => fault.code == Code::HandshakeFailed,
        _ => false,
    }
}

/// Whether a request of the other era would fare no better.
fn stops_any_request(attempt: &Attempt) -> bool {
    match &attempt.evidence {
        Evidence::Http(http) => matches!(http.status, 401 | 403 | 407 | 408 | 429 | 503),
        Evidence::Fault(fault) => fault.code == Code::Unreachable,
        _ => false,
    }
}

fn asks_for_modern(attempt: &Attempt) -> bool {
    let error = match &attempt.evidence {
        Evidence::Answer(answer) => answer.as_ref().err(),
        Evidence::Http(http) => http.error.as_ref(),
        _ => None,
    };
    let error = error.filter(|error| error.code() == Some(RpcError::UNSUPPORTED_VERSION));
    error.and_then(|error| error.0.get("data")?.get("supported")).is_some_and(|it| lists_modern(&it))
}

fn lists_modern(versions: &Json) -> bool {
    versions.as_array().is_some_and(|versions| versions.contains(&MODERN_VERSION.into()))
}

fn no_common_version(offered: Option<&Json>) -> Attempt {
    let fault = Fault::new(Code::HandshakeFailed, "the server offers no MCP revision that surecall speaks");
    Attempt::not_sent(match offered {
        Some(offered) => fault.saying(surecall_health_core::text::one_line(offered.raw())),
        None => fault,
    })
}
