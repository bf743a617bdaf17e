//! The SQLite store: a file in the state folder, or memory.

mod folder;
#[cfg(test)]
mod tests;
mod wal;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{ErrorCode, Statement, config::DbConfig, types::ValueRef};
use surecall_health_core::{Timestamp, operation::Owner};

pub(crate) use self::folder::{Folder, private_file};
use self::wal::Wal;
use crate::{
    clock::{Clock, Moment},
    error::{LedgerError, Result},
    sql::{Access, Columns, Connection, Dialect, Param, Row, Savepoint, Value, Visit},
    store::LOCK_PATIENCE,
};

/// All that `synchronous = FULL` would add is a sync of the log with each commit. [`Sqlite::sync`] does that
/// afterwards, so that neither other processes nor the jobs that need no sync wait for it.
///
/// `fullfsync` is what makes a sync reach the disk on macOS.
const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 33554432;
";

pub(crate) struct Sqlite {
    db: rusqlite::Connection,
    home: Home,
    /// The write-ahead log, from its first sync on.
    log: Option<Wal>,
    guard: Guard,
}

/// Where the current job's savepoint stands. It is set just before a change that may have to be undone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Guard {
    None,
    Wanted,
    Set,
}

impl Guard {
    fn before_change(&mut self, db: &rusqlite::Connection) -> Result<()> {
        if *self == Self::Wanted {
            db.prepare_cached(Savepoint::Set.sql())?.raw_execute()?;
            *self = Self::Set;
        }
        Ok(())
    }
}

enum Home {
    /// With one moment on both the system's clock and tokio's.
    Memory(Timestamp, tokio::time::Instant),
    Folder(Arc<Folder>),
}

impl Sqlite {
    pub(crate) fn in_memory() -> Result<Self> {
        let home = Home::Memory(Timestamp::now(), tokio::time::Instant::now());
        Self::new(rusqlite::Connection::open_in_memory()?, home)
    }

    pub(crate) fn open(folder: &Arc<Folder>) -> Result<Self> {
        let sqlite =
            Self::new(rusqlite::Connection::open(folder.database()?)?, Home::Folder(folder.clone()))?;
        // Two processes that turn the log on together can be refused without the busy handler's say.
        let mut wait = patience();
        for tries in 0.. {
            match sqlite.db.execute_batch("PRAGMA journal_mode = WAL").map_err(LedgerError::from) {
                Err(LedgerError::Locked) if wait(tries) => {}
                result => return result.map(|()| sqlite),
            }
        }
        Err(LedgerError::Locked)
    }

    fn new(mut db: rusqlite::Connection, home: Home) -> Result<Self> {
        db.busy_handler(Some(patience()))?;
        // Or a statement with a bound `LIMIT` is parsed again for each run.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        db.set_prepared_statement_cache_capacity(128);
        db.execute_batch(SETTINGS)?;
        db.pragma_update(None, "wal_autocheckpoint", wal::PAGES)?;
        Ok(Self { db, home, log: None, guard: Guard::None })
    }

    fn run(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        let mut statement = self.db.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        Ok(statement.raw_execute()? as u64)
    }

    fn now(&self) -> Moment {
        let (instant, time) = match self.home {
            // Tests on tokio's paused clock can then move a memory ledger's time forward.
            Home::Memory(time, instant) => (
                Clock::Tokio.now(),
                Timestamp::now().max(time.checked_add(instant.elapsed()).unwrap_or(Timestamp::MAX)),
            ),
            Home::Folder(_) => (Clock::System.now(), Timestamp::now()),
        };
        Moment { instant, time: Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time) }
    }

    /// Moves the whole log into the database, which is then synced.
    fn empty_log(&self) -> Result<()> {
        let is_blocked = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_blocked { Err(LedgerError::Locked) } else { Ok(()) }
    }
}

/// Waits for a lock in short steps. SQLite's own steps grow to 100 ms, and lose every race against a
/// busy neighbour.
fn patience() -> impl FnMut(i32) -> bool + Send + 'static {
    let mut since = Instant::now();
    move |tries| {
        if tries == 0 {
            since = Instant::now();
        }
        thread::sleep(Duration::from_micros(fastrand::u64(100..1000)));
        since.elapsed() < LOCK_PATIENCE
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn begin(&mut self, access: Access) -> Result<Moment> {
        self.run(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
        if let (Access::Synced, Some(log)) = (access, &mut self.log) {
            // The room only saves time. If the disk has none for the commit either, that says so.
            _ = log.make_room();
        }
        Ok(self.now())
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT", &[]).map(drop)
    }

    fn sync(&mut self) -> Result<()> {
        let Home::Folder(folder) = &self.home else { return Ok(()) };
        // The system does not write again what a failed sync lost, and a log is read only up to its first gap.
        if folder.log_in_doubt.swap(true, Relaxed) {
            self.empty_log()?;
        }
        let log = self.log.take().map_or_else(|| folder.log().map(Wal::new), Ok)?;
        self.log.insert(log).sync()?;
        folder.log_in_doubt.store(false, Relaxed);
        Ok(())
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        if self.guard == Guard::Set && step != Savepoint::Set {
            self.run(step.sql(), &[])?;
        }
        self.guard = match step {
            Savepoint::Set => Guard::Wanted,
            Savepoint::Undo => self.guard,
            Savepoint::Release => Guard::None,
        };
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.guard.before_change(&self.db)?;
        Ok(self.db.execute_batch(sql)?)
    }

    fn execute(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        self.guard.before_change(&self.db)?;
        self.run(sql, params)
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[&dyn Param]]) -> Result<()> {
        self.guard.before_change(&self.db)?;
        let mut statement = self.db.prepare_cached(sql)?;
        for params in rows {
            bind(&mut statement, params)?;
            statement.raw_execute()?;
        }
        Ok(())
    }

    fn query(&mut self, sql: &str, params: &[&dyn Param], visit: Visit<'_>) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        if !statement.readonly() {
            self.guard.before_change(&self.db)?;
        }
        bind(&mut statement, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            visit(Row(row))?;
        }
        Ok(())
    }

    fn announce(&mut self, me: &Owner) -> Result<()> {
        match &self.home {
            Home::Memory(..) => Ok(()),
            Home::Folder(folder) => Ok(folder.announce(me)?),
        }
    }

    fn is_alive(&mut self, owner: &Owner) -> Result<bool> {
        match &self.home {
            Home::Memory(..) => Ok(false),
            Home::Folder(folder) => Ok(folder.is_alive(owner)?),
        }
    }
}

fn bind(statement: &mut Statement<'_>, params: &[&dyn Param]) -> rusqlite::Result<()> {
    // SQLite would take a missing one for NULL, where Postgres refuses it.
    if params.len() != statement.parameter_count() {
        return Err(rusqlite::Error::InvalidParameterCount(params.len(), statement.parameter_count()));
    }
    (1usize..).zip(params).try_for_each(|(index, param)| match param.value() {
        Value::Null => statement.raw_bind_parameter(index, rusqlite::types::Null),
        Value::Int(n) => statement.raw_bind_parameter(index, n),
        Value::Real(x) => statement.raw_bind_parameter(index, x),
        Value::Text(text) => statement.raw_bind_parameter(index, text),
        Value::Bytes(bytes) => statement.raw_bind_parameter(index, bytes),
    })
}

impl Columns for rusqlite::Row<'_> {
    fn column(&self, index: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(n) => Value::Int(n),
            ValueRef::Real(x) => Value::Real(x),
            ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(LedgerError::bad_record)?),
            ValueRef::Blob(bytes) => Value::Bytes(bytes),
        })
    }
}

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        let rusqlite::Error::SqliteFailure(failure, _) = error else {
            return Self::Statement(Arc::new(error));
        };
        // The message that comes with a failure can hold the file's path, so an outage drops it.
        let cause = Arc::new(failure);
        match failure.code {
            ErrorCode::DiskFull => Self::Full(cause),
            ErrorCode::ReadOnly | ErrorCode::PermissionDenied => Self::ReadOnly(cause),
            ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => Self::Locked,
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => Self::Corrupt(cause),
            ErrorCode::Unknown
            | ErrorCode::ConstraintViolation
            | ErrorCode::TooBig
            | ErrorCode::TypeMismatch => Self::Statement(Arc::new(error)),
            _ => Self::Unusable(cause),
        }
    }
}
