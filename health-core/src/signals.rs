//! What passes between a caller and its attempts while a call is open.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use event_listener::Event;

use crate::{Message, mcp::method::PROGRESS};

/// Whoever wants the server's notifications and requests.
pub trait Peer: Send + Sync + 'static {
    /// Takes one message. It must not block. A request is answered with [`Call::response`](crate::Call::response).
    fn receive(&self, message: Message);
}

impl<F: Fn(Message) + Send + Sync + 'static> Peer for F {
    fn receive(&self, message: Message) {
        self(message);
    }
}

/// Cancellation on its way down, and progress on its way up. Clones share the state.
///
/// ```
/// # use surecall_health_core::{Call, Json};
/// let call = Call::tool("export", Json::EMPTY_OBJECT);
/// let handle = call.signals().clone();
/// handle.cancel();
/// assert!(call.signals().is_cancelled());
/// ```
#[derive(Clone, Default)]
pub struct Signals(Arc<State>);

#[derive(Default)]
struct State {
    peer: Option<Arc<dyn Peer>>,
    cancelled: AtomicBool,
    unsent: AtomicBool,
    progress: AtomicU64,
    changed: Event,
}

impl Signals {
    /// Signals whose messages from the server go to `peer`.
    pub fn to(peer: Arc<dyn Peer>) -> Self {
        Self(Arc::new(State { peer: Some(peer), ..State::default() }))
    }

    /// Who gets the server's messages about this call.
    pub fn peer(&self) -> Option<&Arc<dyn Peer>> {
        self.0.peer.as_ref()
    }

    /// Asks the server to stop, and ends all retries. A write that has left becomes `uncertain`.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, SeqCst);
        self.0.changed.notify(usize::MAX);
    }

    /// Whether the caller has cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(SeqCst)
    }

    /// Waits until the caller cancels.
    pub async fn cancelled(&self) {
        self.until(|| self.is_cancelled()).await;
    }

    /// A transport hands over a message that the server sent about this call. Progress and requests
    /// show that the call is alive. Returns the message if there is no peer to take it.
    pub fn hear(&self, message: Message) -> Option<Message> {
        if !matches!(&message, Message::Notification { method, .. } if method != PROGRESS) {
            self.0.progress.fetch_add(1, SeqCst);
            self.0.changed.notify(usize::MAX);
        }
        let Some(peer) = self.peer() else { return Some(message) };
        peer.receive(message);
        None
    }

    /// How many signs of life the server has given.
    pub fn progress(&self) -> u64 {
        self.0.progress.load(SeqCst)
    }

    /// Waits for a cancellation, or for [`progress`](Self::progress) to pass `seen`.
    pub async fn changed(&self, seen: u64) {
        self.until(|| self.is_cancelled() || self.progress() > seen).await;
    }

    /// A transport says whether it still holds the request back, as during a handshake. While it does,
    /// dropping the attempt must send nothing, and a timeout counts as not sent.
    pub fn set_unsent(&self, unsent: bool) {
        self.0.unsent.store(unsent, SeqCst);
    }

    /// Whether the transport vouches that the request has not left.
    pub fn is_unsent(&self) -> bool {
        self.0.unsent.load(SeqCst)
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            event_listener::listener!(self.0.changed => change);
            if !holds() {
                change.await;
            }
        }
    }
}

impl fmt::Debug for Signals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signals").field("cancelled", &self.is_cancelled()).finish_non_exhaustive()
    }
}
