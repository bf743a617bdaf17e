//! The log that changes to operations pass through on their way to the [`table`].
//!
//! A commit costs by the page, and on Postgres by the statement. In the table, each of a write's three changes
//! would touch pages of the table and of its indexes. So a commit only adds its changes to the log, most often
//! as one block, and a full log is folded into the table: once for each operation, and many to a page.
//!
//! Each connection keeps what the log says in memory, and before it looks there reads the blocks that others
//! have added. The log is part of the same transactions as all else, so nothing is known or synced any later.

#[cfg(test)]
mod tests;

use std::{mem, sync::Arc};

use super::{
    recent::{Change, Recent},
    summary::Summary,
    table,
};
use crate::{
    error::{LedgerError, Result},
    id,
    sql::{Dialect, Tx},
};

/// Format 3. The blocks of the current lap, in order, hold postcard values of `Option<Change>`, of which
/// `None` is padding. Each fold begins a new lap, which overwrites the blocks from the first on.
///
/// Laps and stamps are random. A state that was set back to a backup would repeat any counter, and a
/// connection would then take what it remembers for what is there.
pub(crate) const SCHEMA: &str = "
CREATE TABLE journal_log (block SERIAL_KEY, lap BIGINT NOT NULL, stamp BIGINT NOT NULL, changes BYTEA NOT NULL);
CREATE TABLE journal_lap (id BIGINT PRIMARY KEY, lap BIGINT NOT NULL);
";

/// The bytes in a block, which then fills one of SQLite's pages.
const BLOCK: usize = 4000;

/// One connection's knowledge of the log. It must be dropped with a transaction that does not commit.
#[derive(Default)]
pub(crate) struct Log {
    /// It is 0 until the first fold.
    lap: i64,
    /// How many blocks of the lap `recent` has the changes of.
    blocks: usize,
    /// That of the last of them.
    stamp: Option<i64>,
    recent: Recent,
    /// Of the table in this lap, once that was needed.
    summary: Option<Summary>,
    /// Whether this transaction has read what others added.
    is_current: bool,
    /// What the running job has done. It takes effect, and can be read, once the job has succeeded.
    staged: Staged,
    /// The changes of this transaction, which `recent` has already.
    unwritten: Vec<u8>,
}

#[derive(Default)]
struct Staged {
    /// The lap that its fold began.
    lap: Option<i64>,
    changes: Vec<Change>,
}

impl Log {
    pub(super) fn stage(&mut self, change: Change) {
        self.staged.changes.push(change);
    }

    /// Keeps what a job has done, or forgets it if the job was undone.
    pub(crate) fn end_job(&mut self, has_succeeded: bool) -> Result<()> {
        if let Some(lap) = self.staged.lap.take().filter(|_| has_succeeded) {
            self.start_lap(lap);
        }
        for change in self.staged.changes.drain(..).filter(|_| has_succeeded) {
            postcard::to_io(&Some(&change), &mut self.unwritten).map_err(LedgerError::bad_record)?;
            self.recent.apply(change);
        }
        Ok(())
    }

    fn start_lap(&mut self, lap: i64) {
        (self.lap, self.blocks, self.stamp, self.summary) = (lap, 0, None, None);
        (self.recent, self.unwritten) = Default::default();
    }
}

/// What the log says, as of this transaction.
pub(super) fn recent<'a>(tx: &'a mut Tx<'_>) -> Result<&'a Recent> {
    if !tx.log.is_current {
        catch_up(tx)?;
        tx.log.is_current = true;
    }
    Ok(&tx.log.recent)
}

fn catch_up(tx: &mut Tx<'_>) -> Result<()> {
    let sql = "
        SELECT (SELECT lap FROM journal_lap), (SELECT stamp FROM journal_log WHERE block = ?1),
            (SELECT lap FROM journal_log WHERE block = ?1 + 1)";
    let known = tx.log.blocks;
    let found = tx.one(sql, &[&known], |row| Ok([row.get::<Option<i64>>(0)?, row.get(1)?, row.get(2)?]))?;
    let [lap, stamp, lap_of_next] = found.unwrap_or_default();
    let lap = lap.unwrap_or(0);
    if (lap, stamp) != (tx.log.lap, tx.log.stamp) {
        tx.log.start_lap(lap);
    } else if lap_of_next != Some(lap) {
        return Ok(());
    }

    let sql = "SELECT stamp, changes FROM journal_log WHERE block > ?1 AND lap = ?2 ORDER BY block";
    let (mut blocks, mut stamp, mut bytes) = (tx.log.blocks, tx.log.stamp, Vec::new());
    tx.each(sql, &[&{ blocks }, &lap], |row| {
        (blocks, stamp) = (blocks + 1, row.get(0)?);
        row.get(1).map(|changes| bytes.extend_from_slice(changes))
    })?;
    let mut rest = &bytes[..];
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let change: Option<Change>;
        (change, rest) = postcard::take_from_bytes(&rest[start..])
            .map_err(|error| LedgerError::Corrupt(Arc::new(error)))?;
        change.into_iter().for_each(|change| tx.log.recent.apply(change));
    }
    (tx.log.blocks, tx.log.stamp) = (blocks, stamp);
    Ok(())
}

/// What the table holds, as of this transaction.
pub(super) fn summary<'a>(tx: &'a mut Tx<'_>) -> Result<&'a Summary> {
    recent(tx)?;
    let summary = tx.log.summary.take().map_or_else(|| Summary::read(tx), Ok)?;
    Ok(tx.log.summary.insert(summary))
}

/// The number for a new operation.
pub(super) fn next_seq(tx: &mut Tx<'_>) -> Result<i64> {
    Ok(recent(tx)?.last_seq().max(summary(tx)?.last_seq) + 1)
}

/// Stores the changes of a transaction, as its last step.
pub(crate) fn write(tx: &mut Tx<'_>) -> Result<()> {
    tx.log.is_current = false;
    if tx.log.unwritten.is_empty() {
        return Ok(());
    }
    let (written, count) = (tx.log.blocks, tx.log.unwritten.len().div_ceil(BLOCK));
    if written + count > tx.lap_length() {
        return fold(tx).map(|lap| tx.log.start_lap(lap));
    }
    let (mut bytes, lap, stamp) = (mem::take(&mut tx.log.unwritten), tx.log.lap, id::random() as i64);
    // SQLite overwrites a row of the same size in its place, and touches no other page.
    if tx.dialect() == Dialect::Sqlite {
        bytes.resize(count * BLOCK, 0);
    }
    let sql = "
        INSERT INTO journal_log VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (block) DO UPDATE SET lap = ?2, stamp = ?3, changes = ?4";
    for (block, changes) in (written + 1..).zip(bytes.chunks(BLOCK)) {
        tx.execute(sql, &[&block, &lap, &stamp, &changes])?;
    }
    bytes.clear();
    (tx.log.blocks, tx.log.stamp, tx.log.unwritten) = (written + count, Some(stamp), bytes);
    Ok(())
}

/// Brings the table up to date, and leaves no copy of an operation outside it. A job does this first,
/// and then reads only the table.
pub(crate) fn empty(tx: &mut Tx<'_>) -> Result<()> {
    if recent(tx)?.all().next().is_some() {
        tx.log.staged.lap = Some(fold(tx)?);
    }
    tx.execute("DELETE FROM journal_log", &[]).map(drop)
}

/// Returns the lap that it begins.
fn fold(tx: &mut Tx<'_>) -> Result<i64> {
    let recent = mem::take(&mut tx.log.recent);
    let stored = table::store(tx, recent.all());
    tx.log.recent = recent;
    stored?;
    let lap = id::random() as i64;
    tx.execute("INSERT INTO journal_lap VALUES (0, ?1) ON CONFLICT (id) DO UPDATE SET lap = ?1", &[&lap])?;
    Ok(lap)
}
