//! The sink that feeds a ledger, and the thread that decides when to write.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use surecall_health_core::event::{Event, Sink};

use crate::Ledger;

/// How long an event waits for others to share its transaction.
const LINGER: Duration = Duration::from_millis(100);
/// How long a store that has failed is left alone.
const RESPITE: Duration = Duration::from_secs(1);

/// A [`Sink`] that stores events in a ledger. It never makes a call wait: when the store falls too far
/// behind, events are dropped and [counted](Ledger::events_dropped).
///
/// Events are stored within about 100 ms, by [`Ledger::flush`], and when the recorder is dropped.
#[derive(Debug)]
pub struct Recorder {
    ledger: Ledger,
    stopping: Arc<AtomicBool>,
    /// Started by the first event.
    thread: OnceLock<Option<JoinHandle<()>>>,
}

impl Ledger {
    /// A sink that stores events here.
    pub fn recorder(&self) -> Recorder {
        Recorder { ledger: self.clone(), stopping: Arc::default(), thread: OnceLock::new() }
    }
}

impl Recorder {
    /// Sets how long the calls of this ledger may wait for a person before their incident is stuck.
    #[must_use]
    pub fn stuck_after(self, patience: Duration) -> Self {
        self.ledger.event_buffer().0.state.lock().patience = Some(patience);
        self
    }

    fn start(&self) -> Option<JoinHandle<()>> {
        // A thread on the real clock would make a simulation unrepeatable.
        #[cfg(feature = "simulation")]
        if matches!(self.ledger.store().place, crate::store::Place::Simulated(_)) {
            return None;
        }
        let (ledger, stopping) = (self.ledger.clone(), self.stopping.clone());
        let thread = thread::Builder::new().name("surecall-events".into());
        let started = thread.spawn(move || keep_writing(&ledger, &stopping));
        started.inspect_err(|error| tracing::warn!(%error, "health events are stored only on a flush")).ok()
    }
}

impl Sink for Recorder {
    fn record(&self, event: &Event) {
        self.thread.get_or_init(|| self.start());
        self.ledger.event_buffer().0.push(event);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let buffer = &self.ledger.event_buffer().0;
        {
            // Under the lock, or the thread could miss this between its check and its wait.
            let _state = buffer.state.lock();
            self.stopping.store(true, Relaxed);
        }
        buffer.changed.notify_all();
        if let Some(thread) = self.thread.take().flatten() {
            let _ = thread.join();
        }
        self.ledger.write_events();
    }
}

fn keep_writing(ledger: &Ledger, stopping: &AtomicBool) {
    let buffer = &ledger.event_buffer().0;
    let goes_on = || !stopping.load(Relaxed);
    while goes_on() {
        let mut state = buffer.state.lock();
        buffer.changed.wait_while(&mut state, |state| goes_on() && state.is_empty());
        buffer.changed.wait_while_for(&mut state, |state| goes_on() && state.failing, RESPITE);
        buffer.changed.wait_while_for(&mut state, |state| goes_on() && !state.has_full_batch(), LINGER);
        drop(state);
        ledger.write_events();
    }
}
