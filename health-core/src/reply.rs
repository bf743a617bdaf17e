//! The response type of every layer above `classify`.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{BoxFuture, FutureExt, Shared};

use crate::{Challenge, Code, Fault, Object, RpcError, Verdict, names::names};

/// A verdict, with whatever the server said.
#[derive(Clone, Debug)]
#[must_use = "the verdict may not be a success"]
#[non_exhaustive]
pub struct Reply {
    /// How the call ended.
    pub verdict: Verdict,
    /// What the server said.
    pub body: Body,
    /// The challenge that came with an authorization failure.
    pub challenge: Option<Challenge>,
    /// The attempts before the last.
    pub earlier: Vec<EarlierAttempt>,
    /// How long the last attempt took.
    pub elapsed: Duration,
    /// The final reply to a call that is still open: one that timed out, or runs as a task.
    pub late: Option<Late<Reply>>,
    /// Present on a write that succeeded.
    pub receipt: Option<Receipt>,
}

/// What the server said. `Debug` shows none of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Body {
    /// Nothing: the call was not sent, or its answer is lost.
    #[default]
    None,
    /// A result, which may be the tool's report of an error.
    Result(Object),
    /// A JSON-RPC error.
    Error(RpcError),
    /// Something that is not an answer.
    Fault(Box<Fault>),
}

/// An attempt that was followed by another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EarlierAttempt {
    /// How it ended.
    pub verdict: Verdict,
    /// How long it took.
    pub elapsed: Duration,
    /// Who made the next one.
    pub retry_owner: RetryOwner,
}

names! {
    /// Who sent a call again.
    #[non_exhaustive]
    RetryOwner {
        /// The retry layer, after a backoff.
        Retry = "retry",
        /// The retry layer, on a new session.
        Session = "session",
        /// The refresh layer, with a new token.
        Refresh = "refresh",
        /// The verify layer, once the write was proven absent.
        Verify = "verify",
        /// The approve layer, while it waits on a gateway.
        Approve = "approve",
    }
}

impl Reply {
    /// The call was stopped, or is kept waiting, before any attempt.
    pub fn not_sent(code: Code, cause: impl Into<String>) -> Self {
        Verdict::not_sent(code, cause).into()
    }

    /// The server's result, whatever the verdict.
    pub fn result(&self) -> Option<&Object> {
        match &self.body {
            Body::Result(result) => Some(result),
            _ => None,
        }
    }

    /// This reply to a resend by `retry_owner`, with the attempts of `previous` counted in.
    pub fn following(mut self, previous: Self, retry_owner: RetryOwner) -> Self {
        self.verdict.attempts += previous.verdict.attempts;
        let Self { mut earlier, verdict, elapsed, .. } = previous;
        earlier.push(EarlierAttempt { verdict, elapsed, retry_owner });
        earlier.append(&mut self.earlier);
        Self { earlier, ..self }
    }

    /// Changes the verdict.
    pub fn map_verdict(self, change: impl FnOnce(Verdict) -> Verdict) -> Self {
        Self { verdict: change(self.verdict), ..self }
    }

    /// Applies [`Verdict::after_doubt`], to the late answer too.
    pub fn after_doubt(mut self, earlier: &Verdict) -> Self {
        self.late = self.late.map(|late| {
            let earlier = earlier.clone();
            Late::new(async move { late.await.after_doubt(&earlier) })
        });
        self.map_verdict(|verdict| verdict.after_doubt(earlier))
    }
}

impl From<Verdict> for Reply {
    fn from(verdict: Verdict) -> Self {
        let (body, challenge, earlier, elapsed, late, receipt) = Default::default();
        Self { verdict, body, challenge, earlier, elapsed, late, receipt }
    }
}

/// A value that is yet to come. Every clone gets it.
pub struct Late<T>(Shared<BoxFuture<'static, T>>);

impl<T: Clone> Late<T> {
    /// Wraps a future, which runs only while some clone is awaited.
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(future.boxed().shared())
    }
}

impl<T: Clone> Future for Late<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.poll_unpin(cx)
    }
}

impl<T> Clone for Late<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Late<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Late(..)")
    }
}

/// Tells the journal that a success reached its caller.
///
/// Until then an identical write is taken for an accident, and gets this success instead of running.
#[derive(Clone)]
pub struct Receipt(Arc<dyn Fn(bool) + Send + Sync>);

impl Receipt {
    /// A receipt that calls `heard`.
    pub fn new(heard: impl Fn() + Send + Sync + 'static) -> Self {
        Self::retractable(move |signed| {
            if signed {
                heard();
            }
        })
    }

    /// A receipt that calls `set_heard` with `true` when it is signed, and `false` when it is retracted.
    pub fn retractable(set_heard: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self(Arc::new(set_heard))
    }

    /// The caller has the success now. Call this after handing it over, and before taking its next call.
    pub fn heard(self) {
        (self.0)(true);
    }

    /// The caller had given up before the success reached it, whether or not a clone was signed.
    pub fn retract(self) {
        (self.0)(false);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Receipt(..)")
    }
}
