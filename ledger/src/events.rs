//! Health events, the incidents that they fold into, and the notices that are owed to people.
//!
//! A [`Recorder`] buffers events and writes them about ten times a second, many to a row. The same
//! transaction adds them to the rollups by minute, hour and day, and folds them into the incidents. So
//! no query costs more as events pile up.
//!
//! ```
//! use surecall_health_core::event::{Event, Origin, Sink, Stage};
//! use surecall_health_core::{Code, EffectClass, Timestamp, Verdict};
//! use surecall_ledger::{Ledger, events::Filter};
//!
//! # #[tokio::main] async fn main() -> Result<(), surecall_ledger::LedgerError> {
//! let ledger = Ledger::memory();
//! let origin = Origin::new("bot", "desk", "lookup", EffectClass::Read);
//! let verdict = Verdict::not_sent(Code::Unreachable, "the connection was refused");
//! ledger.recorder().record(&Event::new(origin.into(), Stage::Ended, &verdict, Timestamp::now()));
//!
//! assert_eq!(ledger.incidents().await?[0].to_string(), "desk fails at transport (unreachable): 1 call");
//! assert_eq!(ledger.report(Filter::default()).await?.total().failed, 1);
//! # Ok(()) }
//! ```

mod batch;
mod buffer;
mod incidents;
mod log;
mod outbox;
mod recorder;
mod rollups;
#[cfg(test)]
mod tests;

use std::time::Duration;

use surecall_health_core::{Timestamp, event::Event, incident::Board, operation::Operation};

use self::batch::Batch;
pub(crate) use self::{buffer::Buffer, incidents::wait_ended};
pub use self::{
    log::{Filter, Pages},
    outbox::{Delivery, Notice},
    recorder::Recorder,
    rollups::Step,
};
use crate::{Ledger, error::Result, sql::Tx};

/// This area's part of the first format.
pub(crate) const SCHEMA: &str = "
    CREATE TABLE event_batches (
        seq BIGINT PRIMARY KEY,
        events BIGINT NOT NULL,
        first_at BIGINT NOT NULL,
        last_at BIGINT NOT NULL,
        tags TEXT NOT NULL,
        body TEXT NOT NULL
    );
    CREATE INDEX event_batches_by_time ON event_batches (last_at, first_at, seq);
    CREATE TABLE event_rollups (
        span BIGINT NOT NULL,
        start_at BIGINT NOT NULL,
        dropped BIGINT NOT NULL,
        total TEXT NOT NULL,
        tools TEXT NOT NULL,
        PRIMARY KEY (span, start_at)
    );
    CREATE TABLE event_horizon (id BIGINT PRIMARY KEY, kept_from BIGINT NOT NULL);
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY,
        server TEXT NOT NULL,
        opened_at BIGINT NOT NULL,
        touched_at BIGINT NOT NULL,
        live_until BIGINT NOT NULL,
        due_at BIGINT,
        body TEXT NOT NULL
    );
    CREATE INDEX incidents_by_life ON incidents (live_until);
    CREATE INDEX incidents_by_touch ON incidents (touched_at);
    CREATE INDEX incidents_by_due ON incidents (due_at) WHERE due_at IS NOT NULL;
    CREATE TABLE notices (
        seq SERIAL_KEY,
        id TEXT NOT NULL,
        receiver TEXT NOT NULL,
        subject TEXT NOT NULL,
        made_at BIGINT NOT NULL,
        due_at BIGINT,
        tries BIGINT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (id, receiver)
    );
    CREATE INDEX notices_owed ON notices (receiver, subject, seq) WHERE due_at IS NOT NULL;
";

/// The tables that a copy of the state takes along.
#[cfg(any(feature = "postgres", feature = "simulation"))]
pub(crate) const TABLES: &[&str] =
    &["event_batches", "event_rollups", "event_horizon", "incidents", "notices"];

/// Stores `batch`, and counts it in the rollups and the incidents.
fn write(tx: &mut Tx<'_>, batch: &Batch, patience: Duration) -> Result<()> {
    let incidents = incidents::fold(tx, batch, patience)?;
    rollups::add(tx, batch)?;
    log::append(tx, batch, incidents)
}

/// A person has said whether `operation` happened.
pub(crate) fn resolved(tx: &mut Tx<'_>, operation: &Operation, now: Timestamp) -> Result<()> {
    let Some(event) = Event::of_resolution(operation) else { return Ok(()) };
    let mut batch = Batch::default();
    batch.push(&Event { at: now, ..event });
    write(tx, &batch, Board::PATIENCE)
}

/// Deletes about `batch` rows at most, of those from `before` or beyond the newest `max_events`.
/// Returns how many went, and is called again until that is 0.
pub(crate) fn prune(tx: &mut Tx<'_>, before: Timestamp, max_events: u64, batch: u64) -> Result<u64> {
    let incidents =
        "DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE touched_at < ?1 LIMIT ?2)";
    let notices = "DELETE FROM notices WHERE seq IN (SELECT seq FROM notices WHERE made_at < ?1 LIMIT ?2)";
    Ok(log::prune(tx, before, max_events, batch)?
        + rollups::prune(tx, before, batch)?
        + tx.execute(incidents, &[&before, &batch])?
        + tx.execute(notices, &[&before, &batch])?)
}

impl Ledger {
    /// A query that sees the events of this process's calls so far.
    async fn query_events<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.flush().await;
        self.query(work).await
    }
}
