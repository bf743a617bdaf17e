//! Incidents: a fold over health events.
//!
//! Failures with one [`Cause`] are one [`Incident`], which counts calls and not attempts. A [`Board`] holds
//! the incidents that events can still change.
//!
//! ```
//! use surecall_health_core::event::{Event, Origin, Stage};
//! use surecall_health_core::incident::{Board, State};
//! use surecall_health_core::{Code, EffectClass, Timestamp, Verdict};
//!
//! let rejected = Verdict::not_sent(Code::InvalidToken, "the server wants a valid token");
//! let mut board = Board::default();
//! for tool in ["lookup", "search", "lookup"] {
//!     let origin = Origin::new("bot", "desk", tool, EffectClass::Read);
//!     board.apply(&Event::new(origin.into(), Stage::Ended, &rejected, Timestamp::UNIX_EPOCH));
//! }
//! let rows: Vec<_> = board.into_incidents().map(|it| (it.state, it.calls)).collect();
//! assert_eq!(rows, [(State::Open, 3)]);
//! ```

mod board;
mod life;
mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

pub use self::board::Board;
use crate::{
    Authority, Code, Confidence, Layer, Layers, Status, Timestamp,
    event::{Event, Stage, is_routine},
    names::names,
};

/// What the failures of one incident have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The server's name.
    pub server: Arc<str>,
    /// The first failing layer. A wait has none.
    pub layer: Option<Layer>,
    /// Why the calls fail or wait.
    pub code: Code,
    /// The tool, where the cause is its own: at execution, outcome or approval.
    pub tool: Option<Arc<str>>,
}

/// All failures, or waits, with one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    /// What `surecall incidents` takes.
    pub id: String,
    /// How it stands.
    pub state: State,
    /// What its calls have in common.
    #[serde(flatten)]
    pub cause: Cause,
    /// Who must act.
    pub authority: Authority,
    /// How many calls met it, those included that a retry got past it.
    pub calls: u64,
    /// How many of them ended with it.
    pub stopped: u64,
    /// How many attempts met it and were followed by another.
    pub retries: u64,
    /// The agents that met it: the first 100.
    pub agents: BTreeSet<Arc<str>>,
    /// The tools that met it: the first 100.
    pub tools: BTreeSet<Arc<str>>,
    /// The writes that it left in doubt: up to 100.
    pub operations: BTreeSet<Arc<str>>,
    /// When the first call met it.
    pub opened_at: Timestamp,
    /// When the latest call met it.
    pub evidence_time: Timestamp,
    /// When its state last changed.
    pub changed_at: Timestamp,
    /// How sure the latest evidence is of what became of the call.
    pub confidence: Confidence,
    /// What has been seen of the outcome.
    pub verification: Seen,
    /// The five layers, as the latest call that met it found them.
    pub layers: Layers,
    /// The latest cause, in surecall's own words.
    pub detail: Option<Arc<str>>,
    /// The latest HTTP status that was not 2xx.
    pub http_status: Option<u16>,
    /// The scope that the server asks for.
    pub required_scope: Option<Arc<str>>,
    /// The person's word that cleared it.
    pub closed: Option<Closure>,
    /// When each outstanding wait counts as stuck, by approval id. A wait without one goes by its code.
    pub deadlines: BTreeMap<Arc<str>, Timestamp>,
    /// How often in a row the cause came back soon after it had cleared.
    pub relapses: u32,
    /// How many of its writes were settled afterwards.
    settled: u64,
    /// The last news that people were given.
    told: Option<News>,
}

names! {
    /// How an incident stands.
    State {
        /// Calls have waited past their deadline.
        Stuck = "stuck",
        /// The last evidence is a failure.
        Open = "open",
        /// The failed layer has passed since, but no outcome has been seen.
        Recovering = "recovering",
        /// Calls wait for a sign-in or an approval, and there is still time.
        Waiting = "waiting",
        /// The outcome was seen, the wait is over, or a person says so.
        Cleared = "cleared",
    }
}

names! {
    /// What has been seen of the outcome of an incident's calls.
    #[non_exhaustive]
    Seen {
        /// Nothing.
        Unobserved = "unobserved",
        /// A verifier found nothing.
        Missing = "missing",
        /// A verifier could not tell.
        Inconclusive = "inconclusive",
        /// A verifier found it.
        Verified = "verified",
        /// A read that had failed returned its result.
        Read = "read",
        /// A person gave their word.
        Human = "human",
    }
}

names! {
    /// What people are told of an incident, once each.
    #[non_exhaustive]
    News {
        /// A call has failed.
        Opened = "opened",
        /// A wait has passed its deadline.
        Stuck = "stuck",
        /// It is over.
        Cleared = "cleared",
    }
}

/// A person's word that an incident is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closure {
    /// Who says so.
    pub by: String,
    /// Why.
    pub reason: Option<String>,
}

impl Cause {
    /// The cause that `event` is evidence of, if any.
    pub fn of(event: &Event) -> Option<Self> {
        let outcome = &event.outcome;
        let code = outcome.code?;
        let counts = match (outcome.stage, code) {
            (Stage::Retried, _) if outcome.retry_owner.is_some_and(is_routine) => false,
            // A process that died recorded nothing, so the repeat is the first to tell of it.
            (Stage::Repeat, _) => code == Code::Interrupted,
            (Stage::Resolved, _) => false,
            (Stage::Late, _) if outcome.status == Status::Uncertain => outcome.layer == Some(Layer::Outcome),
            (_, Code::Cancelled) => outcome.status == Status::Uncertain,
            (_, Code::ApprovalPending | Code::SignInPending) => true,
            _ => outcome.layer.is_some(),
        };
        let tools_own = outcome.layer >= Some(Layer::Execution) || code == Code::ApprovalPending;
        counts.then(|| Self {
            server: event.origin.server.clone(),
            layer: outcome.layer,
            code,
            tool: tools_own.then(|| event.origin.tool.clone()),
        })
    }
}
