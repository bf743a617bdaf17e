//! Health events as OpenTelemetry metrics.

use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};
use surecall_health_core::event::{Event, Sink, Stage};
use surecall_tower_layers::error_type;

/// The boundaries that the conventions advise, in seconds.
const BUCKETS: [f64; 14] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 30., 60., 120., 300.];

/// A [`Sink`] that measures calls. [`Telemetry`](super::Telemetry) sets one up by itself; a program with
/// its own OpenTelemetry set-up gives one to the builder.
///
/// ```
/// # use surecall::{Ledger, Surecall, telemetry::Metrics};
/// let metrics = Metrics::new(&opentelemetry::global::meter("my-agent"));
/// let builder = Surecall::http("https://desk.example/mcp", Ledger::memory()).sink(metrics);
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    duration: Histogram<f64>,
    calls: Counter<u64>,
    retries: Counter<u64>,
    repeats: Counter<u64>,
}

impl Metrics {
    /// Makes the instruments on `meter`.
    pub fn new(meter: &Meter) -> Self {
        let duration = meter.f64_histogram("mcp.client.operation.duration").with_unit("s");
        let counter =
            |name, unit, about| meter.u64_counter(name).with_unit(unit).with_description(about).build();
        Self {
            duration: duration
                .with_description("How long a tool call took.")
                .with_boundaries(BUCKETS.into())
                .build(),
            calls: counter("surecall.calls", "{call}", "Tool calls, by their verdict."),
            retries: counter("surecall.retries", "{attempt}", "Attempts that were followed by another."),
            repeats: counter("surecall.repeats", "{call}", "Repeats that were not sent."),
        }
    }
}

impl Sink for Metrics {
    fn record(&self, event: &Event) {
        let Event { origin, outcome, .. } = event;
        let counter = match outcome.stage {
            Stage::Ended => &self.calls,
            Stage::Retried => &self.retries,
            Stage::Repeat => &self.repeats,
            _ => return,
        };
        let mut attributes = vec![
            KeyValue::new("mcp.method.name", "tools/call"),
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
            KeyValue::new("gen_ai.tool.name", origin.tool.clone()),
            KeyValue::new("surecall.server", origin.server.clone()),
        ];
        attributes.extend(error_type(outcome).map(|error| KeyValue::new("error.type", error)));
        attributes.extend(outcome.rpc_code.map(|code| KeyValue::new("rpc.status_code", code.to_string())));
        if outcome.stage == Stage::Ended {
            self.duration.record(event.call_us as f64 / 1e6, &attributes);
        }
        attributes.push(KeyValue::new("surecall.status", outcome.status.as_str()));
        attributes.extend(outcome.layer.map(|layer| KeyValue::new("surecall.layer", layer.as_str())));
        counter.add(1, &attributes);
    }
}
