//! Checks the destination: after a success, and when a write's answer is lost.

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use surecall_health_core::{
    Baseline, Body, Call, Effect, EffectClass, Finding, Late, Pointer, Reply, RetryOwner, Status, Timestamp,
    Verdict, operation::Mode,
};
use surecall_verifiers::{Anchor, Probe, Verifier};
use tokio::time::{Instant, sleep_until, timeout};
use tower::{Layer, Service};

use crate::{
    journal::Journaled,
    send::{Inner, earlier_doubt, resend, send, take_ready},
    timeout::after,
};

/// How a destination behaves in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settling {
    /// How long it may lag behind a write. By default the verifier says, or else it is 2 s.
    pub settle: Option<Duration>,
    /// Your word that nothing commits later than `settle`. A lost write that is absent then is sent again.
    pub absent_is_final: bool,
    /// How long one look may take.
    pub timeout: Duration,
}

impl Default for Settling {
    fn default() -> Self {
        Self { settle: None, absent_is_final: false, timeout: Duration::from_secs(30) }
    }
}

/// Turns a reported success into `verified` or a failure, and settles doubt where the evidence allows.
#[derive(Clone)]
pub struct VerifyLayer {
    verifier: Arc<dyn Verifier>,
    settling: Settling,
    key: Option<Pointer>,
}

impl VerifyLayer {
    /// Verifies each call with `verifier`.
    pub fn new(verifier: Arc<dyn Verifier>, settling: Settling) -> Self {
        Self { verifier, settling, key: None }
    }

    /// Says where calls hold their idempotency key. A lookup by that key needs no look before the write.
    #[must_use]
    pub fn keyed_by(self, key: Option<Pointer>) -> Self {
        Self { key, ..self }
    }
}

impl fmt::Debug for VerifyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyLayer").field("settling", &self.settling).finish_non_exhaustive()
    }
}

impl<S> Layer<S> for VerifyLayer {
    type Service = Verify<S>;

    fn layer(&self, inner: S) -> Verify<S> {
        Verify { inner, settings: self.clone() }
    }
}

/// The service of [`VerifyLayer`].
#[derive(Clone, Debug)]
pub struct Verify<S> {
    inner: S,
    settings: VerifyLayer,
}

impl<S: Inner> Service<Call> for Verify<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Reply, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        Check::new(self.settings.clone(), call).run(take_ready(&mut self.inner)).map(Ok).boxed()
    }
}

/// The verification of one call.
#[derive(Clone)]
struct Check {
    layer: VerifyLayer,
    call: Call,
    journaled: Option<Journaled>,
    since: Timestamp,
    baseline: Baseline,
    /// The verdict of an attempt that was sent again unsettled, and may still take effect.
    doubt: Option<Verdict>,
}

impl Check {
    fn new(layer: VerifyLayer, call: Call) -> Self {
        let journaled = call.extension::<Journaled>().cloned();
        let operation = journaled.as_ref().map(|it| &it.operation);
        let anchored = layer.verifier.anchor(layer.key.as_ref()) == Anchor::Call;
        let baseline = if anchored || call.class() == EffectClass::Read {
            Baseline::Clear
        } else {
            operation.map_or(Baseline::Unknown, |it| it.baseline)
        };
        let since = operation.map_or_else(Timestamp::now, |it| it.started_at);
        Self { layer, call, journaled, since, baseline, doubt: None }
    }

    async fn run(mut self, mut inner: impl Inner) -> Reply {
        let mode = self.journaled.as_ref().map_or(Mode::New, |it| it.mode);
        if mode == Mode::New && self.baseline == Baseline::Unknown {
            let VerifyLayer { verifier, settling, key } = &self.layer;
            let probe = Probe::new(self.call.clone(), None, self.since);
            let before = timeout(settling.timeout, verifier.baseline(&probe, key.as_ref())).await;
            self.note(before.unwrap_or_else(|_| verifier.anchor(key.as_ref()).unseen_baseline())).await;
        }
        let reply = match &self.journaled {
            Some(journaled) => journaled.proceed(&mut inner, self.call.clone()).await,
            None => send(&mut inner, self.call.clone()).await,
        };
        if mode == Mode::LookAgain {
            // The settling time passed before the first caller was answered.
            let finding = self.look(&self.probe(&reply)).await;
            return reply.map_verdict(|verdict| verdict.after_second_look(finding, self.baseline));
        }

        if self.call.class() == EffectClass::Idempotent {
            self.doubt = earlier_doubt(&reply).or_else(|| self.journaled_doubt());
        }
        let (reply, absent) = self.reconcile(reply).await;
        let still_open =
            reply.late.is_some() || self.journaled.as_ref().is_some_and(|it| it.operation.listener.is_some());
        let may_send = mode != Mode::LookOnly && !self.call.signals().is_cancelled();
        if !(absent && reply.verdict.status == Status::Uncertain && may_send && !still_open) {
            return reply;
        }
        self.note(Baseline::Clear).await;
        let again = resend(&mut inner, self.call.clone()).await.following(reply, RetryOwner::Verify);
        self.reconcile(again).await.0
    }

    fn journaled_doubt(&self) -> Option<Verdict> {
        let Journaled { operation, mode, .. } = self.journaled.as_ref()?;
        let last = operation.verdict.as_ref().filter(|last| last.effect == Effect::Unknown)?;
        match mode {
            Mode::Reconcile => Some(last.clone()),
            Mode::Continue => Some(Verdict::interrupted()),
            _ => None,
        }
    }

    /// Weighs `reply` against the destination. Also says whether the write is proven absent.
    fn reconcile(&self, mut reply: Reply) -> BoxFuture<'_, (Reply, bool)> {
        Box::pin(async move {
            let mut absent = false;
            if reply.verdict.wants_a_look() {
                let finding = self.settle(&self.probe(&reply)).await;
                absent = self.layer.settling.absent_is_final && finding == Finding::Absent;
                if absent && reply.verdict.status == Status::Failed {
                    reply.verdict.effect = Effect::None;
                }
                let reported = reply.verdict.is_success();
                reply.verdict = reply.verdict.after_look(finding, self.baseline);
                // A success ends an earlier doubt only if it stands.
                if let Some(doubt) = self.doubt.as_ref().filter(|_| reported && !absent) {
                    reply.verdict = reply.verdict.after_doubt(doubt);
                }
                if reply.verdict.is_success() && !reported {
                    // Whatever came in place of the result must not pass for it.
                    reply.body = Body::None;
                }
            }
            let Some(late) = reply.late.take() else { return (reply, absent) };
            if let Some(mut answer) = late.clone().now_or_never().filter(|it| it.verdict.is_success()) {
                (answer.verdict.attempts, answer.earlier) = (reply.verdict.attempts, reply.earlier);
                return self.reconcile(answer).await;
            }
            let this = self.clone();
            reply.late = Some(Late::new(async move { this.reconcile(late.await).await.0 }));
            (reply, absent)
        })
    }

    /// Looks until the outcome shows or the settling time is over. The last look starts after that time.
    async fn settle(&self, probe: &Probe) -> Finding {
        let settle = self.layer.settling.settle.or(self.layer.verifier.settle());
        let end = after(Instant::now(), settle.unwrap_or(Duration::from_secs(2)));
        let mut pause = Duration::from_millis(50);
        loop {
            let last = Instant::now() >= end;
            let finding = self.look(probe).await;
            if last || matches!(finding, Finding::Present(_) | Finding::Plausible(_)) {
                return finding;
            }
            sleep_until(after(Instant::now(), pause).min(end)).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    async fn look(&self, probe: &Probe) -> Finding {
        let limit = self.layer.settling.timeout;
        let look = timeout(limit, self.layer.verifier.look(probe)).await;
        look.unwrap_or_else(|_| Finding::CannotTell(format!("it had no answer within {limit:?}")))
    }

    fn probe(&self, reply: &Reply) -> Probe {
        let result = reply.result().filter(|_| reply.verdict.is_success()).cloned();
        Probe::new(self.call.clone(), result, self.since)
    }

    async fn note(&mut self, baseline: Baseline) {
        self.baseline = baseline;
        if let Some(journaled) = &self.journaled {
            journaled.note_baseline(baseline).await;
        }
    }
}
