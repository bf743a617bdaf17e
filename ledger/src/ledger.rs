//! The handle on a state.

use std::{fmt, path::Path, sync::Arc};

use surecall_health_core::DigestKey;

use crate::{
    error::{LedgerError, Result},
    events,
    job::{self, Job},
    lane::{Lane, Worker},
    retention::{Pruner, Retention},
    sql::{Access, Connection, Tx},
    store::{Place, Store},
};

/// The most jobs in one commit, which bounds how long other processes wait for their turn.
const GROUP_SIZE: usize = 512;

/// A handle on the state. Clones share one queue, and count as one process.
///
/// Its methods queue their work when first polled, in that order, and the work is done even if the
/// future is then dropped. Dropping the last clone waits for the queue to empty.
#[derive(Clone)]
pub struct Ledger(Arc<Inner>);

struct Inner {
    journal: Lane,
    /// Long queries have a connection of their own, so that no write waits for a report.
    queries: Option<Lane>,
    store: Arc<Store>,
    pruner: Arc<Pruner>,
    events: events::Buffer,
}

impl Ledger {
    /// A state that ends with the process, so **a crash forgets which writes were sent**.
    ///
    /// It keeps 100,000 events at most. It starts no thread, and its clock
    /// follows tokio's when a test advances that.
    pub fn memory() -> Self {
        let ledger = Self::inline(Place::Memory(Default::default()));
        ledger.retain(Retention { max_events: 100_000, ..Retention::default() });
        ledger
    }

    /// Opens the SQLite state in `folder`, and creates it for its owner alone if it is not there.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let store = Store::new(Place::folder(folder.as_ref()));
        let connection = store.connect()?;
        Ok(Self::threaded(store, Some(connection)))
    }

    /// The state in a folder or at a `postgres://` URL, to be opened on first use.
    ///
    /// While it cannot be opened each use fails with the cause, and the next one tries again.
    ///
    /// ```
    /// # #[tokio::main] async fn main() {
    /// let ledger = surecall_ledger::Ledger::lazy("mysql://db.example/state");
    /// let error = ledger.check().await.unwrap_err();
    /// assert_eq!(error.to_string(), "`state` must be a folder or a postgres:// URL");
    /// # }
    /// ```
    pub fn lazy(location: &str) -> Self {
        Self::threaded(Store::new(Place::parse(location)), None)
    }

    /// Like [`lazy`](Self::lazy) for a `postgres://` URL, with a key that is not from the environment.
    /// Without a key, the state keeps no credentials.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str, key: Option<crate::StateKey>) -> Self {
        Self::threaded(Store::new(Place::postgres(url, key)), None)
    }

    pub(crate) fn inline(place: Place) -> Self {
        let store = Arc::new(Store::new(place));
        let journal = Lane::inline(Worker::new(&store, None));
        Self::new(store, journal, None)
    }

    fn threaded(store: Store, connection: Option<Box<dyn Connection>>) -> Self {
        let store = Arc::new(store);
        let journal = Lane::threaded(Worker::new(&store, connection), GROUP_SIZE);
        let queries = Some(Lane::threaded(Worker::new(&store, None), 1));
        Self::new(store, journal, queries)
    }

    pub(crate) fn new(store: Arc<Store>, journal: Lane, queries: Option<Lane>) -> Self {
        Self(Arc::new(Inner {
            journal,
            queries,
            store,
            pruner: Arc::default(),
            events: events::Buffer::default(),
        }))
    }

    /// From now on, deletes what has aged out, in small batches between other writes.
    ///
    /// Until this is called a durable ledger deletes nothing, so a tool that only looks at a state cannot
    /// shorten the retention that its agents have chosen.
    pub fn retain(&self, retention: Retention) {
        self.0.pruner.start(retention);
    }

    /// The same with the retention that was last chosen for this state, by any process, or else the default.
    pub fn retain_by_default(&self) {
        self.0.pruner.start_unless_set();
    }

    /// The key for digests of arguments: random, and the same for all who share this state.
    pub async fn digest_key(&self) -> Result<DigestKey> {
        if self.0.store.digest_key().is_none() {
            self.transact(Access::Read, |_| Ok(())).await?;
        }
        self.0.store.digest_key().ok_or(LedgerError::Stopped)
    }

    /// Succeeds if a write could be recorded now.
    pub async fn check(&self) -> Result<()> {
        let touch = "UPDATE surecall_state SET format = format";
        self.transact(Access::Write, |tx| tx.execute(touch, &[]).map(drop)).await
    }

    /// Waits until all that has been queued is committed, or has failed. Call it before the process exits.
    pub async fn flush(&self) {
        self.write_events();
        if self.0.journal.is_started() {
            // Each job has told its own caller of any failure.
            let _ = self.transact(Access::Read, |_| Ok(())).await;
        }
    }

    /// Queues `work` now, behind all that is queued. The future yields once it is committed, and need
    /// not be awaited. If `work` fails, its changes are undone. It holds up the journal, so keep it short.
    pub(crate) fn transact<T, W>(
        &self,
        access: Access,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (job, result) = job::request(access, work, |_| None);
        self.submit(job);
        result
    }

    /// Runs a read-only query of any length, on a snapshot of what has been committed.
    pub(crate) async fn query<T, W>(&self, work: W) -> Result<T>
    where
        T: Send + 'static,
        W: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (job, result) = job::request(Access::Read, work, |_| None);
        self.0.queries.as_ref().unwrap_or(&self.0.journal).submit(job);
        result.await
    }

    pub(crate) fn submit(&self, job: Box<dyn Job>) {
        let writes = job.access() != Access::Read;
        self.0.journal.submit(job);
        // The state grows only by writes, so they can drive the pruning, with no timer or task.
        if writes && let Some(pruning) = self.0.pruner.due() {
            self.0.journal.submit(pruning);
        }
    }

    pub(crate) fn event_buffer(&self) -> &events::Buffer {
        &self.0.events
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("owner", &self.store().me.0).finish_non_exhaustive()
    }
}
