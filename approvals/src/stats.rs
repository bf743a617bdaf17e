//! Figures that show whether review is working, or has become a rubber stamp.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use surecall_health_core::{Digest, Status, Timestamp};

use crate::{Request, State, audit::Event};

/// Counts of requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// All of them.
    pub requests: u64,
    /// Those that wait for people.
    pub pending: u64,
    /// Those that got a grant.
    pub approved: u64,
    /// Those that someone said no to.
    pub denied: u64,
    /// Those that nobody decided in time.
    pub expired: u64,
    /// Those whose grant ran out with nothing run under it.
    pub abandoned: u64,
    /// How often agents asked again while they waited.
    pub repeats: u64,
    /// Those approved by break-glass.
    pub break_glass: u64,
    /// Those whose execution a person recorded as undone.
    pub rollbacks: u64,
}

impl Counts {
    /// The share of decided requests that were denied.
    pub fn denial_rate(&self) -> Option<f64> {
        let decided = self.approved + self.denied;
        (decided > 0).then(|| self.denied as f64 / decided as f64)
    }

    fn add(&mut self, request: &Request) {
        self.requests += 1;
        self.pending += u64::from(request.state == State::Pending);
        self.approved += u64::from(request.grant.is_some());
        self.denied += u64::from(request.state == State::Denied);
        self.expired += u64::from(request.state == State::Expired);
        self.abandoned += u64::from(request.state == State::Lapsed && request.is_unused());
        self.repeats += u64::from(request.repeats);
        self.break_glass += u64::from(request.emergency.is_some());
        self.rollbacks += u64::from(request.rollback.is_some());
    }
}

/// The time from request to decision, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Latency {
    pub median_ms: u64,
    pub p90_ms: u64,
    pub max_ms: u64,
}

/// One decided request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Decided {
    /// When it was decided.
    pub at: Timestamp,
    /// The request's id.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// Whether it got a grant.
    pub approved: bool,
    /// How long it had waited.
    pub latency_ms: u64,
}

/// The figures for a span of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Over all rules.
    #[serde(flatten)]
    pub total: Counts,
    /// See [`Counts::denial_rate`].
    pub denial_rate: Option<f64>,
    /// `None` until something is decided.
    pub latency: Option<Latency>,
    /// How many operations ran under a grant.
    pub executions: u64,
    /// How many of those failed.
    pub failed_after_approval: u64,
    /// How many of those are in doubt.
    pub uncertain_after_approval: u64,
    /// By server and rule.
    pub by_rule: BTreeMap<String, Counts>,
    /// Decisions picked at random, for a second look.
    pub sample: Vec<Decided>,
    /// Every decision, oldest first, for charts.
    #[serde(skip)]
    pub decided: Vec<Decided>,
}

/// Adds up [`Stats`], keeping no arguments.
#[derive(Debug, Default)]
pub struct Tally {
    stats: Stats,
    operations: HashMap<String, Option<Status>>,
}

impl Tally {
    /// Counts a request.
    pub fn request(&mut self, request: &Request) {
        let proposal = &request.proposal;
        self.stats.total.add(request);
        let rule = format!("{}: {}", proposal.asked.server, proposal.rule.name);
        self.stats.by_rule.entry(rule).or_default().add(request);
        if let Some(at) = request.grant.map(|grant| grant.at).or(request.denial.as_ref().map(|vote| vote.at))
        {
            self.stats.decided.push(Decided {
                at,
                id: request.id.clone(),
                tool: proposal.asked.tool.clone(),
                approved: request.grant.is_some(),
                latency_ms: at.duration_since(request.made_at).as_millis().try_into().unwrap_or(0),
            });
        }
    }

    /// Counts an event of the audit. They must come in order.
    pub fn event(&mut self, event: Event) {
        if let Some(operation) = event.operation {
            self.operations.insert(operation, event.outcome.map(|outcome| outcome.status));
        }
    }

    /// The figures, with up to `sample` decisions that `seed` picks.
    pub fn finish(self, sample: usize, seed: u64) -> Stats {
        let Self { mut stats, operations } = self;
        let ended = |status| operations.values().filter(|last| **last == Some(status)).count() as u64;
        stats.executions = operations.len() as u64;
        stats.failed_after_approval = ended(Status::Failed);
        stats.uncertain_after_approval = ended(Status::Uncertain);
        stats.denial_rate = stats.total.denial_rate();

        let mut waits: Vec<_> = stats.decided.iter().map(|decided| decided.latency_ms).collect();
        waits.sort_unstable();
        let percentile = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1];
        stats.latency =
            waits.last().map(|&max_ms| Latency { median_ms: percentile(50), p90_ms: percentile(90), max_ms });

        let lot =
            |decided: &Decided| -> Digest { crate::digest([&seed.to_le_bytes(), decided.id.as_bytes()]) };
        stats.decided.sort_by_cached_key(lot);
        stats.sample = stats.decided.iter().take(sample).cloned().collect();
        stats.decided.sort();
        stats
    }
}
