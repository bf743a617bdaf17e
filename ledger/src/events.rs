//! Health events and incidents.

use surecall_health_core::{Timestamp, operation::Operation};

use crate::{error::Result, sql::Tx};

/// This area's part of the first format.
pub(crate) const SCHEMA: &str = "";

/// The tables that a copy of the state takes along.
pub(crate) const TABLES: &[&str] = &[];

/// A person has said whether `operation` happened.
pub(crate) fn resolved(_tx: &mut Tx<'_>, _operation: &Operation, _now: Timestamp) -> Result<()> {
    Ok(())
}

/// Deletes about `batch` rows at most, of those from `before` or beyond the newest `max_events`.
/// Returns how many went, and is called again until that is 0.
pub(crate) fn prune(_tx: &mut Tx<'_>, _before: Timestamp, _max_events: u64, _batch: u64) -> Result<u64> {
    Ok(0)
}

/// The events that this process has yet to write.
#[derive(Debug, Default)]
pub(crate) struct Buffer {}

impl crate::Ledger {
    /// Queues the buffered events for writing.
    pub(crate) fn write_events(&self) {}
}
