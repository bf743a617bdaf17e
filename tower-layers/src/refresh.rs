//! Adds the token, and refreshes it once.

use std::{
    fmt,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use surecall_health_core::{
    Call, Code, EffectClass, Kind, Object, Reply, RetryOwner, Status, Step, Verdict, mcp,
};
use surecall_oauth_refresh::{Credentials, Denial, Lease};
use tower::{Layer, Service};

use crate::send::{Inner, Spare, resend, send, take_ready, unanswered};

/// Puts the token on every call. When the server rejects it, refreshes once and resends once.
///
/// A missing scope is never met with a refresh or a resend: the verdict says how a person grants it.
///
/// ```
/// use surecall_oauth_refresh::Credentials;
/// use surecall_tower_layers::RefreshLayer;
///
/// let layer = RefreshLayer::new(Credentials::bearer(&"https://desk.example/mcp".parse()?, "api-key")?);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct RefreshLayer {
    credentials: Credentials,
    /// Whether the standalone stream has rejected a new token. Some servers reject them all there.
    stream_takes_no_token: Arc<AtomicBool>,
}

impl RefreshLayer {
    /// Takes tokens from `credentials`, whose refreshes it shares with all their other users.
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, stream_takes_no_token: Arc::default() }
    }

    /// The credentials that it takes tokens from.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }
}

impl<S: Clone> Layer<S> for RefreshLayer {
    type Service = Refresh<S>;

    fn layer(&self, inner: S) -> Refresh<S> {
        Refresh { shared: Spare::new(self.clone(), &inner), inner }
    }
}

/// The service of [`RefreshLayer`].
#[derive(Clone, Debug)]
pub struct Refresh<S> {
    inner: S,
    shared: Arc<Shared<S>>,
}

type Shared<S> = Spare<RefreshLayer, S>;

impl<S: Inner> Service<Call> for Refresh<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Refreshing<S>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Refreshing<S> {
        let shared = self.shared.clone();
        let state = match shared.settings.credentials.ready() {
            Some(lease) => {
                let sent = self.inner.call(with_token(&call, &lease));
                State::Sent { sent, context: Some((shared, call, lease)) }
            }
            None => State::Slow { rest: Box::pin(shared.lease_and_send(take_ready(&mut self.inner), call)) },
        };
        Refreshing { state }
    }
}

impl<S: Inner> Shared<S> {
    async fn lease_and_send(self: Arc<Self>, mut inner: S, call: Call) -> Reply {
        let lease = match unless_cancelled(&call, self.settings.credentials.lease()).await {
            Some(Ok(lease)) => lease,
            Some(Err(denial)) => return Verdict::from(denial).into(),
            None => {
                return Reply::not_sent(
                    Code::Cancelled,
                    "the caller cancelled while the token was refreshed",
                );
            }
        };
        let reply = send(&mut inner, with_token(&call, &lease)).await;
        self.recover(call, lease, reply).await
    }

    async fn recover(self: Arc<Self>, call: Call, lease: Lease, reply: Reply) -> Reply {
        let is_worth_a_refresh = match call.kind() {
            // The process is ending.
            Kind::Close => false,
            Kind::Listen => !self.settings.stream_takes_no_token.load(Relaxed),
            _ => true,
        };
        if Step::after(&reply.verdict, call.class()) != Step::Refresh || !is_worth_a_refresh {
            return self.name_the_fix(reply).await;
        }
        let lease = match unless_cancelled(&call, self.settings.credentials.renew(&lease)).await {
            Some(Ok(lease)) => lease,
            Some(Err(denial)) => return explained(reply, denial),
            None => return reply,
        };
        let doubt = (reply.verdict.status == Status::Uncertain).then(|| reply.verdict.clone());
        let mut inner = self.service();
        let reply = resend(&mut inner, with_token(&call, &lease)).await.following(reply, RetryOwner::Refresh);
        let reply = match reply.verdict.code {
            // A pause would also stop the refreshes of calls, which work.
            Some(Code::InvalidToken)
                if matches!(call.kind(), Kind::Listen) && is_accepted(&mut inner, &lease).await =>
            {
                self.settings.stream_takes_no_token.store(true, Relaxed);
                reply
            }
            Some(Code::InvalidToken) => explained(reply, self.settings.credentials.give_up(&lease).await),
            _ => self.name_the_fix(reply).await,
        };
        doubt.iter().fold(reply, Reply::after_doubt)
    }

    async fn name_the_fix(&self, reply: Reply) -> Reply {
        let Verdict { code, cause, required_scope, .. } = &reply.verdict;
        let denial = match code {
            Some(Code::InsufficientScope) => {
                self.settings.credentials.lacking(required_scope.as_deref()).await
            }
            Some(Code::Redirected) => {
                self.settings.credentials.redirected(cause.as_deref().unwrap_or_default())
            }
            _ => return reply,
        };
        explained(reply, denial)
    }
}

/// Whether the server takes the token on a request that changes nothing.
async fn is_accepted(inner: &mut impl Inner, lease: &Lease) -> bool {
    let ping = Call::request(mcp::method::PING, Object::new()).with_class(EffectClass::Read);
    resend(inner, with_token(&ping, lease)).await.verdict.code != Some(Code::InvalidToken)
}

fn with_token(call: &Call, lease: &Lease) -> Call {
    call.clone().with_token(lease.token().or(call.token()).cloned())
}

fn explained(reply: Reply, denial: Denial) -> Reply {
    reply.map_verdict(|verdict| denial.explain(verdict))
}

/// The refresh itself carries on.
async fn unless_cancelled<T>(call: &Call, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = call.signals().cancelled() => None,
        done = work => Some(done),
    }
}

pin_project! {
    /// The future of [`Refresh`]. It allocates only when the token is in question.
    pub struct Refreshing<S: Inner> {
        #[pin]
        state: State<S::Future, S>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<F, S> {
        Sent { #[pin] sent: F, context: Option<(Arc<Shared<S>>, Call, Lease)> },
        Slow { rest: BoxFuture<'static, Reply> },
    }
}

impl<S: Inner> Future for Refreshing<S> {
    type Output = Result<Reply, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            let (answer, context) = match state.as_mut().project() {
                StateProjection::Sent { sent, context } => (ready!(sent.poll(cx)), context.take()),
                StateProjection::Slow { rest } => return rest.as_mut().poll(cx).map(Ok),
            };
            let (shared, call, lease) = context.expect("the future is not polled after it is ready");
            let reply = answer.unwrap_or_else(|error| unanswered(error.into(), call.class()));
            if !matches!(
                reply.verdict.code,
                Some(Code::InvalidToken | Code::InsufficientScope | Code::Redirected)
            ) {
                return Poll::Ready(Ok(reply));
            }
            state.set(State::Slow { rest: Box::pin(shared.recover(call, lease, reply)) });
        }
    }
}

impl<S: Inner> fmt::Debug for Refreshing<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refreshing").finish_non_exhaustive()
    }
}
