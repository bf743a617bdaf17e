//! The transaction that every rule is written against, whichever store runs it.
//!
//! Statements keep to what SQLite and Postgres share. Parameters are `?1`, `?2` and so on, and a
//! question mark appears nowhere else. Columns are `BIGINT` (booleans and times too), `TEXT`, `BYTEA`
//! or `DOUBLE PRECISION`, and a sum is cast back: `CAST(SUM(n) AS BIGINT)`.

mod value;

use surecall_health_core::{Timestamp, operation::Owner};

pub(crate) use self::value::{Columns, Param, Row, Value};
use crate::{
    clock::Moment,
    error::Result,
    journal::{self, Log},
};

/// What a transaction may do. A group of jobs runs with the most that any of them asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    /// It reads one snapshot, and waits for no writer.
    Read,
    /// It is the only writer on the state, and its commit outlives the process.
    Write,
    /// The same, and its caller is answered only once the commit would outlive a power cut.
    Synced,
}

/// Whose SQL a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    #[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "the schema names both dialects"))]
    Postgres,
}

/// The steps by which one job of a transaction can be undone alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Savepoint {
    Set,
    Undo,
    Release,
}

impl Savepoint {
    pub(crate) fn sql(self) -> &'static str {
        match self {
            Self::Set => "SAVEPOINT job",
            Self::Undo => "ROLLBACK TO job",
            Self::Release => "RELEASE job",
        }
    }
}

/// Called with each row of a query.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<()>;

/// What a store must provide. Nothing here knows about operations, events or approvals.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// How many blocks the journal's log takes. They bound what a connection holds in memory, and how
    /// long a fold holds up the writes.
    fn lap_length(&self) -> usize {
        128
    }

    /// Starts a transaction, and reads the store's clock once it has its turn.
    fn begin(&mut self, access: Access) -> Result<Moment>;

    fn commit(&mut self) -> Result<()>;

    /// Makes what has been committed outlive a power cut, in a store whose commits do not by themselves.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// The store may put a step off until it matters.
    fn savepoint(&mut self, step: Savepoint) -> Result<()>;

    /// Runs statements that take no parameters, without caching them.
    fn script(&mut self, sql: &str) -> Result<()>;

    /// Runs a statement, and counts the rows that it changed.
    fn execute(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64>;

    /// Runs a statement once for each of `rows`. A store may send them all before it waits for any.
    fn execute_each(&mut self, sql: &str, rows: &[&[&dyn Param]]) -> Result<()> {
        rows.iter().try_for_each(|params| self.execute(sql, params).map(drop))
    }

    fn query(&mut self, sql: &str, params: &[&dyn Param], visit: Visit<'_>) -> Result<()>;

    /// Makes others see this process as alive from now on. Called in a transaction that writes.
    fn announce(&mut self, me: &Owner) -> Result<()>;

    /// Whether another process that announced itself is still there.
    fn is_alive(&mut self, owner: &Owner) -> Result<bool>;
}

/// One job's view of the state. Writers take turns across all processes, so nothing that a job has
/// read changes before it commits.
pub(crate) struct Tx<'a> {
    connection: &'a mut dyn Connection,
    me: &'a Owner,
    began: Moment,
    pub(crate) log: Log,
}

impl<'a> Tx<'a> {
    pub(crate) fn begin(connection: &'a mut dyn Connection, me: &'a Owner, access: Access) -> Result<Self> {
        let began = connection.begin(access)?;
        Ok(Self::begun(connection, me, began, Log::default()))
    }

    /// The transaction that [`Connection::begin`] has started, with the `log` that the last one left.
    pub(crate) fn begun(connection: &'a mut dyn Connection, me: &'a Owner, began: Moment, log: Log) -> Self {
        Self { connection, me, began, log }
    }

    pub(crate) fn commit(mut self) -> Result<Log> {
        journal::write_log(&mut self)?;
        self.connection.commit().map(|()| self.log)
    }

    /// Runs `work`, and undoes only that if it fails. The outer error ends the whole transaction.
    pub(crate) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Result<T>> {
        self.connection.savepoint(Savepoint::Set)?;
        let result = match work(self) {
            Err(error) if error.is_outage() => return Err(error),
            result => result,
        };
        if result.is_err() {
            self.connection.savepoint(Savepoint::Undo)?;
        }
        self.connection.savepoint(Savepoint::Release)?;
        self.log.end_job(result.is_ok())?;
        Ok(result)
    }

    /// When the transaction began, by the store's clock, in whole microseconds.
    pub(crate) fn now(&self) -> Timestamp {
        self.began.time
    }

    pub(crate) fn began(&self) -> Moment {
        self.began
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.connection.dialect()
    }

    pub(crate) fn lap_length(&self) -> usize {
        self.connection.lap_length()
    }

    /// This process.
    pub(crate) fn me(&self) -> &'a Owner {
        self.me
    }

    /// Must precede storing [`Self::me`] as the owner of anything.
    pub(crate) fn announce(&mut self) -> Result<()> {
        self.connection.announce(self.me)
    }

    pub(crate) fn is_alive(&mut self, owner: &Owner) -> Result<bool> {
        Ok(owner == self.me || self.connection.is_alive(owner)?)
    }

    pub(crate) fn script(&mut self, sql: &str) -> Result<()> {
        self.connection.script(sql)
    }

    /// Runs a statement, and counts the rows that it changed.
    pub(crate) fn execute(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        self.connection.execute(sql, params)
    }

    /// Runs a statement once for each of `rows`.
    pub(crate) fn execute_each<const N: usize>(&mut self, sql: &str, rows: &[[&dyn Param; N]]) -> Result<()> {
        self.connection.execute_each(sql, &rows.iter().map(|row| &row[..]).collect::<Vec<_>>())
    }

    /// Streams the rows of a query.
    pub(crate) fn each(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        mut visit: impl FnMut(Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.connection.query(sql, params, &mut visit)
    }

    /// Collects the rows of a query.
    pub(crate) fn all<T>(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// Reads the row of a query that finds at most one.
    pub(crate) fn one<T>(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.each(sql, params, |row| read(row).map(|row| found = Some(row)))?;
        Ok(found)
    }
}
