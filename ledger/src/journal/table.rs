//! The table of operations, as of the last time that the [log](super::log) was folded into it.
//!
//! Identities are random, so in one index of them all each row would dirty a page of its own. Most writes
//! succeed and are heard, and then hold nothing. So only the others are in an index of identities.

use surecall_health_core::Timestamp;

use super::record::{Head, Record, Standing};
use crate::{
    error::{LedgerError, Result},
    sql::{Param, Row, Tx, Value},
};

/// A row is a [`Record`].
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

/// Format 3: ids are ordered as Rust orders them, whatever the database's language.
pub(crate) const IDS_BY_BYTES: &str =
    r#"POSTGRES_ONLY ALTER TABLE operations ALTER id TYPE TEXT COLLATE "C";"#;

/// The statement that finds the rows which meet any of these conditions, each by an index of its own.
macro_rules! rows_where {
    ($first:literal $(, $more:literal)*) => {
        concat!(
            "SELECT seq, identity, standing, heard, ended_at, idle_from, id, body FROM operations WHERE ",
            $first $(, " UNION ALL ", rows_where!($more))*
        )
    };
}

pub(super) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Record>> {
    tx.one(rows_where!("id = ?1"), &[&id], read)
}

/// Those of this identity that are not past or ended `since` then, and the one with this `id`. A row
/// may come twice.
pub(super) fn related(
    tx: &mut Tx<'_>,
    identity: &[u8; 32],
    since: i64,
    id: Option<&str>,
) -> Result<Vec<Record>> {
    let sql = rows_where!(
        "identity = ?1 AND standing = 1",
        "identity = ?1 AND standing = 2",
        "ended_at >= ?2 AND identity = ?1",
        "id = ?3"
    );
    tx.all(sql, &[identity, &since, &id], read)
}

pub(super) fn open(tx: &mut Tx<'_>) -> Result<Vec<Record>> {
    tx.all(rows_where!("standing = 1"), &[], read)
}

/// Whether a later operation has the identity of this one.
pub(super) fn is_followed(tx: &mut Tx<'_>, head: &Head) -> Result<bool> {
    let sql = "SELECT 1 FROM operations WHERE seq > ?1 AND identity = ?2 LIMIT 1";
    Ok(tx.one(sql, &[&head.seq, &head.identity], |_| Ok(()))?.is_some())
}

pub(super) fn store<'a>(tx: &mut Tx<'_>, records: impl Iterator<Item = &'a Record>) -> Result<()> {
    let sql = "
        INSERT INTO operations (seq, identity, standing, heard, ended_at, idle_from, id, body)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
        ON CONFLICT (seq) DO UPDATE SET standing = ?3, heard = ?4, ended_at = ?5, idle_from = ?6, body = ?8";
    let rows = records.map(|Record { head, id, body }| -> [&dyn Param; 8] {
        [&head.seq, &head.identity, &head.standing, &head.heard, &head.ended_at, &head.idle_from, id, body]
    });
    tx.execute_each(sql, &rows.collect::<Vec<_>>())
}

/// Deletes up to `batch` operations that ended `before` then. However short the retention, one stays
/// for as long as it can hold its repeats.
pub(super) fn prune(tx: &mut Tx<'_>, before: Timestamp, batch: u64) -> Result<u64> {
    let sql = "
        DELETE FROM operations WHERE seq IN (
            SELECT seq FROM operations WHERE ended_at < ?1 AND idle_from < ?2 ORDER BY ended_at LIMIT ?3
        )";
    tx.execute(sql, &[&before, &tx.now(), &batch])
}

fn read(row: Row<'_>) -> Result<Record> {
    let standing = match row.get::<i64>(2)? {
        0 => Standing::Past,
        1 => Standing::Open,
        2 => Standing::Closed,
        other => return Err(LedgerError::bad_record(format!("{other} is no standing"))),
    };
    let (seq, identity, heard) = (row.get(0)?, row.get(1)?, row.get(3)?);
    let head = Head { seq, identity, standing, heard, ended_at: row.get(4)?, idle_from: row.get(5)? };
    Ok(Record { head, id: row.get(6)?, body: row.get(7)? })
}

impl Param for Standing {
    fn value(&self) -> Value<'_> {
        Value::Int(*self as i64)
    }
}
