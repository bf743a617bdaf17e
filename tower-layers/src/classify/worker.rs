//! Runs a slow check on a thread with a deep stack, and does not wait for ever.

use std::{
    sync::mpsc,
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

static OVERDUE: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// The outcome of `work`, which should end by itself within `time`.
pub(super) fn run<T: Send + 'static>(time: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let mut overdue = OVERDUE.lock();
    overdue.retain(|thread| !thread.is_finished());
    if overdue.len() >= MOST_OVERDUE {
        return None;
    }
    drop(overdue);
    let (done, outcome) = mpsc::channel();
    let thread = Builder::new().name("surecall-schema".into()).stack_size(STACK);
    let thread = thread.spawn(move || _ = done.send(work())).ok()?;
    outcome.recv_timeout(time + GRACE).map_err(|_| OVERDUE.lock().push(thread)).ok()
}
