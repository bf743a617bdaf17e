//! Health events: one for each attempt.
//!
//! An event is made from a [`Verdict`] and the names in the config, so it cannot hold a token, a header,
//! arguments or a result. Events fold into [incidents](crate::incident) and into a [`Report`].
//!
//! ```
//! use std::{sync::Arc, time::Duration};
//! use surecall_health_core::event::{Event, Origin, Report};
//! use surecall_health_core::{Code, EffectClass, Reply, Timestamp};
//!
//! let origin = Arc::new(Origin::new("bot", "desk", "refund", EffectClass::Write));
//! let reply = Reply::not_sent(Code::ToolDisabled, "the config disables this tool");
//!
//! let mut report = Report::default();
//! Event::of_call(&origin, &reply, Timestamp::UNIX_EPOCH, Duration::ZERO, |event| report.add(event));
//! assert_eq!(report.total().failed, 1);
//! ```

mod latency;
mod report;

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

pub use self::{
    latency::Latency,
    report::{Report, Summary, Tally},
};
use crate::{
    Code, Confidence, Delivery, Effect, EffectClass, Layer, Layers, Reply, RetryOwner, Status, Timestamp,
    Verdict, names::names, operation::Operation, text::one_line,
};

/// Takes health events. It runs on the caller's path, so it must return at once and never wait for I/O.
///
/// Any `Fn(&Event)` is a sink.
pub trait Sink: Send + Sync + 'static {
    /// Takes one event. Those of one call come in order.
    fn record(&self, event: &Event);
}

impl<F: Fn(&Event) + Send + Sync + 'static> Sink for F {
    fn record(&self, event: &Event) {
        self(event);
    }
}

/// One attempt, a call that made none, or later news of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When the call ended, or the news came.
    pub at: Timestamp,
    /// Who called what.
    #[serde(flatten)]
    pub origin: Arc<Origin>,
    /// How it went.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// How long this attempt took, in microseconds.
    pub attempt_us: u64,
    /// How long the whole call took, in microseconds, with its backoffs and its verifier.
    pub call_us: u64,
    /// The journal's id of a write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Arc<str>>,
    /// The approval that the call waits for, or ran under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Arc<str>>,
    /// When the destination was seen to hold the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_time: Option<Timestamp>,
}

/// Who called what. The end user whom an agent acts for is left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The run that the call belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Arc<str>>,
    /// The agent.
    pub agent: Arc<str>,
    /// The server's name in the config.
    pub server: Arc<str>,
    /// The tool.
    pub tool: Arc<str>,
    /// What running the tool twice would do.
    pub class: EffectClass,
}

/// How an attempt went. Many events have the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Where in its call the event stands.
    pub stage: Stage,
    /// Which attempt this is, from 1; or 0 if nothing was sent.
    pub attempt: u32,
    /// How it ended.
    pub status: Status,
    /// The first layer that failed.
    pub layer: Option<Layer>,
    /// Why, unless it succeeded.
    pub code: Option<Code>,
    /// What changed.
    pub effect: Effect,
    /// How far it got.
    pub delivery: Delivery,
    /// What is known of each layer.
    pub layers: Layers,
    /// Whether an earlier event of this call has the same code, and so has counted the call already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_cause: bool,
    /// Who made the next attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_owner: Option<RetryOwner>,
    /// The HTTP status of a reply that was not 2xx.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// The code of a JSON-RPC error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc_code: Option<i64>,
    /// The cause, in surecall's own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Arc<str>>,
    /// The scope that the server asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_scope: Option<Arc<str>>,
    /// The kind of verifier that saw the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<Arc<str>>,
    /// How much its evidence proves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
}

/// Only the fields that most often differ, as this runs on the caller's path.
impl Hash for Outcome {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.stage, self.attempt, self.status, self.code, &self.cause).hash(state);
    }
}

names! {
    /// Where in its call an event stands.
    #[non_exhaustive]
    Stage {
        /// An attempt that was followed by another.
        Retried = "retried",
        /// The verdict of a call.
        Ended = "ended",
        /// A call that was not sent, because it repeats an earlier one. The outcome is that one's.
        Repeat = "repeat",
        /// The answer to an attempt whose call had already ended.
        Late = "late",
        /// A person's word on an operation.
        Resolved = "resolved",
    }
}

impl Origin {
    /// Calls of one tool by one agent, in no particular run.
    pub fn new(agent: &str, server: &str, tool: &str, class: EffectClass) -> Self {
        Self { run: None, agent: label(agent), server: label(server), tool: label(tool), class }
    }

    /// The same calls, as part of `run`.
    #[must_use]
    pub fn in_run(self, run: &str) -> Self {
        Self { run: Some(label(run)), ..self }
    }
}

/// A name as events hold it: one line of visible characters and bounded length, as a model may make it up.
pub fn label(name: &str) -> Arc<str> {
    one_line(name).into()
}

impl Event {
    /// Hands `each` the events of a call that ended `at` with `reply`, oldest first.
    pub fn of_call(
        origin: &Arc<Origin>,
        reply: &Reply,
        at: Timestamp,
        took: Duration,
        mut each: impl FnMut(&Self),
    ) {
        let counted = |verdict: &Verdict, before: usize| {
            reply.earlier[..before]
                .iter()
                .any(|it| it.verdict.code == verdict.code && !is_routine(it.retry_owner))
        };
        let call_us = micros(took);
        for (index, earlier) in reply.earlier.iter().enumerate() {
            let mut event = Self::new(origin.clone(), Stage::Retried, &earlier.verdict, at);
            event.outcome.attempt = index as u32 + 1;
            event.outcome.retry_owner = Some(earlier.retry_owner);
            event.outcome.same_cause = counted(&earlier.verdict, index);
            event.operation = reply.verdict.operation.as_deref().map(Into::into);
            each(&Self { attempt_us: micros(earlier.elapsed), call_us, ..event });
        }
        let stage = if reply.verdict.repeat.is_some() { Stage::Repeat } else { Stage::Ended };
        let mut event = Self::new(origin.clone(), stage, &reply.verdict, at);
        event.outcome.same_cause = counted(&reply.verdict, reply.earlier.len());
        (event.attempt_us, event.call_us) = (micros(reply.elapsed), call_us);
        each(&event);
    }

    /// The `late` answer to a call that was `told` something else before, `took` after the call began.
    ///
    /// A call that was left waiting, as for a task, ends only now.
    pub fn of_late(
        origin: Arc<Origin>,
        told: &Verdict,
        late: &Verdict,
        at: Timestamp,
        took: Duration,
    ) -> Self {
        let stage = if told.status == Status::Waiting { Stage::Ended } else { Stage::Late };
        let mut event = Self::new(origin, stage, late, at);
        event.outcome.attempt = told.attempts;
        event.outcome.same_cause = late.code == told.code;
        event.operation = told.operation.as_deref().map(Into::into);
        Self { attempt_us: micros(took), call_us: micros(took), ..event }
    }

    /// A person's word on `operation`, unless it has no verdict.
    pub fn of_resolution(operation: &Operation) -> Option<Self> {
        let intent = &operation.intent;
        let origin = Origin::new(&intent.agent, &intent.server, &intent.tool, intent.class);
        let mut event =
            Self::new(origin.into(), Stage::Resolved, operation.verdict.as_ref()?, operation.updated_at);
        event.outcome.attempt = 0;
        event.outcome.verifier = Some("human".into());
        Some(event)
    }

    /// An event that took no time.
    pub fn new(origin: Arc<Origin>, stage: Stage, verdict: &Verdict, at: Timestamp) -> Self {
        let seen = verdict.verification.as_ref();
        let outcome = Outcome {
            stage,
            attempt: verdict.attempts,
            status: verdict.status,
            layer: verdict.layer,
            code: verdict.code,
            effect: verdict.effect,
            delivery: verdict.delivery,
            layers: verdict.layers,
            same_cause: false,
            retry_owner: None,
            http_status: verdict.http_status,
            rpc_code: verdict.rpc_code,
            cause: verdict.cause.as_deref().map(label),
            required_scope: verdict.required_scope.as_deref().map(label),
            verifier: seen.map(|seen| seen.method.as_str().into()),
            confidence: seen.map(|seen| seen.confidence),
        };
        Self {
            at,
            origin,
            outcome,
            attempt_us: 0,
            call_us: 0,
            operation: verdict.operation.as_deref().map(Into::into),
            approval: verdict.approval.as_ref().map(|approval| approval.id.as_str().into()),
            evidence_time: seen.map(|seen| seen.evidence_time),
        }
    }
}

/// Tokens and sessions expire by design, so the resend after one shows no fault.
pub(crate) fn is_routine(owner: RetryOwner) -> bool {
    matches!(owner, RetryOwner::Refresh | RetryOwner::Session | RetryOwner::Approve)
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
