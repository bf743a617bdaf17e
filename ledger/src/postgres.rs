//! The Postgres store, which several machines share.
//!
//! Writers take turns under one advisory lock, as they do under SQLite's, so the same transactions are
//! serializable on both with no retries. Every commit is synced: were a confirmed verdict lost in a
//! crash of the server, its operation would stay in flight for as long as its process lives.

mod key;
mod lease;
mod session;
mod settings;
#[cfg(test)]
mod tests;
mod values;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use surecall_health_core::{Timestamp, operation::Owner};

pub use self::key::StateKey;
use self::{lease::Lease, session::Session, settings::Settings};
use crate::{
    clock::Moment,
    error::{LedgerError, Result},
    sql::{Access, Connection, Dialect, Param, Savepoint, Visit},
};

/// How long the server gets to answer in a transaction that writes, and to begin any.
const PROMPT: Duration = Duration::from_secs(5);

/// How long it gets for a report or a migration.
const LEISURELY: Duration = Duration::from_secs(300);

/// The database's clock, in microseconds. Unlike `now()`, it runs on during a transaction.
const CLOCK: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)";

/// The same, when the request that is running reached the server.
const ARRIVAL: &str = "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000000 AS BIGINT)";

/// What the connections of one process share.
pub(crate) struct Database {
    settings: Arc<Settings>,
    key: Option<StateKey>,
    lease: OnceLock<Lease>,
}

impl Database {
    pub(crate) fn new(url: &str, key: Option<StateKey>) -> Result<Self> {
        Ok(Self { settings: Arc::new(url.parse()?), key, lease: OnceLock::new() })
    }

    pub(crate) fn key(&self) -> Result<&StateKey> {
        self.key.as_ref().ok_or(LedgerError::Setting(
            "credentials in Postgres are encrypted; set SURECALL_STATE_KEY to 64 hex digits, the same on \
             every machine (`openssl rand -hex 32` makes them)",
        ))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

pub(crate) struct Postgres {
    session: Session,
    database: Arc<Database>,
    patience: Duration,
}

impl Postgres {
    pub(crate) fn connect(database: &Arc<Database>) -> Result<Self> {
        let settings = &database.settings;
        let mut session = Session::open(settings)?;
        // Creating a schema takes a privilege even if it exists, and two at once collide.
        if session.script("SELECT current_schema()", PROMPT)?.is_none() {
            let create =
                format!("{}; CREATE SCHEMA IF NOT EXISTS \"{}\"", take_turn(settings), settings.schema);
            session.script(&create, PROMPT)?;
        }
        Ok(Self { session, database: database.clone(), patience: PROMPT })
    }
}

/// Waits until this transaction is the state's only writer.
fn take_turn(settings: &Settings) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('surecall'), hashtext('{}'))", settings.schema)
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self, access: Access) -> Result<Moment> {
        let begin;
        (begin, self.patience) = match access {
            Access::Read => ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(), LEISURELY),
            // A snapshot would be taken before the lock is, and miss the last writer's work.
            Access::Write | Access::Synced => (
                format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", take_turn(&self.database.settings)),
                PROMPT,
            ),
        };
        let sent = Instant::now();
        let times = self.session.script(&format!("{begin}; SELECT {ARRIVAL} || ' ' || {CLOCK}"), PROMPT)?;
        // Only the wait on the server is added, so that a slow reply cannot make the instant late.
        let moment = times.and_then(|times| {
            let (arrival, now) = times.split_once(' ')?;
            let (arrival, now): (i64, i64) = (arrival.parse().ok()?, now.parse().ok()?);
            let waited = Duration::from_micros(now.checked_sub(arrival)?.try_into().unwrap_or(0));
            Some(Moment { time: Timestamp::from_microsecond(now).ok()?, instant: sent.checked_add(waited)? })
        });
        moment.ok_or_else(|| LedgerError::bad_record("the database gave no time"))
    }

    fn commit(&mut self) -> Result<()> {
        self.session.script("COMMIT", PROMPT).map(drop)
    }

    fn savepoint(&mut self, step: Savepoint) -> Result<()> {
        self.session.defer(step.sql());
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.session.script(sql, LEISURELY).map(drop)
    }

    fn execute(&mut self, sql: &str, params: &[&dyn Param]) -> Result<u64> {
        self.session.run(sql, params, &mut |_| Ok(()), self.patience)
    }

    fn execute_each(&mut self, sql: &str, rows: &[&[&dyn Param]]) -> Result<()> {
        self.session.run_each(sql, rows, self.patience)
    }

    fn query(&mut self, sql: &str, params: &[&dyn Param], visit: Visit<'_>) -> Result<()> {
        self.session.run(sql, params, visit, self.patience).map(drop)
    }

    fn announce(&mut self, me: &Owner) -> Result<()> {
        let lease = self.database.lease.get_or_init(|| Lease::new(me, &self.database.settings));
        lease.hold(&mut self.session)
    }

    fn is_alive(&mut self, owner: &Owner) -> Result<bool> {
        lease::is_current(&mut self.session, owner)
    }
}
