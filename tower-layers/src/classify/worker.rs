//! Runs a slow check on a thread with a deep stack, and does not wait for ever.

use std::{
    sync::mpsc::{self, SendError, SyncSender},
    thread::{Builder, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

/// Only the pages that are used take memory.
pub(super) const STACK: usize = 64 << 20;
/// A check ends itself, but only between two steps.
const GRACE: Duration = Duration::from_secs(1);
/// Nothing can kill a thread, so no more are started while this many have outlived their time.
const MOST_OVERDUE: usize = 4;

/// Starting a thread costs more than most checks, so one waits this long for the next.
const IDLE_TIME: Duration = Duration::from_secs(10);

static OVERDUE: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

type Work = Box<dyn FnOnce() + Send>;

struct Worker {
    /// It holds nothing, so work is either taken or handed back.
    inbox: SyncSender<Work>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// An idle worker that has taken `work`, or else a new one.
    fn with(mut work: Work) -> Option<Self> {
        while let Some(idle) = Self::idle() {
            match idle.inbox.send(work) {
                Ok(()) => return Some(idle),
                Err(SendError(refused)) => work = refused,
            }
        }
        let (inbox, more) = mpsc::sync_channel::<Work>(0);
        let thread = Builder::new().name("surecall-schema".into()).stack_size(STACK).spawn(move || {
            work();
            while let Ok(work) = more.recv_timeout(IDLE_TIME) {
                work();
            }
        });
        Some(Self { inbox, thread: thread.ok()? })
    }

    fn idle() -> Option<Self> {
        IDLE.lock().pop()
    }
}

/// The outcome of `work`, which should end by itself within `time`.
pub(super) fn run<T: Send + 'static>(time: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let mut overdue = OVERDUE.lock();
    overdue.retain(|thread| !thread.is_finished());
    if overdue.len() >= MOST_OVERDUE {
        return None;
    }
    drop(overdue);
    let (done, outcome) = mpsc::channel();
    let worker = Worker::with(Box::new(move || _ = done.send(work())))?;
    let outcome = outcome.recv_timeout(time + GRACE).ok();
    if outcome.is_some() {
        IDLE.lock().push(worker);
    } else {
        OVERDUE.lock().push(worker.thread);
    }
    outcome
}
