//! Runs jobs in order on one connection, and commits those that wait together as one group.
//!
//! A sync costs little more for many jobs than for one, and jobs pile up while the last sync is under
//! way. So the busier the ledger is, the less each write pays, and a lone write waits for nothing.

mod arrivals;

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
use tokio::runtime::Handle;

use self::arrivals::Arrivals;
use crate::{
    clock::Moment,
    error::{LedgerError, Result},
    job::Job,
    journal::Log,
    sql::{Access, Connection, Tx},
    store::Store,
};

/// How soon work that is owed to the state is tried again.
const RETRY: Duration = Duration::from_millis(250);

/// Callers that have just been answered tend to come straight back. After a group of several, the next one
/// waits up to this long for nine in ten of those that are about, since a commit costs as much as many jobs.
const LINGER: Duration = Duration::from_micros(150);

/// A connection, and the jobs that must get through it before any other.
pub(crate) struct Worker {
    store: Arc<Store>,
    connection: Option<Box<dyn Connection>>,
    /// What the connection's last commit knew of the journal's log.
    log: Log,
    owed: Vec<Box<dyn Job>>,
}

impl Worker {
    pub(crate) fn new(store: &Arc<Store>, connection: Option<Box<dyn Connection>>) -> Self {
        Self { store: store.clone(), connection, log: Log::default(), owed: Vec::new() }
    }

    fn serve(mut self, jobs: &Receiver<Box<dyn Job>>, arrivals: &Arrivals, group_size: usize) {
        loop {
            let first = match jobs.recv_timeout(if self.owed.is_empty() { Duration::MAX } else { RETRY }) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let group: Vec<_> = first.into_iter().chain(jobs.try_iter()).take(group_size).collect();
            let (callers, taken) = (group.iter().filter(|job| job.is_awaited()).count(), arrivals.count());
            let mut about = callers as u64;
            let _ = self.run(group, jobs.try_iter(), || about += arrivals.count() - taken);
            if callers > 1 {
                arrivals.wait_for(taken + about - about / 10, LINGER);
            }
        }
    }

    /// Runs what is owed and then `jobs`, and tells each how it ended. If they all fail, so do those
    /// `waiting`, which have sat through the same outage and need not each wait it out again.
    fn run(
        &mut self,
        jobs: impl IntoIterator<Item = Box<dyn Job>>,
        waiting: impl IntoIterator<Item = Box<dyn Job>>,
        before_answers: impl FnOnce(),
    ) -> Result<()> {
        let mut group = mem::take(&mut self.owed);
        group.extend(jobs);
        let outcomes = match self.commit(&mut group) {
            Ok(outcomes) => outcomes,
            Err(error) => {
                group.extend(waiting);
                group.into_iter().for_each(|job| self.finish(job, Err(error.clone())));
                return Err(error);
            }
        };
        before_answers();
        let (durable, others): (Vec<_>, Vec<_>) =
            group.into_iter().zip(outcomes).partition(|(job, _)| job.access() == Access::Synced);
        others.into_iter().for_each(|(job, outcome)| self.finish(job, outcome));
        let synced = if durable.is_empty() { Ok(()) } else { self.sync() };
        durable.into_iter().for_each(|(job, outcome)| self.finish(job, synced.clone().and(outcome)));
        synced
    }

    fn finish(&mut self, job: Box<dyn Job>, outcome: Result<()>) {
        self.owed.extend(job.finish(outcome));
    }

    fn sync(&mut self) -> Result<()> {
        let mut connection = self.connection.take().ok_or(LedgerError::Stopped)?;
        connection.sync()?;
        self.connection = Some(connection);
        Ok(())
    }

    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<Vec<Result<()>>> {
        let Some(access) = group.iter().map(|job| job.access()).max() else { return Ok(Vec::new()) };
        // A failure drops the connection, which rolls back. The next group starts with a new one.
        let (mut connection, began) = self.begin(access)?;
        let mut tx = Tx::begun(&mut *connection, &self.store.me, began, mem::take(&mut self.log));
        if access != Access::Read {
            self.store.confirm(&mut tx)?;
        }
        let outcomes = group.iter_mut().map(|job| tx.nested(|tx| job.run(tx))).collect::<Result<_>>()?;
        self.log = tx.commit()?;
        self.connection = Some(connection);
        Ok(outcomes)
    }

    fn begin(&mut self, access: Access) -> Result<(Box<dyn Connection>, Moment)> {
        if let Some(mut connection) = self.connection.take() {
            match connection.begin(access) {
                // The server may have come and gone while this connection was idle.
                Err(LedgerError::Unreachable(_)) => {}
                begun => return Ok((connection, begun?)),
            }
        }
        // A server that has come back may have lost commits.
        self.log = Log::default();
        let mut connection = self.store.connect()?;
        let began = connection.begin(access)?;
        Ok((connection, began))
    }
}

/// Takes jobs for one [`Worker`].
pub(crate) enum Lane {
    /// Runs each job as it is handed in.
    Inline(Arc<Mutex<Worker>>),
    /// Runs them on a thread, which starts with the first job.
    Threaded { idle: Mutex<Option<Box<Worker>>>, group_size: usize, thread: OnceLock<Result<Thread>> },
    /// Hands them to a simulation, which runs them in groups on tokio's clock.
    #[cfg(feature = "simulation")]
    Driven(tokio::sync::mpsc::UnboundedSender<Box<dyn Job>>),
}

pub(crate) struct Thread {
    jobs: Sender<Box<dyn Job>>,
    arrivals: Arc<Arrivals>,
    handle: JoinHandle<()>,
}

impl Lane {
    pub(crate) fn inline(worker: Worker) -> Self {
        Self::Inline(Arc::new(Mutex::new(worker)))
    }

    pub(crate) fn threaded(worker: Worker, group_size: usize) -> Self {
        Self::Threaded { idle: Mutex::new(Some(worker.into())), group_size, thread: OnceLock::new() }
    }

    /// Whether any job could be waiting.
    pub(crate) fn is_started(&self) -> bool {
        matches!(self, Self::Threaded { thread, .. } if thread.get().is_some())
    }

    pub(crate) fn submit(&self, job: Box<dyn Job>) {
        match self {
            Self::Inline(worker) => run_inline(worker, vec![job]),
            #[cfg(feature = "simulation")]
            Self::Driven(jobs) => drop(jobs.send(job)),
            Self::Threaded { idle, group_size, thread } => {
                match thread.get_or_init(|| Thread::start(idle.lock().take(), *group_size)) {
                    Ok(thread) => thread.submit(job),
                    Err(error) => drop(job.finish(Err(error.clone()))),
                }
            }
        }
    }
}

/// With no thread to come back to what is owed, that falls to a task on tokio's clock.
pub(crate) fn run_inline(shared: &Arc<Mutex<Worker>>, jobs: Vec<Box<dyn Job>>) {
    let mut worker = shared.lock();
    // An earlier debt has its task already, unless this is that task.
    let is_covered = !jobs.is_empty() && !worker.owed.is_empty();
    if let Err(LedgerError::Stopped) = worker.run(jobs, None, || {}) {
        worker.owed.clear();
    }
    if !is_covered
        && !worker.owed.is_empty()
        && let Ok(runtime) = Handle::try_current()
    {
        let shared = Arc::downgrade(shared);
        runtime.spawn(async move {
            tokio::time::sleep(RETRY).await;
            shared.upgrade().inspect(|shared| run_inline(shared, Vec::new()));
        });
    }
}

impl Thread {
    fn start(worker: Option<Box<Worker>>, group_size: usize) -> Result<Self> {
        let worker = worker.ok_or(LedgerError::Stopped)?;
        let ((jobs, queue), arrivals) = (mpsc::channel(), Arc::<Arrivals>::default());
        let (thread, counted) = (thread::Builder::new().name("surecall-ledger".into()), arrivals.clone());
        Ok(Self { jobs, arrivals, handle: thread.spawn(move || worker.serve(&queue, &counted, group_size))? })
    }

    fn submit(&self, job: Box<dyn Job>) {
        let is_awaited = job.is_awaited();
        // A job that is dropped tells its caller that the worker has stopped.
        if self.jobs.send(job).is_ok() && is_awaited {
            self.arrivals.add();
        }
    }
}

/// Waits for the queue to empty, so that nothing is lost when `main` returns.
impl Drop for Lane {
    fn drop(&mut self) {
        if let Self::Threaded { thread, .. } = self
            && let Some(Ok(Thread { jobs, handle, .. })) = thread.take()
            && handle.thread().id() != thread::current().id()
        {
            drop(jobs);
            let _ = handle.join();
        }
    }
}
