//! One HTTP session: its requests, its standalone stream and its end.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use parking_lot::Mutex;
use surecall_health_core::{Attempt, Code, Evidence, Fault, Message, RpcError, Signals};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    Endpoint,
    events::{Cursor, Events, Span, is_event_stream},
    expiry::names_the_session,
    reply::Reader,
};
use crate::{
    mcp::{
        Head, Link, Request, Scope, default_answer,
        era::{self, Era},
    },
    web::{self, Address, Incoming, Outgoing, Response},
};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");
/// How long a message that nobody waits for may take.
const DETACHED_PATIENCE: Duration = Duration::from_secs(10);
/// Each answer takes a connection, so a flood of requests from the server goes unanswered past this.
const ANSWERS_IN_FLIGHT: usize = 64;

#[derive(Clone)]
pub(super) struct HttpLink(Arc<State>);

struct State {
    endpoint: Endpoint,
    scope: Arc<Scope>,
    /// The endpoint's URL, or where it has moved.
    address: ArcSwap<Address>,
    /// The headers of a POST in each era, and the version that they name.
    post_headers: [OnceLock<(HeaderValue, HeaderMap)>; 2],
    session_id: OnceLock<HeaderValue>,
    ended: CancellationToken,
    /// How far the standalone stream has got.
    cursor: Mutex<Cursor>,
    answers: Arc<Semaphore>,
}

impl HttpLink {
    pub(super) fn new(endpoint: Endpoint, scope: Arc<Scope>) -> Self {
        Self(Arc::new(State {
            address: ArcSwap::new(Arc::clone(&endpoint.origin.home)),
            post_headers: Default::default(),
            session_id: OnceLock::new(),
            ended: scope.closed.child_token(),
            cursor: Mutex::default(),
            answers: Semaphore::new(ANSWERS_IN_FLIGHT).into(),
            endpoint,
            scope,
        }))
    }

    pub(super) fn limit(&self) -> usize {
        self.0.endpoint.origin.max_message_size
    }

    /// Hands over a message that no call has taken, and answers a request that nobody else will.
    pub(super) fn deliver(&self, message: Message, head: &Head) {
        if let Some(answer) = self.0.scope.inbox.deliver(message).and_then(default_answer)
            && let Ok(place) = Arc::clone(&self.0.answers).try_acquire_owned()
        {
            self.0.scope.spawn(self.sending(answer, head).map(|()| drop(place)));
        }
    }

    /// Sends a message that nobody waits for.
    fn sending(&self, message: Message, head: &Head) -> impl Future<Output = ()> + Send + use<> {
        let (link, head) = (self.clone(), head.clone());
        async move { _ = tokio::time::timeout(DETACHED_PATIENCE, link.send(&message, &head)).await }
    }

    /// Opens the standalone stream, or with an event id in `cursor` resumes the stream of that event.
    pub(super) async fn get(&self, head: &Head, cursor: &Cursor, span: Span) -> Result<Events, Attempt> {
        let headers = || {
            let mut headers = self.headers(head);
            headers.insert(header::ACCEPT, EVENTS);
            headers.extend(cursor.id.clone().map(|id| (LAST_EVENT_ID, id)));
            headers
        };
        let Incoming { response, .. } = self.http(Method::GET, None, head, headers).await?;
        if !response.status().is_success() {
            let status = web::describe(response).await;
            // A bare 404 here more often means that the server has no route for GET.
            return Err(if self.has_session(head) && names_the_session(&status) {
                self.expire()
            } else {
                Attempt::http(status)
            });
        }
        if !is_event_stream(&response) {
            return Err(Attempt::refused(Fault::new(Code::NoAnswer, "the server offers no event stream")));
        }
        Ok(Events::new(response.into_body(), self.limit(), span))
    }

    /// Sends anything but a JSON-RPC request.
    async fn http(
        &self,
        method: Method,
        line: Option<String>,
        head: &Head,
        headers: impl Fn() -> HeaderMap,
    ) -> Result<Incoming, Attempt> {
        let (to, signals) = (self.0.address.load_full(), Signals::default());
        let outgoing = Outgoing {
            method,
            to: &to,
            body: line.map(Into::into),
            token: head.token.as_ref(),
            signals: &signals,
        };
        self.0.endpoint.origin.send(&outgoing, &headers).await
    }

    fn headers(&self, head: &Head) -> HeaderMap {
        let mut headers = self.0.endpoint.origin.headers();
        if let Some(version) = &head.version {
            headers.insert(PROTOCOL_VERSION, version.clone());
        }
        if let Some(id) = self.0.session_id.get().filter(|_| head.era == Era::Legacy) {
            headers.insert(SESSION_ID, id.clone());
        }
        headers
    }

    fn post_headers(&self, head: &Head) -> HeaderMap {
        let build = || {
            let mut headers = self.headers(head);
            headers.insert(header::CONTENT_TYPE, web::JSON);
            headers.insert(header::ACCEPT, JSON_OR_EVENTS);
            headers
        };
        // By the time that there is a version, the session id is settled too.
        let Some(version) = &head.version else { return build() };
        let (usual, headers) =
            self.0.post_headers[head.era as usize].get_or_init(|| (version.clone(), build()));
        if usual == version { headers.clone() } else { build() }
    }

    fn keep_session_id(&self, response: &Response) {
        if let Some(mut id) = response.headers().get(SESSION_ID).cloned() {
            id.set_sensitive(true);
            _ = self.0.session_id.set(id);
        }
    }

    fn has_session(&self, head: &Head) -> bool {
        head.era == Era::Legacy && self.0.session_id.get().is_some()
    }

    /// The attempt for a POST of `method` that got no 2xx.
    async fn refusal(&self, response: Response, method: &str, head: &Head, redirected: bool) -> Attempt {
        // A redirect may be temporary. With a session, a target that has gone ends that and is forgotten so.
        if !self.has_session(head) {
            self.0.address.store(Arc::clone(&self.0.endpoint.origin.home));
        }
        let status = web::describe(response).await;
        let code = status.error.as_ref().and_then(RpcError::code);
        let is_gone = status.status == 404 && code != Some(RpcError::METHOD_NOT_FOUND) && !redirected;
        // The server was replaced by one of the other era after the handshake.
        let is_outdated = match head.era {
            Era::Legacy => {
                head.version.is_some()
                    && matches!(code, Some(RpcError::UNSUPPORTED_VERSION | RpcError::HEADER_MISMATCH))
            }
            Era::Modern => method != era::DISCOVER && names_the_session(&status),
        };
        if is_outdated || (self.has_session(head) && (is_gone || names_the_session(&status))) {
            self.expire()
        } else if redirected && matches!(status.status, 404 | 405) && code.is_none() {
            Attempt::refused(web::led_astray())
        } else if head.version.is_none() && matches!(status.status, 404 | 405) && code.is_none() {
            let cause = format!(
                "there is no MCP endpoint at this URL (HTTP {}); its path most often ends in /mcp, \
                 and an older /sse endpoint will not do",
                status.status
            );
            Attempt::refused(Fault::new(Code::HandshakeFailed, cause))
        } else {
            Attempt::http(status)
        }
    }

    fn expire(&self) -> Attempt {
        self.0.ended.cancel();
        Attempt::refused(Fault::new(Code::SessionExpired, "the server no longer knows the session"))
    }
}

impl Link for HttpLink {
    const STREAM_PER_REQUEST: bool = true;

    async fn request(&self, request: Request<'_>) -> Attempt {
        let mirror = (request.head.era == Era::Modern).then_some(&self.0.endpoint.mirror);
        // The block ends the life of what is in it, which keeps the future small.
        let (body, is_stream, moved) = {
            let headers = || {
                let mut headers = self.post_headers(request.head);
                mirror.inspect(|mirror| mirror.add_headers(request.method, request.params, &mut headers));
                headers
            };
            let to = self.0.address.load_full();
            let (token, signals) = (request.head.token.as_ref(), request.ear.signals());
            let outgoing =
                Outgoing { method: Method::POST, to: &to, body: Some(request.line().into()), token, signals };
            let Incoming { response, moved } = match self.0.endpoint.origin.send(&outgoing, &headers).await {
                Ok(incoming) => incoming,
                Err(failure) => return failure,
            };
            if !response.status().is_success() {
                return Box::pin(self.refusal(response, request.method, request.head, moved.is_some())).await;
            }
            if let Err(fault) = web::uncompressed(&response) {
                return Attempt::lost(fault);
            }
            if request.method == era::INITIALIZE {
                self.keep_session_id(&response);
            }
            let is_stream = is_event_stream(&response);
            (response.into_body(), is_stream, moved)
        };
        let mut reader = Reader::new(self, &request);
        let mut attempt =
            if is_stream { Box::pin(reader.read_events(body)).await } else { reader.read_json(body).await };
        attempt.started = reader.has_heard();
        match (&mut attempt.evidence, moved) {
            // Only an answer proves that the target is the server, and not a sign-in page.
            (Evidence::Answer(_), Some(target)) => self.0.address.store(target),
            (Evidence::Fault(fault), Some(_)) if fault.code == Code::NoAnswer => *fault = web::led_astray(),
            _ => {}
        }
        if let (Evidence::Answer(Ok(result)), Some(mirror), era::TOOLS_LIST) =
            (&mut attempt.evidence, mirror, request.method)
            && let Some(valid) = mirror.learn(result)
        {
            result.set("tools", valid);
        }
        attempt
    }

    async fn send(&self, message: &Message, head: &Head) -> Attempt {
        let headers = || {
            let mut headers = self.post_headers(head);
            if let (Message::Notification { method, params }, Era::Modern) = (message, head.era) {
                self.0.endpoint.mirror.add_headers(method, params, &mut headers);
            }
            headers
        };
        match self.http(Method::POST, Some(message.to_line()), head, headers).await {
            Ok(Incoming { response, .. }) if response.status().is_success() => Attempt::accepted(),
            Ok(Incoming { response, moved }) => self.refusal(response, "", head, moved.is_some()).await,
            Err(failure) => failure,
        }
    }

    fn send_detached(&self, message: &Message, head: &Head) {
        self.0.scope.spawn(self.sending(message.clone(), head));
    }

    async fn listen(&self, head: &Head) -> Attempt {
        // If resuming fails, the next try starts afresh.
        let mut cursor = std::mem::take(&mut *self.0.cursor.lock());
        if let Some(wait) = cursor.retry {
            tokio::time::sleep(wait).await;
        }
        let mut events = match self.get(head, &cursor, Span::Endless).await {
            Ok(events) => events,
            Err(failure) => return failure,
        };
        let ending = loop {
            match events.next(&mut cursor).await {
                Ok(Some(data)) => {
                    let messages = surecall_health_core::Frame::parse(data).messages().flatten();
                    messages
                        .filter(|message| !matches!(message, Message::Response { .. }))
                        .for_each(|message| self.deliver(message, head));
                }
                Ok(None) => break Attempt::accepted(),
                // Resuming would bring the same event again.
                Err(fault) if fault.code == Code::TooLarge => return Attempt::lost(fault),
                Err(fault) => break Attempt::lost(fault),
            }
        };
        *self.0.cursor.lock() = cursor;
        ending
    }

    fn hang_up(&self, head: &Head) {
        if self.has_session(head) && !self.0.ended.is_cancelled() {
            let (link, head) = (self.clone(), head.clone());
            self.0.scope.spawn(async move {
                let delete = link.http(Method::DELETE, None, &head, || link.headers(&head));
                _ = tokio::time::timeout(DETACHED_PATIENCE, delete).await;
            });
        }
        self.0.ended.cancel();
    }

    fn ended(&self) -> &CancellationToken {
        &self.0.ended
    }
}
