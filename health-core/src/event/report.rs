//! The rates: a fold over health events.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Event, Latency, Stage};
use crate::{Code, Delivery, Layer, Status};

/// A model can make up any number of tool names. Past this many on a server, they share one tally.
const MAX_TOOLS: usize = 2_000;
const OTHER_TOOLS: &str = "(other)";

/// A [`Tally`] for each tool. Reports of separate events [`merge`](Self::merge) into the report of all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report(BTreeMap<Arc<str>, BTreeMap<Arc<str>, Tally>>);

/// What became of some calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tally {
    /// Calls whose outcome was seen.
    pub verified: u64,
    /// Calls that the tool reported as done, with no evidence either way.
    pub unverified: u64,
    /// Calls that failed.
    pub failed: u64,
    /// Calls that may or may not have happened.
    pub uncertain: u64,
    /// Calls that got a JSON-RPC result, even one with `isError`, whatever the destination held.
    pub envelope: u64,
    /// Times that a call was told to wait. These count in no rate.
    pub waiting: u64,
    /// Calls that a reviewer denied. These count in no rate.
    pub denied: u64,
    /// Repeats that were not sent. These count in no rate.
    pub repeats: u64,
    /// Attempts that were followed by another.
    pub retries: u64,
    /// Calls whose doubt a late answer or a person ended afterwards.
    pub settled_later: u64,
    /// Calls that ended failed or uncertain, by their first failing layer.
    pub failures: BTreeMap<Layer, u64>,
    /// How long the calls took.
    pub latency: Latency,
}

/// A [`Tally`] as it is shown: with rates from 0 to 1, and latencies in milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each field is the one of the same name in Tally")]
pub struct Summary {
    pub calls: u64,
    pub envelope_rate: Option<f64>,
    pub verified_rate: Option<f64>,
    pub unverified_share: Option<f64>,
    pub verified: u64,
    pub unverified: u64,
    pub failed: u64,
    pub uncertain: u64,
    pub waiting: u64,
    pub denied: u64,
    pub repeats: u64,
    pub retries: u64,
    pub settled_later: u64,
    pub failures: BTreeMap<Layer, u64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl Report {
    /// Counts one event.
    pub fn add(&mut self, event: &Event) {
        let (server, tool) = (&event.origin.server, &event.origin.tool);
        match self.0.get_mut(server).and_then(|tools| tools.get_mut(tool)) {
            Some(tally) => tally.add(event),
            None => self.tally_of(server, tool).add(event),
        }
    }

    /// Counts all that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        for (server, tools) in &other.0 {
            for (tool, tally) in tools {
                self.tally_of(server, tool).merge(tally);
            }
        }
    }

    /// Each server, tool and tally, by name.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str, &Tally)> {
        self.0
            .iter()
            .flat_map(|(server, tools)| tools.iter().map(|(tool, tally)| (&**server, &**tool, tally)))
    }

    /// All tools together.
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tools().for_each(|(_, _, tally)| total.merge(tally));
        total
    }

    fn tally_of(&mut self, server: &Arc<str>, tool: &Arc<str>) -> &mut Tally {
        let tools = self.0.entry(server.clone()).or_default();
        let has_room = tools.len() < MAX_TOOLS || tools.contains_key(tool);
        tools.entry(if has_room { tool.clone() } else { OTHER_TOOLS.into() }).or_default()
    }
}

impl Tally {
    /// Counts one event.
    pub fn add(&mut self, event: &Event) {
        let outcome = &event.outcome;
        let denied = outcome.code == Some(Code::ApprovalDenied);
        let count = match (outcome.stage, outcome.status) {
            (Stage::Retried, _) => &mut self.retries,
            (Stage::Repeat, _) => &mut self.repeats,
            (Stage::Late, Status::Uncertain | Status::Waiting) => return,
            (Stage::Late | Stage::Resolved, _) => &mut self.settled_later,
            (Stage::Ended, _) if denied => &mut self.denied,
            (Stage::Ended, Status::Waiting) => &mut self.waiting,
            (Stage::Ended, Status::Verified) => &mut self.verified,
            (Stage::Ended, Status::Unverified) => &mut self.unverified,
            (Stage::Ended, Status::Failed) => &mut self.failed,
            (Stage::Ended, Status::Uncertain) => &mut self.uncertain,
        };
        *count += 1;
        if outcome.stage == Stage::Ended && outcome.status != Status::Waiting && !denied {
            let no_error = outcome.rpc_code.is_none() && outcome.http_status.is_none();
            self.envelope += u64::from(outcome.delivery == Delivery::Answered && no_error);
            self.latency.add(event.call_us);
            if let Some(layer) = outcome.layer {
                *self.failures.entry(layer).or_default() += 1;
            }
        }
    }

    /// Counts all that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        self.verified += other.verified;
        self.unverified += other.unverified;
        self.failed += other.failed;
        self.uncertain += other.uncertain;
        self.envelope += other.envelope;
        self.waiting += other.waiting;
        self.denied += other.denied;
        self.repeats += other.repeats;
        self.retries += other.retries;
        self.settled_later += other.settled_later;
        for (&layer, count) in &other.failures {
            *self.failures.entry(layer).or_default() += count;
        }
        self.latency.merge(&other.latency);
    }

    /// The calls that ended. Every rate is a share of these.
    pub fn calls(&self) -> u64 {
        self.verified + self.unverified + self.failed + self.uncertain
    }

    /// The share of calls that got a result: what a monitor of HTTP and JSON-RPC would call healthy.
    pub fn envelope_rate(&self) -> Option<f64> {
        self.share(self.envelope)
    }

    /// The share of calls whose outcome was seen.
    pub fn verified_rate(&self) -> Option<f64> {
        self.share(self.verified)
    }

    /// The share of calls that passed for a success on the tool's word alone.
    pub fn unverified_share(&self) -> Option<f64> {
        self.share(self.unverified)
    }

    /// The figures to show.
    pub fn summary(&self) -> Summary {
        let millis = |percent| self.latency.percentile(percent).map(|micros| micros as f64 / 1e3);
        let failures_at = |&layer| (layer, self.failures.get(&layer).copied().unwrap_or(0));
        Summary {
            calls: self.calls(),
            envelope_rate: self.envelope_rate(),
            verified_rate: self.verified_rate(),
            unverified_share: self.unverified_share(),
            verified: self.verified,
            unverified: self.unverified,
            failed: self.failed,
            uncertain: self.uncertain,
            waiting: self.waiting,
            denied: self.denied,
            repeats: self.repeats,
            retries: self.retries,
            settled_later: self.settled_later,
            failures: Layer::ALL.iter().map(failures_at).collect(),
            p50_ms: millis(50),
            p95_ms: millis(95),
            p99_ms: millis(99),
        }
    }

    fn share(&self, count: u64) -> Option<f64> {
        (self.calls() > 0).then(|| count as f64 / self.calls() as f64)
    }
}
