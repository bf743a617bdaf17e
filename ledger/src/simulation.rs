//! A state for deterministic simulations, whose processes, faults and clock are in the test's hands.
//!
//! The transactions are the real ones, run on SQLite in memory with no thread of their own.
//!
//! ```
//! use surecall_ledger::simulation::{Simulated, StoreFault};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let state = Simulated::new();
//! let ledger = state.open();
//! let mut faults = vec![StoreFault::Refused];
//! state.set_faults(move || faults.pop());
//! assert!(ledger.check().await.is_err());
//! assert!(ledger.check().await.is_ok());
//! # }
//! ```

mod link;
mod process;
#[cfg(test)]
mod tests;

use std::{
    cell::Cell,
    collections::HashMap,
    fmt, io, iter,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::SignedDuration;
use parking_lot::{Condvar, Mutex};
use surecall_health_core::{Timestamp, operation::Owner};
use surecall_oauth_refresh::MemoryStore;
use tokio::{sync::mpsc, time::Instant};

pub(crate) use self::{
    link::Link,
    process::{Process, Vault},
};
use crate::{
    Ledger,
    error::{LedgerError, Result},
    lane::{Lane, Worker, run_inline},
    schema,
    sql::Connection,
    sqlite::Sqlite,
    store::{Place, Store},
};

/// When every simulation starts: 2020-01-01. It lies in the past, as a verifier doubts a record from the future.
const EPOCH: Timestamp = Timestamp::constant(1_577_836_800, 0);

thread_local! {
    /// The emptied database of the last simulation. Making the tables would cost more than most runs.
    static SPARE: Cell<Option<Sqlite>> = const { Cell::new(None) };
}

/// What goes wrong with one commit. Either way its callers are told of an outage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFault {
    /// Nothing is committed.
    Refused,
    /// All of it is committed.
    Unconfirmed,
}

/// One state in memory, shared by pretend processes. Clones are the same state.
#[derive(Clone)]
pub struct Simulated(Arc<World>);

type Faults = Box<dyn FnMut() -> Option<StoreFault> + Send>;

struct World {
    /// Taken out for the length of a transaction.
    database: Mutex<Option<Sqlite>>,
    returned: Condvar,
    processes: Mutex<HashMap<Owner, Weak<Process>>>,
    credentials: MemoryStore,
    faults: Mutex<Faults>,
    is_reachable: AtomicBool,
    started: Instant,
    jumped: Mutex<SignedDuration>,
}

impl Simulated {
    /// An empty state, whose clock starts at 2020-01-01 and follows tokio's.
    ///
    /// # Panics
    ///
    /// If SQLite cannot make a database in memory.
    pub fn new() -> Self {
        let database = SPARE.take().map_or_else(create, Ok).expect("SQLite makes a database in memory");
        Self(Arc::new(World {
            database: Mutex::new(Some(database)),
            returned: Condvar::new(),
            processes: Mutex::default(),
            credentials: MemoryStore::default(),
            faults: Mutex::new(Box::new(|| None)),
            is_reachable: true.into(),
            started: Instant::now(),
            jumped: Mutex::default(),
        }))
    }

    /// Another process on this state. It lives until it is killed, or its last clone is dropped. Its
    /// work is done at once.
    pub fn open(&self) -> Ledger {
        Ledger::inline(Place::Simulated(Arc::new(Process::new(&self.0, Box::new(Duration::default)))))
    }

    /// The same, but its work first waits for as long as `pace` says, and what piles up meanwhile is committed
    /// together, as on a real store. It must be called in a tokio runtime.
    pub fn open_paced(&self, pace: impl Fn() -> Duration + Send + Sync + 'static) -> Ledger {
        let process = Arc::new(Process::new(&self.0, Box::new(pace)));
        let store = Arc::new(Store::new(Place::Simulated(process.clone())));
        let worker = Arc::new(Mutex::new(Worker::new(&store, None)));
        let (jobs, mut queue) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(first) = queue.recv().await {
                process.wait_for_turn().await;
                let rest = iter::from_fn(|| queue.try_recv().ok());
                run_inline(&worker, iter::once(first).chain(rest).collect());
            }
        });
        Ledger::new(store, Lane::Driven(jobs), None)
    }

    /// Ends a process at once. Its locks are released, and whatever it still asks fails with no effect.
    pub fn kill(&self, ledger: &Ledger) {
        if let Place::Simulated(process) = &ledger.store().place {
            process.kill();
        }
    }

    /// Asks `faults` once for each commit that writes, and each change to a credential.
    pub fn set_faults(&self, faults: impl FnMut() -> Option<StoreFault> + Send + 'static) {
        *self.0.faults.lock() = Box::new(faults);
    }

    /// While the state is out of reach, reads fail too.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.0.is_reachable.store(is_reachable, Relaxed);
    }

    /// Sets the state's clock forward or back. Tokio's is not touched.
    pub fn jump_clock(&self, by: SignedDuration) {
        *self.0.jumped.lock() += by;
    }

    /// The time by the state's clock.
    pub fn now(&self) -> Timestamp {
        self.0.now()
    }
}

impl Default for Simulated {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Simulated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulated").field("now", &self.now()).finish_non_exhaustive()
    }
}

fn create() -> Result<Sqlite> {
    let mut database = Sqlite::in_memory()?;
    schema::prepare(&mut database, &Owner(String::new()), schema::MIGRATIONS)?;
    Ok(database)
}

fn outage() -> LedgerError {
    LedgerError::Unreachable(Arc::new(io::Error::other("a simulated outage")))
}

impl World {
    fn now(&self) -> Timestamp {
        let now = EPOCH + self.started.elapsed() + *self.jumped.lock();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }

    /// Decides the fate of a change: an error if it is not to be made, and else what its caller is told.
    fn fate(&self) -> Result<Result<()>> {
        match self.faults.lock()() {
            None => Ok(Ok(())),
            Some(StoreFault::Refused) => Err(outage()),
            Some(StoreFault::Unconfirmed) => Ok(Err(outage())),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let Some(mut database) = self.database.get_mut().take() else { return };
        if schema::tables()
            .chain(["journal_log"])
            .all(|table| database.execute(&format!("DELETE FROM {table}"), &[]).is_ok())
        {
            let _ = SPARE.try_with(|spare| spare.set(Some(database)));
        }
    }
}
