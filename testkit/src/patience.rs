//! Waits that end in a failed test instead of a hung one.

use std::{sync::mpsc, time::Duration};

use tokio::sync::{oneshot, watch};

const PATIENCE: Duration = Duration::from_secs(30);

/// Awaits `future`, and panics if that takes longer than any test should.
pub(crate) async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    // A thread keeps the time, because a paused clock would skip straight to a tokio deadline.
    let (_waiting, finished) = mpsc::channel::<()>();
    let (alarm, rang) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = finished.recv_timeout(PATIENCE);
        drop(alarm);
    });
    tokio::select! {
        biased;
        value = future => value,
        _ = rang => panic!("waited {PATIENCE:?} for {what}"),
    }
}

/// State whose changes can be waited for.
#[derive(Default)]
pub(crate) struct Watched<T> {
    value: parking_lot::Mutex<T>,
    changed: watch::Sender<()>,
}

impl<T> Watched<T> {
    pub(crate) fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.lock());
        self.changed.send_replace(());
        result
    }

    /// Asks `find` now and after each change, with the lock free.
    pub(crate) async fn until<R>(&self, mut find: impl FnMut() -> Option<R>) -> R {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(found) = find() {
                return found;
            }
            changes.changed().await.expect("self holds the sender");
        }
    }
}
