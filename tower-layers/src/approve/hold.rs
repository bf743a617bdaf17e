//! One call's way through the gate, with its waits for our reviewers, its user or a gateway.

use std::{future::pending, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use surecall_approvals::{Awaited, Claim, State};
use surecall_health_core::{Call, Code, Delivery, Message, Object, Reply, RetryOwner};
use tokio::time::{Instant, sleep, timeout};

use super::{AskUser, Gate};
use crate::send::{Inner, resend, send};

/// How often a held call looks for a decision, which another process may have taken.
const POLL: Duration = Duration::from_millis(150);
/// How long a call waits for its own user if no `wait` is set. Many clients give up at a minute.
const USER_PATIENCE: Duration = Duration::from_secs(45);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub(super) async fn run(gate: &Gate, mut inner: impl Inner, call: Call) -> Reply {
    let mut hold = Hold { gate, call: &call, began: Instant::now(), wait: gate.gating.wait, ticks: 0 };
    let is_gated = gate.may_cover(&call);
    let mut backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(4))
        .with_jitter()
        .without_max_times()
        .build();

    let mut reply = send(&mut inner, hold.claimed(is_gated, None).await).await;
    while reply.verdict.code == Some(Code::ApprovalPending) {
        let ours = reply.verdict.approval.clone().filter(|_| reply.verdict.delivery == Delivery::NotSent);
        let ours = ours.map(|request| request.id);
        let goes_on = match &ours {
            Some(id) => hold.for_decision(id).await,
            None => {
                let pause = backoff.next().max(reply.verdict.retry_after()).unwrap_or_default();
                hold.during(hold.left(), "a gateway waits for an approval", sleep(pause)).await.is_some()
            }
        };
        if !goes_on {
            break;
        }
        let is_gated = is_gated || gate.lookout.is_outdated();
        let awaited =
            ours.map(Awaited::Request).or_else(|| reply.verdict.operation.clone().map(Awaited::Operation));
        let next = resend(&mut inner, hold.claimed(is_gated, awaited).await).await;
        reply = if reply.verdict.attempts > 0 { next.following(reply, RetryOwner::Approve) } else { next };
    }
    reply
}

struct Hold<'a> {
    gate: &'a Gate,
    call: &'a Call,
    began: Instant,
    wait: Option<Duration>,
    /// How many progress notifications have been sent.
    ticks: u32,
}

impl Hold<'_> {
    /// The call, with the claim that the rules, the tool and the target call for at this moment.
    async fn claimed(&mut self, is_gated: bool, awaited: Option<Awaited>) -> Call {
        let case = if is_gated { self.gate.examine(self.call, awaited.clone()).await } else { None };
        self.wait = case.as_ref().and_then(|case| case.wait).or(self.wait);
        let claim = case.map(|case| case.claim).or(awaited.map(Claim::Ungated));
        claim.into_iter().fold(self.call.clone(), Call::with_extension)
    }

    fn left(&self) -> Duration {
        self.wait.unwrap_or_default().saturating_sub(self.began.elapsed())
    }

    /// Waits for the request to stop being pending. `false` if the call must be answered first.
    async fn for_decision(&mut self, id: &str) -> bool {
        let (gate, call) = (self.gate, self.call);
        let approvals = gate.ledger.approvals();
        let mut user = call.extension::<AskUser>().or(gate.gating.ask_user.as_ref());
        gate.lookout.announce().await;
        while user.is_some() || !self.left().is_zero() {
            // If the state cannot be read now, it may be by the end of the wait.
            let request = approvals.get(id).await.ok();
            if request.as_ref().is_some_and(|request| request.state != State::Pending) {
                return !call.signals().is_cancelled();
            }
            if let Some(request) = request.filter(|request| request.awaits_user())
                && let Some(user) = user.take()
            {
                let patience = if self.wait.is_some() { self.left() } else { USER_PATIENCE };
                let answered = user.ask(approvals.clone(), request);
                let ended = self.during(patience, "the user is asked to confirm", answered).await.flatten();
                gate.lookout.announce().await;
                if ended.is_some_and(|state| state != State::Pending) {
                    return true;
                }
            } else if self.during(self.left(), "a person is asked to approve", sleep(POLL)).await.is_none() {
                break;
            }
        }
        false
    }

    /// Runs `work` for up to `limit`, with progress for the caller. `None` if time ran out or it cancelled.
    async fn during<T>(&mut self, limit: Duration, why: &str, work: impl Future<Output = T>) -> Option<T> {
        let signals = self.call.signals();
        tokio::select! {
            biased;
            () = signals.cancelled() => None,
            done = timeout(limit, work) => done.ok(),
            () = self.report_progress(why), if !limit.is_zero() => None,
        }
    }

    /// Never ends.
    async fn report_progress(&mut self, why: &str) {
        let Some((peer, token)) = self.call.signals().peer().zip(self.call.meta("progressToken")) else {
            return pending().await;
        };
        loop {
            tokio::time::sleep_until(self.began + PROGRESS_EVERY * self.ticks).await;
            self.ticks += 1;
            // Progress must only grow, so this stays below the tool's own, which follows.
            let progress = serde_json::Value::from(f64::from(self.ticks) / 10_000.0);
            let params = Object::new().with("progressToken", token.clone()).with("progress", progress);
            let method = "notifications/progress".into();
            peer.receive(Message::Notification { method, params: params.with("message", why) });
        }
    }
}
