//! Bounds one attempt, and says whether its request had left.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use surecall_health_core::{Attempt, Call, Code, EffectClass, Fault, Late, Signals};
use tokio::time::{Instant, sleep_until, timeout_at};
use tower::{Layer, Service};

use crate::send::{Inner, broke};

/// Ends an attempt that is cancelled, or is silent for too long. Progress restarts the wait.
///
/// A read is dropped then. Anything else may still take effect, so it is left listening until
/// `max_time`, and its answer comes in [`Attempt::late`].
///
/// ```
/// # use std::time::Duration;
/// let layer = surecall_tower_layers::TimeoutLayer::new(Duration::from_secs(10));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TimeoutLayer {
    timeout: Duration,
    max_time: Duration,
}

impl TimeoutLayer {
    /// The default wait for an answer or for progress.
    pub const TIMEOUT: Duration = Duration::from_secs(5 * 60);
    /// The default life of an attempt.
    pub const MAX_TIME: Duration = Duration::from_secs(60 * 60);

    /// Waits this long for an answer or for progress.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, max_time: Self::MAX_TIME.max(timeout) }
    }

    /// Sets how long an attempt may live, whatever its progress.
    #[must_use]
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time, ..self }
    }

    /// Resolves when the attempt is no longer waited for.
    async fn expiry(self, signals: &Signals, started: Instant) -> Fault {
        let end = after(started, self.max_time);
        let mut alive_at = started;
        while !signals.is_cancelled() {
            let until = after(alive_at, self.timeout).min(end);
            tokio::select! {
                biased;
                () = sleep_until(until) => {
                    let limit = if until == end { self.max_time } else { self.timeout };
                    return Fault::new(Code::Timeout, format!("no answer came within {limit:?}"));
                }
                () = signals.changed(signals.progress()) => alive_at = Instant::now(),
            }
        }
        cancelled()
    }
}

impl Default for TimeoutLayer {
    fn default() -> Self {
        Self::new(Self::TIMEOUT)
    }
}

impl<S> Layer<S> for TimeoutLayer {
    type Service = Timeout<S>;

    fn layer(&self, inner: S) -> Timeout<S> {
        Timeout { inner, limits: *self }
    }
}

/// The service of [`TimeoutLayer`].
#[derive(Clone, Debug)]
pub struct Timeout<S> {
    inner: S,
    limits: TimeoutLayer,
}

impl<S: Inner<Attempt>> Service<Call> for Timeout<S> {
    type Response = Attempt;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Attempt, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let (limits, class, signals) = (self.limits, call.class(), call.signals().clone());
        if signals.is_cancelled() {
            return Box::pin(async { Ok(Attempt::not_sent(cancelled())) });
        }
        let (started, progress) = (Instant::now(), signals.progress());
        let sent = self.inner.call(call);
        // Boxed, so that it can move to a task of its own after it has been polled.
        let mut attempt = Box::pin(async move { sent.await.unwrap_or_else(|error| broke(error.into())) });
        Box::pin(async move {
            let fault = tokio::select! {
                biased;
                mut attempt = &mut attempt => {
                    attempt.started |= signals.progress() > progress;
                    return Ok(attempt);
                }
                fault = limits.expiry(&signals, started) => fault,
            };
            if signals.is_unsent() {
                // The transport's word is final only once it can send no more.
                drop(attempt);
                return Ok(match fault.code {
                    _ if !signals.is_unsent() => Attempt::lost(fault),
                    Code::Timeout => Attempt::not_sent(Fault::new(
                        Code::Unreachable,
                        format!("the server is not up: {fault}"),
                    )),
                    _ => Attempt::not_sent(fault),
                });
            }
            let mut given_up = Attempt::lost(fault);
            if class != EffectClass::Read {
                let listening = tokio::spawn(timeout_at(after(started, limits.max_time), attempt));
                let unanswered = given_up.clone();
                given_up.late = Some(Late::new(async move {
                    let Ok(Ok(mut late)) = listening.await else { return unanswered };
                    late.started |= signals.progress() > progress;
                    late
                }));
            }
            Ok(given_up)
        })
    }
}

fn cancelled() -> Fault {
    Fault::new(Code::Cancelled, "the caller cancelled it")
}

/// A wait too long for the clock is as good as for ever.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
    start + wait.min(TEN_YEARS)
}
