//! How operations are stored. Every one that is loaded has had its owners' deaths noticed.

use surecall_health_core::{Digest, Timestamp, operation::Operation};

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

pub(crate) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Operation>> {
    Ok(load(tx, "SELECT body, heard FROM operations WHERE id = ?1", &[&id])?.pop())
}

pub(super) fn get(tx: &mut Tx<'_>, id: &str) -> Result<Operation> {
    find(tx, id)?.ok_or(LedgerError::UnknownOperation)
}

pub(crate) fn newest(tx: &mut Tx<'_>, identity: Digest) -> Result<Option<Operation>> {
    let sql = "SELECT body, heard FROM operations WHERE identity = ?1 ORDER BY seq DESC LIMIT 1";
    Ok(load(tx, sql, &[&identity])?.pop())
}

/// Those that were in flight or in doubt when they were last saved, oldest first.
pub(super) fn open(tx: &mut Tx<'_>) -> Result<Vec<Operation>> {
    load(tx, "SELECT body, heard FROM operations WHERE is_open = 1 ORDER BY seq", &[])
}

pub(super) fn save(tx: &mut Tx<'_>, operation: &Operation) -> Result<()> {
    let Operation { intent, runner, listener, heard, updated_at, .. } = operation;
    let is_open = runner.is_some() || listener.is_some() || operation.is_in_doubt();
    // However short the retention, an operation stays for as long as it holds its repeats.
    let idle_from = operation
        .may_be_forgotten()
        .then(|| updated_at.checked_add(intent.repeat_window).unwrap_or(Timestamp::MAX));
    let sql = "
        INSERT INTO operations (id, identity, is_open, idle_from, heard, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT (id) DO UPDATE SET is_open = ?3, idle_from = ?4, heard = ?5, body = ?6";
    let body = serde_json::to_string(operation)?;
    tx.execute(sql, &[&intent.id, &intent.identity, &is_open, &idle_from, heard, &body]).map(drop)
}

pub(super) fn mark_heard(tx: &mut Tx<'_>, id: &str, heard: bool) -> Result<()> {
    tx.execute("UPDATE operations SET heard = ?2 WHERE id = ?1", &[&id, &heard]).map(drop)
}

/// Deletes up to `batch` operations that have held nothing since `before`.
pub(crate) fn prune(tx: &mut Tx<'_>, before: Timestamp, batch: u64) -> Result<u64> {
    let sql = "
        DELETE FROM operations
        WHERE seq IN (SELECT seq FROM operations WHERE idle_from < ?1 ORDER BY idle_from LIMIT ?2)";
    tx.execute(sql, &[&before, &batch])
}

fn load(tx: &mut Tx<'_>, sql: &str, params: &[&dyn Param]) -> Result<Vec<Operation>> {
    let mut operations = tx.all(sql, params, read)?;
    for operation in &mut operations {
        let mut dead = Vec::new();
        for owner in operation.runner.iter().chain(&operation.listener) {
            if !tx.is_alive(owner)? {
                dead.push(owner.clone());
            }
        }
        operation.notice_deaths(|owner| !dead.contains(owner));
    }
    Ok(operations)
}

fn read(row: Row<'_>) -> Result<Operation> {
    let mut operation: Operation = row.json(0)?;
    operation.heard = row.get(1)?;
    Ok(operation)
}
