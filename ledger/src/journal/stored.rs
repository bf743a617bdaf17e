//! Finds and changes operations, whether the [`log`] or the [`table`] has the last word on them.
//!
//! Every one that is loaded has had its owners' deaths noticed. A change is seen from the next job on.

use std::{error::Error, time::Duration};

use surecall_health_core::{
    Digest, Timestamp,
    operation::{Intent, Operation},
};

use super::{
    log,
    recent::Change,
    record::{Head, Record, Standing},
    table,
};
use crate::{
    error::{LedgerError, Result},
    sql::Tx,
};

/// Postgres cannot index a much longer one.
const LONGEST_ID: usize = 1024;

/// An operation, with how it was last saved.
pub(super) struct Stored {
    head: Head,
    pub(super) operation: Operation,
}

impl Stored {
    fn read(record: &Record) -> Result<Self> {
        Ok(Self { head: record.head, operation: record.operation()? })
    }

    fn with_deaths_noticed(mut self, tx: &mut Tx<'_>) -> Result<Self> {
        let mut dead = Vec::new();
        for owner in self.operation.runner.iter().chain(&self.operation.listener) {
            if !tx.is_alive(owner)? {
                dead.push(owner.clone());
            }
        }
        self.operation.notice_deaths(|owner| !dead.contains(owner));
        Ok(self)
    }

    pub(super) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Self>> {
        let found = match log::recent(tx)?.find(id) {
            Some(record) => Some(Self::read(record)),
            None => table::find(tx, id)?.as_ref().map(Self::read),
        };
        found.map(|found| found?.with_deaths_noticed(tx)).transpose()
    }

    pub(super) fn get(tx: &mut Tx<'_>, id: &str) -> Result<Self> {
        Self::find(tx, id)?.ok_or(LedgerError::UnknownOperation)
    }

    pub(super) fn save(self, tx: &mut Tx<'_>) -> Result<Operation> {
        save(tx, self.head.seq, self.head.standing, &self.operation).map(|()| self.operation)
    }
}

fn save(tx: &mut Tx<'_>, seq: i64, before: Standing, operation: &Operation) -> Result<()> {
    let record = Record::new(seq, before, operation)?;
    // A row that the table will not take must be refused now, or it would stop every fold. A database in a
    // legacy encoding refuses some characters.
    if !record.body.is_ascii() {
        tx.one("SELECT LENGTH(CAST(?1 AS TEXT))", &[&record.body], |_| Ok(()))?;
    }
    tx.log.stage(Change::Saved(record));
    Ok(())
}

pub(crate) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Operation>> {
    Ok(Stored::find(tx, id)?.map(|found| found.operation))
}

/// The last operation of this identity, unless that is a plain success that was heard.
pub(crate) fn newest(tx: &mut Tx<'_>, identity: Digest) -> Result<Option<Operation>> {
    Past::of(tx, identity, Duration::ZERO, None)?.operation(tx)
}

/// Those that were open when they were last saved, oldest first.
pub(super) fn open(tx: &mut Tx<'_>) -> Result<Vec<Operation>> {
    let mut records = table::open(tx)?;
    let recent = log::recent(tx)?;
    records.retain(|row| !recent.has(row.head.seq));
    records.extend(recent.all().filter(|record| record.head.standing == Standing::Open).cloned());
    records.sort_unstable_by_key(|record| record.head.seq);
    records.iter().map(|record| Ok(Stored::read(record)?.with_deaths_noticed(tx)?.operation)).collect()
}

/// What the journal has on a write that is asked for.
pub(super) struct Past {
    /// The operation that decides what the write may do.
    last: Option<Record>,
    is_id_taken: bool,
}

impl Past {
    pub(super) fn before(tx: &mut Tx<'_>, intent: &Intent) -> Result<Self> {
        Self::of(tx, intent.identity, intent.waited, Some(&intent.id))
    }

    /// A success that was heard matters only if it came while the caller `waited`.
    fn of(tx: &mut Tx<'_>, Digest(identity): Digest, waited: Duration, id: Option<&str>) -> Result<Self> {
        let since = if waited.is_zero() { Ok(Timestamp::MAX) } else { tx.now().checked_sub(waited) };
        let since = since.unwrap_or(Timestamp::MIN).as_microsecond();
        let is_ruled_out = log::summary(tx)?.rules_out(&identity, since, id);
        let rows = if is_ruled_out { Vec::new() } else { table::related(tx, &identity, since, id)? };
        let recent = log::recent(tx)?;
        let is_id_taken =
            id.is_some_and(|id| recent.find(id).is_some() || rows.iter().any(|row| row.id == id));

        let folded = rows.iter().filter(|row| row.head.identity == identity && !recent.has(row.head.seq));
        let is_standing = |head: &Head| head.standing != Standing::Past;
        let last = (folded.chain(recent.alike(&identity)))
            .filter(|Record { head, .. }| is_standing(head) || (head.heard && head.ended_at >= Some(since)))
            .max_by_key(|Record { head, .. }| (is_standing(head), head.seq));
        Ok(Self { last: last.cloned(), is_id_taken })
    }

    pub(super) fn operation(&self, tx: &mut Tx<'_>) -> Result<Option<Operation>> {
        self.last.as_ref().map(|last| Ok(Stored::read(last)?.with_deaths_noticed(tx)?.operation)).transpose()
    }

    /// Saves the operation that the write runs as: the last one again, or a new one in its place.
    pub(super) fn follow_with(self, tx: &mut Tx<'_>, operation: &Operation) -> Result<()> {
        match self.last {
            Some(last) if last.id == operation.id() => {
                return save(tx, last.head.seq, last.head.standing, operation);
            }
            Some(mut last) if last.head.standing != Standing::Past => {
                last.head.standing = Standing::Past;
                tx.log.stage(Change::Saved(last));
            }
            _ => {}
        }
        if self.is_id_taken || operation.id().len() > LONGEST_ID {
            let cause = Box::<dyn Error + Send + Sync>::from("the operation's id is taken, or too long");
            return Err(LedgerError::Statement(cause.into()));
        }
        let seq = log::next_seq(tx)?;
        save(tx, seq, Standing::Open, operation)
    }
}

pub(super) fn mark_heard(tx: &mut Tx<'_>, id: &str, heard: bool) -> Result<()> {
    let Some(head) = head_in_log(tx, id)? else { return Ok(()) };
    let standing = match head.standing {
        Standing::Open if heard && head.ended_at.is_some() => Standing::Past,
        Standing::Past if !heard && !is_followed(tx, &head)? => Standing::Open,
        standing => standing,
    };
    tx.log.stage(Change::Marked { seq: head.seq, standing, heard });
    Ok(())
}

/// Finds an operation, and sees to it that the log has it, so that it can be marked there.
fn head_in_log(tx: &mut Tx<'_>, id: &str) -> Result<Option<Head>> {
    if let Some(record) = log::recent(tx)?.find(id) {
        return Ok(Some(record.head));
    }
    let Some(row) = table::find(tx, id)? else { return Ok(None) };
    let head = row.head;
    tx.log.stage(Change::Saved(row));
    Ok(Some(head))
}

fn is_followed(tx: &mut Tx<'_>, head: &Head) -> Result<bool> {
    let is_in_log = log::recent(tx)?.alike(&head.identity).any(|other| other.head.seq > head.seq);
    Ok(is_in_log || table::is_followed(tx, head)?)
}

/// Deletes up to `batch` operations that ended `before` then, and can hold no repeat any more.
pub(crate) fn prune(tx: &mut Tx<'_>, before: Timestamp, batch: u64) -> Result<u64> {
    log::empty(tx)?;
    table::prune(tx, before, batch)
}
