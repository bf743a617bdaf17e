//! Deletes what has aged out, a little at a time.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use surecall_health_core::Timestamp;
use tokio::time::Instant;

use crate::{
    approvals,
    error::Result,
    events,
    job::Job,
    journal,
    sql::{Access, Tx},
};

/// The most rows of each kind that one commit deletes, which bounds what a write waits for.
const BATCH: u64 = 1000;

/// The pause after a round that found nothing more to delete.
const PAUSE: Duration = Duration::from_secs(10);

/// The last retention that was chosen, for processes that choose none. It has one row at most.
pub(crate) const SCHEMA: &str =
    "CREATE TABLE retention (id BIGINT PRIMARY KEY, seconds BIGINT NOT NULL, max_events BIGINT NOT NULL)";

/// How much history a state keeps. Operations in doubt, and named ones that took effect, stay for good.
///
/// ```
/// # use surecall_ledger::{Ledger, Retention};
/// Ledger::memory().retain(Retention { max_events: 10_000, ..Retention::default() });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// How long events, and operations and approvals that have ended, are kept. The default is 30 days.
    pub age: Duration,
    /// The most events that are kept, however young. The default is ten million.
    pub max_events: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(30 * 24 * 3600), max_events: 10_000_000 }
    }
}

impl Retention {
    fn store(self, tx: &mut Tx<'_>) -> Result<Self> {
        let sql = "
            INSERT INTO retention VALUES (0, ?1, ?2) ON CONFLICT (id) DO UPDATE SET seconds = ?1, max_events = ?2
            WHERE retention.seconds <> ?1 OR retention.max_events <> ?2";
        tx.execute(sql, &[&self.age.as_secs(), &self.max_events]).map(|_| self)
    }

    fn stored(tx: &mut Tx<'_>) -> Result<Self> {
        let stored = tx.one("SELECT seconds, max_events FROM retention", &[], |row| {
            Ok(Self { age: Duration::from_secs(row.get(0)?), max_events: row.get(1)? })
        });
        stored.map(Option::unwrap_or_default)
    }
}

/// Knows the retention that this process has chosen, if any, and when the next round of pruning is due.
#[derive(Default)]
pub(crate) struct Pruner(Mutex<Option<(Option<Retention>, Instant)>>);

impl Pruner {
    pub(crate) fn start(&self, retention: Retention) {
        *self.0.lock() = Some((Some(retention), Instant::now()));
    }

    pub(crate) fn start_unless_set(&self) {
        self.0.lock().get_or_insert((None, Instant::now()));
    }

    /// A round of pruning, unless one began a moment ago or is still under way.
    pub(crate) fn due(self: &Arc<Self>) -> Option<Box<dyn Job>> {
        let mut next = self.0.lock();
        let (chosen, due) = next.as_mut().filter(|(_, due)| *due <= Instant::now())?;
        *due = Instant::now() + PAUSE;
        Some(Box::new(Round { pruner: self.clone(), chosen: *chosen, deleted: 0 }))
    }
}

/// Deletes one batch with each commit, until nothing is left to delete.
struct Round {
    pruner: Arc<Pruner>,
    chosen: Option<Retention>,
    deleted: u64,
}

impl Job for Round {
    fn access(&self) -> Access {
        Access::Write
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        let retention = match self.chosen {
            Some(chosen) => chosen.store(tx)?,
            None => Retention::stored(tx)?,
        };
        let before = tx.now().checked_sub(retention.age).unwrap_or(Timestamp::MIN);
        self.deleted = journal::prune(tx, before, BATCH)?
            + events::prune(tx, before, retention.max_events, BATCH)?
            + approvals::prune(tx, before, BATCH)?;
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<()>) -> Option<Box<dyn Job>> {
        if let Err(error) = outcome {
            tracing::debug!(%error, "old records were not deleted");
            return None;
        }
        if let Some((_, due)) = self.pruner.0.lock().as_mut() {
            *due = Instant::now() + PAUSE;
        }
        (self.deleted >= BATCH).then_some(self)
    }
}
