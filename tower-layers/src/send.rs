//! How every layer calls the service beneath it.

use std::sync::Arc;

use parking_lot::Mutex;
use surecall_health_core::{Attempt, Call, Code, EffectClass, Fault, Judge, Reply, Status, Verdict};
use tower::{BoxError, Service, ServiceExt};

/// A service that our layers can wrap. It is implemented for every service that fits.
pub trait Inner<R = Reply>:
    Service<Call, Response = R, Error: Into<BoxError> + Send + 'static, Future: Send + 'static>
    + Clone
    + Send
    + 'static
{
}

impl<S, R> Inner<R> for S where
    S: Service<Call, Response = R, Error: Into<BoxError> + Send + 'static, Future: Send + 'static>
        + Clone
        + Send
        + 'static
{
}

/// A layer's settings and a copy of its inner service, for the few calls that need a second attempt. The
/// others then need not clone the service.
#[derive(Debug)]
pub(crate) struct Spare<T, S> {
    pub(crate) settings: T,
    service: Mutex<S>,
}

impl<T, S: Clone> Spare<T, S> {
    pub(crate) fn new(settings: T, service: &S) -> Arc<Self> {
        Arc::new(Self { settings, service: Mutex::new(service.clone()) })
    }

    /// A copy that has yet to be polled ready.
    pub(crate) fn service(&self) -> S {
        self.service.lock().clone()
    }
}

/// Takes the service that was polled ready, and leaves a clone behind.
pub(crate) fn take_ready<S: Clone>(inner: &mut S) -> S {
    let clone = inner.clone();
    std::mem::replace(inner, clone)
}

/// Calls a service that is ready.
pub(crate) fn send<S: Inner>(inner: &mut S, call: Call) -> impl Future<Output = Reply> + Send + use<S> {
    let class = call.class();
    let sent = inner.call(call);
    async move { sent.await.unwrap_or_else(|error| unanswered(error.into(), class)) }
}

/// Waits for the service to be ready again, and calls it.
pub(crate) async fn resend<S: Inner>(inner: &mut S, call: Call) -> Reply {
    match inner.ready().await.map_err(Into::into) {
        Ok(inner) => send(inner, call).await,
        Err(error) => {
            let fault = Fault::new(Code::Unavailable, "the inner service takes no more calls").because(error);
            Judge::default().judge(Attempt::not_sent(fault), call.class())
        }
    }
}

/// The verdict of an attempt before the last of `reply`, if that may still take effect.
pub(crate) fn earlier_doubt(reply: &Reply) -> Option<Verdict> {
    reply.earlier.iter().map(|it| &it.verdict).rfind(|it| it.status == Status::Uncertain).cloned()
}

/// The reply to a call whose inner future failed.
pub(crate) fn unanswered(error: BoxError, class: EffectClass) -> Reply {
    Judge::default().judge(broke(error), class)
}

/// A foreign error says nothing of how far the call got, so it may have been delivered.
pub(crate) fn broke(error: BoxError) -> Attempt {
    Attempt::lost(Fault::new(Code::ConnectionLost, "the inner service failed").because(error))
}
