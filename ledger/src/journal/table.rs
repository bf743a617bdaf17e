//! How operations are stored. Every one that is loaded has had its owners' deaths noticed.
//!
//! A sync costs by the page, and identities are random, so in one index of them all each write would
//! dirty a page of its own. Most writes succeed and are heard, and then hold nothing. So the index that
//! they pass through keeps only the open ones, and stays a page or two long however large the state is.

use std::time::Duration;

use surecall_health_core::{Digest, Timestamp, Verdict, operation::Operation};

use crate::{
    error::{LedgerError, Result},
    sql::{Param, Row, Tx},
};

/// The record is `body`, but for `heard`, which changes alone. The other columns are for finding it.
pub(crate) const SCHEMA: &str = "
CREATE TABLE operations (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    identity BYTEA NOT NULL,
    is_open BIGINT NOT NULL,
    idle_from BIGINT,
    heard BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX operations_by_identity ON operations (identity, seq);
CREATE INDEX operations_open ON operations (seq) WHERE is_open = 1;
CREATE INDEX operations_idle ON operations (idle_from) WHERE idle_from IS NOT NULL;
";

/// Format 2: an operation has a [`Standing`], and the time at which it ended if it may be forgotten.
pub(crate) const STANDING: &str = "
ALTER TABLE operations RENAME COLUMN is_open TO standing;
ALTER TABLE operations ADD COLUMN ended_at BIGINT;
UPDATE operations SET ended_at = idle_from;
UPDATE operations SET standing = 2
WHERE standing = 0 AND seq IN (SELECT MAX(seq) FROM operations GROUP BY identity);
DROP INDEX operations_by_identity;
DROP INDEX operations_open;
DROP INDEX operations_idle;
CREATE INDEX operations_open ON operations (identity) WHERE standing = 1;
CREATE INDEX operations_closed ON operations (identity) WHERE standing = 2;
CREATE INDEX operations_by_end ON operations (ended_at, identity) WHERE ended_at IS NOT NULL;
";

/// Which index leads from an identity to an operation. Statements spell the numbers out, since a
/// partial index serves no parameter.
enum Standing {
    /// None: its success was heard, or a later one has taken its place.
    Past = 0,
    /// It is in flight or in doubt, or it is a success that only has to be heard.
    Open = 1,
    /// It has ended in a way that may bear on a repeat.
    Closed = 2,
}

impl Standing {
    fn of(operation: &Operation) -> Self {
        let Operation { intent, runner, listener, verdict, approval, heard, .. } = operation;
        // A name stands for good, and calls that waited for one approval look for each other.
        let is_plain = !intent.named && approval.is_none();
        if runner.is_some() || listener.is_some() || operation.is_in_doubt() {
            Self::Open
        } else if is_plain && verdict.as_ref().is_some_and(Verdict::is_success) {
            if *heard { Self::Past } else { Self::Open }
        } else {
            Self::Closed
        }
    }
}

pub(crate) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Operation>> {
    Ok(load(tx, "SELECT seq, body, heard FROM operations WHERE id = ?1", &[&id])?.pop())
}

pub(super) fn get(tx: &mut Tx<'_>, id: &str) -> Result<Operation> {
    find(tx, id)?.ok_or(LedgerError::UnknownOperation)
}

/// The last operation of this identity, unless that is a plain success that was heard.
pub(crate) fn newest(tx: &mut Tx<'_>, identity: Digest) -> Result<Option<Operation>> {
    let sql = "
        SELECT seq, body, heard FROM operations WHERE identity = ?1 AND standing = 1 UNION ALL
        SELECT seq, body, heard FROM operations WHERE identity = ?1 AND standing = 2";
    Ok(load(tx, sql, &[&identity])?.pop())
}

/// The last success of this identity that was heard, if it came within the `last` while.
pub(super) fn heard_in(tx: &mut Tx<'_>, identity: Digest, last: Duration) -> Result<Option<Operation>> {
    let since = tx.now().checked_sub(last).unwrap_or(Timestamp::MIN);
    let sql = "SELECT seq, body, heard FROM operations WHERE ended_at >= ?2 AND identity = ?1 AND heard = 1";
    Ok(load(tx, sql, &[&identity, &since])?.pop())
}

/// Those that were open when they were last saved, oldest first.
pub(super) fn open(tx: &mut Tx<'_>) -> Result<Vec<Operation>> {
    load(tx, "SELECT seq, body, heard FROM operations WHERE standing = 1", &[])
}

/// Stores a new operation, as a job's last step.
pub(super) fn insert(tx: &mut Tx<'_>, operation: &Operation) -> Result<()> {
    let sql = "INSERT INTO operations (id, identity, standing, heard, body) VALUES (?1, ?2, 1, 0, ?3)";
    tx.execute_last(sql, &[&operation.id(), &operation.intent.identity, &serde_json::to_string(operation)?])
}

/// Stores a change, as a job's last step. Only a doubt brings an operation back from the past.
pub(super) fn update(tx: &mut Tx<'_>, operation: &Operation) -> Result<()> {
    let Operation { intent, heard, updated_at, .. } = operation;
    let ended_at = operation.may_be_forgotten().then_some(*updated_at);
    let idle_from = ended_at.map(|end| end.checked_add(intent.repeat_window).unwrap_or(Timestamp::MAX));
    let sql = "
        UPDATE operations
        SET standing = CASE WHEN standing = 0 AND CAST(?2 AS BIGINT) = 0 THEN standing ELSE ?3 END,
            ended_at = ?4, idle_from = ?5, heard = ?6, body = ?7
        WHERE id = ?1";
    let (in_doubt, standing) = (operation.is_in_doubt(), Standing::of(operation) as i64);
    let body = serde_json::to_string(operation)?;
    tx.execute_last(sql, &[&intent.id, &in_doubt, &standing, &ended_at, &idle_from, heard, &body])
}

/// Notes that a later operation has taken this one's place.
pub(super) fn supersede(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    tx.execute("UPDATE operations SET standing = 0 WHERE id = ?1", &[&id]).map(drop)
}

pub(super) fn mark_heard(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    let sql = "
        UPDATE operations SET heard = 1,
            standing = CASE WHEN standing = 1 AND ended_at IS NOT NULL THEN 0 ELSE standing END
        WHERE id = ?1";
    tx.execute_last(sql, &[&id])
}

pub(super) fn mark_unheard(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    let sql = "
        UPDATE operations SET heard = 0, standing = CASE
            WHEN standing = 0 AND NOT EXISTS (
                SELECT 1 FROM operations AS later
                WHERE later.seq > operations.seq AND later.identity = operations.identity
            ) THEN 1 ELSE standing END
        WHERE id = ?1";
    tx.execute_last(sql, &[&id])
}

/// Deletes up to `batch` operations that ended `before` then. However short the retention, one stays
/// for as long as it can hold its repeats.
pub(crate) fn prune(tx: &mut Tx<'_>, before: Timestamp, batch: u64) -> Result<u64> {
    let sql = "
        DELETE FROM operations WHERE seq IN (
            SELECT seq FROM operations WHERE ended_at < ?1 AND idle_from < ?2 ORDER BY ended_at LIMIT ?3
        )";
    tx.execute(sql, &[&before, &tx.now(), &batch])
}

/// The operations that `sql` finds, oldest first. With `ORDER BY`, a planner might walk the whole table.
fn load(tx: &mut Tx<'_>, sql: &str, params: &[&dyn Param]) -> Result<Vec<Operation>> {
    let mut rows = tx.all(sql, params, read)?;
    rows.sort_unstable_by_key(|(seq, _)| *seq);
    rows.into_iter().map(|(_, operation)| with_deaths_noticed(tx, operation)).collect()
}

fn read(row: Row<'_>) -> Result<(i64, Operation)> {
    let mut operation: Operation = row.json(1)?;
    operation.heard = row.get(2)?;
    Ok((row.get(0)?, operation))
}

fn with_deaths_noticed(tx: &mut Tx<'_>, mut operation: Operation) -> Result<Operation> {
    let mut dead = Vec::new();
    for owner in operation.runner.iter().chain(&operation.listener) {
        if !tx.is_alive(owner)? {
            dead.push(owner.clone());
        }
    }
    operation.notice_deaths(|owner| !dead.contains(owner));
    Ok(operation)
}
