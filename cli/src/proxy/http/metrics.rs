//! `/metrics`. Callers choose tool names, and agents may be people, so neither is a label.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::{EncodeLabelSet, text::encode},
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};
use surecall::health::event::{Event, Outcome, Sink, Stage};

use super::{
    Front,
    identity::Policy,
    response::{self, Response},
};
use crate::proxy::outlet::whole;

pub(in crate::proxy) struct Metrics {
    calls: Family<Ending, Counter>,
    retries: Family<Ending, Counter>,
    repeats: Family<Ending, Counter>,
    durations: Family<Server, Histogram, fn() -> Histogram>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    /// The series that the last event went to. Most go to the same, and need not look them up.
    last: Mutex<Option<Series>>,
}

struct Series {
    server: Arc<str>,
    outcome: Outcome,
    count: Counter,
    duration: Option<Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Server {
    server: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Ending {
    server: String,
    status: &'static str,
    layer: &'static str,
    code: &'static str,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (calls, retries, repeats, refusals, last) = Default::default();
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 10));
        Self { calls, retries, repeats, refusals, last, durations: Family::new_with_constructor(histogram) }
    }

    pub(in crate::proxy) fn sink(self: &Arc<Self>) -> impl Sink + use<> {
        let metrics = self.clone();
        move |event: &Event| metrics.count(event)
    }

    pub(super) fn count_refusal(&self, status: u16) {
        self.refusals.get_or_create(&[("status", status)]).inc();
    }

    fn count(&self, event: &Event) {
        let mut last = self.last.lock();
        if last.as_ref().is_none_or(|it| it.server != event.origin.server || it.outcome != event.outcome) {
            *last = self.series(event);
        }
        if let Some(Series { count, duration, .. }) = &*last {
            count.inc();
            duration.iter().for_each(|it| it.observe(Duration::from_micros(event.call_us).as_secs_f64()));
        }
    }

    fn series(&self, event: &Event) -> Option<Series> {
        let outcome = &event.outcome;
        let family = match outcome.stage {
            Stage::Ended => &self.calls,
            Stage::Retried => &self.retries,
            Stage::Repeat => &self.repeats,
            _ => return None,
        };
        // The encoder writes a label as it is given.
        let server = event.origin.server.replace(['"', '\\', '\n'], "_");
        let (layer, code) =
            (outcome.layer.map_or("", |it| it.as_str()), outcome.code.map_or("", |it| it.as_str()));
        let ending = Ending { server, status: outcome.status.as_str(), layer, code };
        let count = family.get_or_create_owned(&ending);
        let duration = (outcome.stage == Stage::Ended)
            .then(|| self.durations.get_or_create_owned(&Server { server: ending.server }));
        Some(Series { server: event.origin.server.clone(), outcome: outcome.clone(), count, duration })
    }

    pub(super) fn page(&self, front: &Front, policy: &Policy) -> Response {
        let mut registry = Registry::with_prefix("surecall");
        registry.register("calls", "Tool calls, by verdict", self.calls.clone());
        registry.register("retries", "Attempts that were followed by another", self.retries.clone());
        registry.register("repeats_held", "Repeated writes that were not sent again", self.repeats.clone());
        registry.register_with_unit(
            "call_duration",
            "How long calls took",
            Unit::Seconds,
            self.durations.clone(),
        );
        registry.register("http_refusals", "Requests that the proxy turned away", self.refusals.clone());
        let dropped = policy.loaded.config.ledger().map_or(0, |ledger| ledger.events_dropped_here());
        registry.register(
            "events_dropped",
            "Events that the state could not take",
            ConstCounter::new(dropped),
        );
        for (name, help, count) in [
            ("requests_in_flight", "Requests that have no answer yet", front.load.work.len()),
            ("connections", "Open connections", front.connections.len()),
            ("sessions", "Open sessions", front.sessions.count()),
        ] {
            registry.register(name, help, ConstGauge::new(count as u64));
        }
        let mut page = String::new();
        encode(&mut page, &registry).expect("a String takes any text");
        response::typed("application/openmetrics-text; version=1.0.0; charset=utf-8", whole(page))
    }
}
