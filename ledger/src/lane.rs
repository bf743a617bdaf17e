//! Runs jobs in order on one connection, and commits those that wait together as one group.
//!
//! A sync costs the same for one job as for hundreds, and jobs pile up while the last sync is under
//! way. So the busier the ledger is, the less each write pays, and a lone write waits for nothing.

use std::{
    mem,
    sync::{
        Arc, OnceLock,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use surecall_health_core::Timestamp;

use crate::{
    error::{LedgerError, Result},
    job::Job,
    sql::{Access, Connection, Tx},
    store::Store,
};

/// How soon work that is owed to the state is tried again.
const RETRY: Duration = Duration::from_millis(250);

/// A connection, and the jobs that must get through it before any other.
pub(crate) struct Worker {
    store: Arc<Store>,
    connection: Option<Box<dyn Connection>>,
    owed: Vec<Box<dyn Job>>,
}

impl Worker {
    pub(crate) fn new(store: &Arc<Store>, connection: Option<Box<dyn Connection>>) -> Self {
        Self { store: store.clone(), connection, owed: Vec::new() }
    }

    fn serve(mut self, jobs: &Receiver<Box<dyn Job>>, group_size: usize) {
        loop {
            let first = match jobs.recv_timeout(if self.owed.is_empty() { Duration::MAX } else { RETRY }) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if let Err(error) = self.run(first.into_iter().chain(jobs.try_iter()).take(group_size)) {
                // These have waited through the same outage, and need not each wait it out again.
                let waiting: Vec<_> = jobs.try_iter().collect();
                self.owed.extend(waiting.into_iter().filter_map(|job| job.finish(Err(error.clone()))));
            }
        }
    }

    /// Runs what is owed and then `jobs`, and tells each how it ended.
    fn run(&mut self, jobs: impl IntoIterator<Item = Box<dyn Job>>) -> Result<()> {
        let mut group = mem::take(&mut self.owed);
        group.extend(jobs);
        let (outcomes, result) = match self.commit(&mut group) {
            Ok(outcomes) => (outcomes, Ok(())),
            Err(error) => (vec![Err(error.clone()); group.len()], Err(error)),
        };
        self.owed.extend(group.into_iter().zip(outcomes).filter_map(|(job, outcome)| job.finish(outcome)));
        result
    }

    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<Vec<Result<()>>> {
        let Some(access) = group.iter().map(|job| job.access()).max() else { return Ok(Vec::new()) };
        // A failure drops the connection, which rolls back. The next group starts with a new one.
        let (mut connection, now) = self.begin(access)?;
        let mut tx = Tx::begun(&mut *connection, &self.store.me, now);
        if access != Access::Read {
            self.store.confirm(&mut tx)?;
        }
        let outcomes = group.iter_mut().map(|job| tx.nested(|tx| job.run(tx))).collect::<Result<_>>()?;
        tx.commit()?;
        self.connection = Some(connection);
        Ok(outcomes)
    }

    fn begin(&mut self, access: Access) -> Result<(Box<dyn Connection>, Timestamp)> {
        if let Some(mut connection) = self.connection.take() {
            match connection.begin(access) {
                // The server may have come and gone while this connection was idle.
                Err(LedgerError::Unreachable(_)) => {}
                begun => return Ok((connection, begun?)),
            }
        }
        let mut connection = self.store.connect()?;
        let now = connection.begin(access)?;
        Ok((connection, now))
    }
}

/// Takes jobs for one [`Worker`].
pub(crate) enum Lane {
    /// Runs each job as it is handed in.
    Inline(Mutex<Worker>),
    /// Runs them on a thread, which starts with the first job.
    Threaded { idle: Mutex<Option<Worker>>, group_size: usize, thread: OnceLock<Result<Thread>> },
}

pub(crate) struct Thread {
    jobs: Sender<Box<dyn Job>>,
    handle: JoinHandle<()>,
}

impl Lane {
    pub(crate) fn inline(worker: Worker) -> Self {
        Self::Inline(Mutex::new(worker))
    }

    pub(crate) fn threaded(worker: Worker, group_size: usize) -> Self {
        Self::Threaded { idle: Mutex::new(Some(worker)), group_size, thread: OnceLock::new() }
    }

    /// Whether any job could be waiting.
    pub(crate) fn is_started(&self) -> bool {
        matches!(self, Self::Threaded { thread, .. } if thread.get().is_some())
    }

    pub(crate) fn submit(&self, job: Box<dyn Job>) {
        match self {
            Self::Inline(worker) => drop(worker.lock().run([job])),
            Self::Threaded { idle, group_size, thread } => {
                match thread.get_or_init(|| Thread::start(idle.lock().take(), *group_size)) {
                    // A job that is dropped tells its caller that the worker has stopped.
                    Ok(thread) => drop(thread.jobs.send(job)),
                    Err(error) => drop(job.finish(Err(error.clone()))),
                }
            }
        }
    }
}

impl Thread {
    fn start(worker: Option<Worker>, group_size: usize) -> Result<Self> {
        let worker = worker.ok_or(LedgerError::Stopped)?;
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("surecall-ledger".into());
        Ok(Self { jobs, handle: thread.spawn(move || worker.serve(&queue, group_size))? })
    }
}

/// Waits for the queue to empty, so that nothing is lost when `main` returns.
impl Drop for Lane {
    fn drop(&mut self) {
        if let Self::Threaded { thread, .. } = self
            && let Some(Ok(Thread { jobs, handle })) = thread.take()
            && handle.thread().id() != thread::current().id()
        {
            drop(jobs);
            let _ = handle.join();
        }
    }
}
