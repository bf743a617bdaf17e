//! A pretend process's connection to the shared database.

use std::sync::{Arc, Weak};

use surecall_health_core::operation::Owner;

use super::Process;
use crate::{
    clock::{Clock, Moment},
    error::{LedgerError, Result},
    sql::{Access, Connection, Dialect, Param, Savepoint, Visit},
    sqlite::Sqlite,
};

pub(crate) struct Link {
    process: Arc<Process>,
    transaction: Option<(Sqlite, Access)>,
}

impl Link {
    pub(crate) fn new(process: &Arc<Process>) -> Self {
        Self { process: process.clone(), transaction: None }
    }

    fn database(&mut self) -> Result<&mut Sqlite> {
        self.transaction.as_mut().map(|(database, _)| database).ok_or(LedgerError::Stopped)
    }

    /// Ends the transaction with `sql`, and lets the next one begin.
    fn end(&mut self, sql: &str) -> Result<()> {
        let Some((mut database, _)) = self.transaction.take() else { return Ok(()) };
        let result = database.execute(sql, &[]);
        *self.process.world.database.lock() = Some(database);
        self.process.world.returned.notify_one();
        result.map(drop)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // It fails only if SQLite has rolled back by itself.
        let _ = self.end("ROLLBACK");
    }
}

impl Connection for Link {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    /// So that a short run meets many folds.
    fn lap_length(&self) -> usize {
        5
    }

    fn begin(&mut self, access: Access) -> Result<Moment> {
        self.process.must_live()?;
        let world = self.process.world.clone();
        let mut slot = world.database.lock();
        world.returned.wait_while(&mut slot, |database| database.is_none());
        self.transaction = slot.take().map(|database| (database, access));
        self.execute("BEGIN", &[])?;
        Ok(Moment { time: world.now(), instant: Clock::Tokio.now() })
    }

    fn commit(&mut self) -> Result<()> {
        let told = match self.transaction {
            Some((_, Access::Read)) => Ok(()),
            _ => self.process.world.fate()?,
        };
        self.end("COMMIT").and(told)
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        self.database()?.savepoint(step)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.database()?.script(sql)
    }

    fn execute(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        self.database()?.execute(sql, params)
    }

    fn query(&mut self, sql: &str, params: &[&dyn Param], visit: Visit<'_>) -> Result<()> {
        self.database()?.query(sql, params, visit)
    }

    fn announce(&mut self, me: &Owner) -> Result<()> {
        self.process.world.processes.lock().insert(me.clone(), Arc::downgrade(&self.process));
        Ok(())
    }

    fn is_alive(&mut self, owner: &Owner) -> Result<bool> {
        let process = self.process.world.processes.lock().get(owner).and_then(Weak::upgrade);
        Ok(process.is_some_and(|process| process.must_live().is_ok()))
    }
}
