//! Events, incidents and who is told of them.
//!
//! Every call is recorded in the [`Ledger`], which answers the same queries as the command line.
//!
//! ```
//! use surecall::{Ledger, Surecall, watch::{Event, Filter}};
//! # use surecall_testkit::{MockServer, Script};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = MockServer::help_desk();
//! # let url = server.listen().await;
//! # server.always("echo", Script::tool_error("out of order"));
//! let desk = Surecall::http(&url, Ledger::memory())
//!     .name("desk")
//!     .run_id("nightly-17")
//!     .sink(|event: &Event| println!("{}: {}", event.origin.tool, event.outcome.status))
//!     .build()?;
//! for _ in 0..3 {
//!     let _ = desk.call("echo", serde_json::json!({})).await;
//! }
//!
//! let incidents = desk.ledger().incidents().await?;
//! assert_eq!(incidents[0].to_string(), "desk/echo fails at execution (tool_error): 3 calls");
//! let report = desk.ledger().report(Filter::default().run("nightly-17")).await?;
//! assert_eq!((report.total().envelope_rate(), report.total().failed), (Some(1.0), 3));
//! # Ok(()) }
//! ```

mod notifier;
mod receiver;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use surecall_health_core::{EffectClass, event::Origin, incident::Board};
pub use surecall_health_core::{
    event::{Event, Report, Sink},
    incident::Incident,
};
use surecall_ledger::{Ledger, events::Recorder};
pub use surecall_ledger::{
    Retention,
    events::{Filter, Notice},
};
use surecall_tower_layers::{Breaker, BreakerLayer, RecordLayer};

pub use self::{
    notifier::Notifier,
    receiver::{Receiver, ReceiverError},
};
use crate::{Builder, Error, session::Server};

/// A model can make up any number of tool names. Past this many, a tool's failures are not remembered.
const MAX_BREAKERS: usize = 4096;

/// The builder's settings.
#[derive(Default)]
pub(crate) struct Watch {
    run: Option<String>,
    sinks: Vec<Box<dyn Sink>>,
    receivers: Vec<Receiver>,
    retention: Option<Retention>,
    stuck_after: Option<Duration>,
}

impl Builder {
    /// The run that calls belong to, unless their `_meta["surecall/run"]` names another. The default is
    /// `$SURECALL_RUN`.
    pub fn run_id(mut self, run: impl Into<String>) -> Self {
        self.watch.run = Some(run.into());
        self
    }

    /// Gives `sink` every health event, as well as the ledger.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.watch.sinks.push(Box::new(sink));
        self
    }

    /// Tells `receiver` when an incident opens, sticks or clears, and when a call needs approval.
    pub fn notify(mut self, receiver: Receiver) -> Self {
        self.watch.receivers.push(receiver);
        self
    }

    /// How much history the ledger keeps.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.watch.retention = Some(retention);
        self
    }

    /// How long a call may wait for a sign-in or an approval before its incident is stuck. The default is
    /// 15 minutes.
    pub fn stuck_after(mut self, patience: Duration) -> Self {
        self.watch.stuck_after = Some(patience);
        self
    }
}

/// What watches one server.
pub(crate) struct Watcher {
    run: Option<String>,
    sinks: Arc<Sinks>,
    notifier: Notifier,
    breaker: Breaker,
    /// Kept here, because a tool's stack is built anew for each session and each listing.
    tool_breakers: Mutex<HashMap<String, BreakerLayer>>,
}

struct Sinks {
    ledger: Recorder,
    others: Vec<Box<dyn Sink>>,
}

impl Sink for Sinks {
    fn record(&self, event: &Event) {
        self.ledger.record(event);
        self.others.iter().for_each(|sink| sink.record(event));
    }
}

impl Watch {
    pub(crate) fn build(self, ledger: &Ledger) -> Result<Watcher, Error> {
        match self.retention {
            Some(retention) if retention.age.is_zero() || retention.max_events == 0 => {
                return Err(Error::config("the retention's `age` and `max_events` must be more than zero"));
            }
            Some(retention) => ledger.retain(retention),
            None => ledger.retain_by_default(),
        }
        let others = self.sinks.into_iter();
        #[cfg(feature = "otel")]
        let others = others.chain(crate::telemetry::installed_metrics());
        let recorder = ledger.recorder().stuck_after(self.stuck_after.unwrap_or(Board::PATIENCE));
        Ok(Watcher {
            run: self.run.or_else(|| std::env::var("SURECALL_RUN").ok()).filter(|run| !run.trim().is_empty()),
            sinks: Arc::new(Sinks { ledger: recorder, others: others.collect() }),
            notifier: Notifier::new(ledger, self.receivers),
            breaker: Breaker::default(),
            tool_breakers: Mutex::default(),
        })
    }
}

impl Watcher {
    pub(crate) fn record(&self, server: &Server, tool: &str, class: EffectClass) -> RecordLayer {
        self.notifier.start();
        let origin = Origin::new(&server.agent, &server.name, tool, class);
        let origin = self.run.iter().fold(origin, |origin, run| origin.in_run(run));
        let layer = RecordLayer::new(origin, self.sinks.clone());
        #[cfg(feature = "otel")]
        let layer = layer.propagating(crate::telemetry::propagate);
        layer
    }

    pub(crate) fn breaker(&self, tool: &str) -> BreakerLayer {
        let mut known = self.tool_breakers.lock();
        if known.len() < MAX_BREAKERS && !known.contains_key(tool) {
            known.insert(tool.into(), self.listing_breaker());
        }
        known.get(tool).cloned().unwrap_or_else(|| self.listing_breaker())
    }

    /// Pauses only while the server cannot be reached: one that cannot list its tools may still run them.
    pub(crate) fn listing_breaker(&self) -> BreakerLayer {
        BreakerLayer::new(self.breaker.clone())
    }

    pub(crate) fn notifier(&self) -> Notifier {
        self.notifier.clone()
    }

    /// Delivers the notices that are due, for a few seconds at most.
    pub(crate) async fn finish(&self) {
        self.notifier.flush().await;
    }
}
