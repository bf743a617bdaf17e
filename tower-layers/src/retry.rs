//! Sends a call again, where [`Step`] says that this is safe.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::BoxFuture;
use surecall_health_core::{Call, Reply, RetryOwner, Status, Step};
use tokio::time::{Instant, sleep};
use tower::{
    Layer, Service,
    retry::budget::{Budget as _, TpsBudget},
};

use crate::send::{Inner, Spare, resend, unanswered};

/// How long a call is tried for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Attempts in all. A resend after a refresh or on a new session does not count.
    pub attempts: u32,
    /// No attempt starts later than this after the first.
    pub deadline: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { attempts: 3, deadline: Duration::from_secs(45) }
    }
}

/// The retries that one server has to bear: a fifth of its calls, and ten a second besides. Clones share it.
#[derive(Clone, Debug)]
pub struct Budget(Arc<TpsBudget>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(TpsBudget::new(Duration::from_secs(10), 10, 0.2)))
    }
}

/// Retries with jittered exponential backoff, and resends once on a new session.
///
/// ```
/// # use surecall_tower_layers::{Budget, RetryLayer, RetryPolicy};
/// let layer = RetryLayer::new(RetryPolicy { attempts: 5, ..RetryPolicy::default() }, Budget::default());
/// ```
#[derive(Clone, Debug, Default)]
pub struct RetryLayer {
    policy: RetryPolicy,
    budget: Budget,
}

impl RetryLayer {
    /// Retries by `policy`, out of the server's `budget`.
    pub fn new(policy: RetryPolicy, budget: Budget) -> Self {
        Self { policy, budget }
    }

    async fn retry(self, mut inner: impl Inner, call: Call, mut reply: Reply, started: Instant) -> Reply {
        // backon adds up to the delay itself as jitter, after its cap.
        let mut backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(5))
            .with_max_times(self.policy.attempts.saturating_sub(1) as usize)
            .with_jitter()
            .build();
        let mut renewed = false;
        let mut doubt = None;
        loop {
            let (wait, owner) = match Step::after(&reply.verdict, call.class()) {
                Step::NewSession if !std::mem::replace(&mut renewed, true) => {
                    (Duration::ZERO, RetryOwner::Session)
                }
                Step::Retry { after } => {
                    let left = self.policy.deadline.saturating_sub(started.elapsed());
                    match backoff.next().map(|delay| delay.max(after)) {
                        Some(wait) if wait <= left && self.budget.0.withdraw() => (wait, RetryOwner::Retry),
                        _ => break,
                    }
                }
                _ => break,
            };
            tokio::select! {
                biased;
                () = call.signals().cancelled() => break,
                () = sleep(wait) => {}
            }
            if reply.verdict.status == Status::Uncertain {
                doubt = Some(reply.verdict.clone());
            }
            reply = resend(&mut inner, call.clone()).await.following(reply, owner);
        }
        match doubt {
            Some(earlier) => reply.after_doubt(&earlier),
            None => reply,
        }
    }
}

impl<S: Clone> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Retry<S> {
        Retry { spare: Spare::new(self.clone(), &inner), inner }
    }
}

/// The service of [`RetryLayer`].
#[derive(Clone, Debug)]
pub struct Retry<S> {
    inner: S,
    spare: Arc<Spare<RetryLayer, S>>,
}

impl<S: Inner> Service<Call> for Retry<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Retrying<S>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Retrying<S> {
        self.spare.settings.budget.0.deposit();
        let (spare, started) = (self.spare.clone(), Instant::now());
        Retrying { first: Some(self.inner.call(call.clone())), rest: None, call, spare, started }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Retry`]. It allocates only when the first attempt fails.
    pub struct Retrying<S: Inner> {
        #[pin]
        first: Option<S::Future>,
        rest: Option<BoxFuture<'static, Reply>>,
        call: Call,
        spare: Arc<Spare<RetryLayer, S>>,
        started: Instant,
    }
}

impl<S: Inner> Future for Retrying<S> {
    type Output = Result<Reply, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(first) = this.first.as_mut().as_pin_mut() {
            let reply = match ready!(first.poll(cx)) {
                Ok(reply) if reply.verdict.is_success() => return Poll::Ready(Ok(reply)),
                other => other.unwrap_or_else(|error| unanswered(error.into(), this.call.class())),
            };
            // It may hold a permit that the next attempt needs.
            this.first.set(None);
            let (settings, inner) = (this.spare.settings.clone(), this.spare.service());
            *this.rest = Some(Box::pin(settings.retry(inner, this.call.clone(), reply, *this.started)));
        }
        this.rest.as_mut().expect("it follows the first attempt").as_mut().poll(cx).map(Ok)
    }
}

impl<S: Inner> fmt::Debug for Retrying<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retrying").finish_non_exhaustive()
    }
}
