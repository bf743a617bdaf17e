//! The writes in flight in this process, so that a repeat can share the first one's whole reply.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use surecall_health_core::{Digest, Reply, operation::Operation};
use tokio::sync::SetOnce;

#[derive(Debug, Default)]
pub(super) struct Flights(Mutex<HashMap<Digest, Watcher>>);

/// How a flight ended.
#[derive(Clone, Debug)]
pub(super) struct Landing {
    pub(super) arguments: Digest,
    pub(super) reply: Reply,
    /// Unless the write was held before it ran.
    pub(super) operation: Option<Arc<Operation>>,
}

pub(super) enum Seat<'a> {
    First(Flight<'a>),
    Repeat(Watcher),
}

/// Dropping it frees the identity, whether or not it has landed.
pub(super) struct Flight<'a> {
    flights: &'a Flights,
    identity: Digest,
    watcher: Watcher,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Watcher(Arc<SetOnce<Option<Box<Landing>>>>);

impl Flights {
    pub(super) fn board(&self, identity: Digest) -> Seat<'_> {
        match self.0.lock().entry(identity) {
            Entry::Occupied(first) => Seat::Repeat(first.get().clone()),
            Entry::Vacant(free) => Seat::First(Flight {
                flights: self,
                identity,
                watcher: free.insert(Watcher::default()).clone(),
            }),
        }
    }

    pub(super) async fn drain(&self) {
        let open: Vec<_> = self.0.lock().values().cloned().collect();
        for watcher in open {
            watcher.landing().await;
        }
    }
}

impl Flight<'_> {
    /// Tells the repeats, if there are any.
    pub(super) fn land(self, landing: impl FnOnce() -> Landing) {
        self.end(|| Some(landing().into()));
    }

    fn end(&self, landing: impl FnOnce() -> Option<Box<Landing>>) {
        let Watcher(landed) = &self.watcher;
        if !landed.initialized() {
            self.flights.0.lock().remove(&self.identity);
            // Nobody can start to watch any more.
            _ = landed.set(if Arc::strong_count(landed) > 1 { landing() } else { None });
        }
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.end(|| None);
    }
}

impl Watcher {
    /// `None` if the flight's task died.
    pub(super) async fn landing(self) -> Option<Landing> {
        self.0.wait().await.as_deref().cloned()
    }
}
