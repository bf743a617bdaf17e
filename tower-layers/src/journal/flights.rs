//! The writes in flight in this process, so that a repeat can share the first one's whole reply.

use std::collections::{HashMap, hash_map::Entry};

use parking_lot::Mutex;
use surecall_health_core::{Digest, Reply, operation::Operation};
use tokio::sync::watch;

#[derive(Debug, Default)]
pub(super) struct Flights(Mutex<HashMap<Digest, watch::Receiver<Option<Landing>>>>);

/// How a flight ended.
#[derive(Clone, Debug)]
pub(super) struct Landing {
    pub(super) arguments: Digest,
    pub(super) reply: Reply,
    /// Unless the write was held before it ran.
    pub(super) operation: Option<std::sync::Arc<Operation>>,
}

pub(super) enum Seat<'a> {
    First(Flight<'a>),
    Repeat(Watcher),
}

/// Dropping it frees the identity, whether or not it has landed.
pub(super) struct Flight<'a> {
    flights: &'a Flights,
    identity: Digest,
    landed: watch::Sender<Option<Landing>>,
}

pub(super) struct Watcher(watch::Receiver<Option<Landing>>);

impl Flights {
    pub(super) fn board(&self, identity: Digest) -> Seat<'_> {
        match self.0.lock().entry(identity) {
            Entry::Occupied(first) => Seat::Repeat(Watcher(first.get().clone())),
            Entry::Vacant(free) => {
                let (landed, watcher) = watch::channel(None);
                free.insert(watcher);
                Seat::First(Flight { flights: self, identity, landed })
            }
        }
    }

    pub(super) async fn drain(&self) {
        let open: Vec<_> = self.0.lock().values().cloned().map(Watcher).collect();
        for watcher in open {
            watcher.landing().await;
        }
    }
}

impl Flight<'_> {
    /// Tells the repeats, if there are any.
    pub(super) fn land(self, landing: impl FnOnce() -> Landing) {
        let landed = self.landed.clone();
        drop(self);
        if !landed.is_closed() {
            landed.send_replace(Some(landing()));
        }
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.flights.0.lock().remove(&self.identity);
    }
}

impl Watcher {
    /// `None` if the flight's task died.
    pub(super) async fn landing(mut self) -> Option<Landing> {
        self.0.wait_for(Option::is_some).await.ok()?.clone()
    }
}
