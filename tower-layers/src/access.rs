//! Stops calls that are not allowed at all, whatever was approved.

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::{self, Either, Ready};
use surecall_health_core::{Call, Code, Reply};
use tower::{Layer, Service};

/// Fails, unsent and with `tool_disabled`, each call that a predicate does not allow.
///
/// ```
/// let layer = surecall_tower_layers::AccessLayer::new(|call| call.tool_name().as_deref() != Some("refund"));
/// ```
#[derive(Clone)]
pub struct AccessLayer(Arc<dyn Fn(&Call) -> bool + Send + Sync>);

impl AccessLayer {
    /// Lets through the calls that `allows` accepts.
    pub fn new(allows: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(allows))
    }
}

impl fmt::Debug for AccessLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessLayer(..)")
    }
}

impl<S> Layer<S> for AccessLayer {
    type Service = Access<S>;

    fn layer(&self, inner: S) -> Access<S> {
        Access { inner, rule: self.clone() }
    }
}

/// The service of [`AccessLayer`].
#[derive(Clone, Debug)]
pub struct Access<S> {
    inner: S,
    rule: AccessLayer,
}

impl<S: Service<Call, Response = Reply>> Service<Call> for Access<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Reply, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        if (self.rule.0)(&call) {
            Either::Left(self.inner.call(call))
        } else {
            Either::Right(future::ok(Reply::not_sent(
                Code::ToolDisabled,
                "this tool is disabled for this agent",
            )))
        }
    }
}
