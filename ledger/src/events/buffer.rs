//! The events that this process has yet to write.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};
use surecall_health_core::{event::Event, incident::Board};
use tokio::sync::Notify;

use super::{Batch, rollups};
use crate::{
    Ledger,
    error::Result,
    job::Job,
    sql::{Access, Tx},
};

/// The most events in one row.
const BATCH: usize = 4096;
/// Past this many unwritten events, new ones are dropped: 8 MiB of reads, or 5 s at 50,000 a second.
pub(super) const CAPACITY: usize = 64 * BATCH;

#[derive(Debug, Default)]
pub(crate) struct Buffer(pub(super) Arc<Shared>);

#[derive(Debug, Default)]
pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    /// Wakes the recorder's thread.
    pub(super) changed: Condvar,
    /// Wakes the notifier, as a write may have left it news.
    pub(super) written: Notify,
    /// Held from taking batches to queueing them, so that they are written in order.
    turn: Mutex<()>,
}

#[derive(Debug, Default)]
pub(super) struct State {
    batches: VecDeque<Batch>,
    /// The events in `batches`, and those on their way to the store.
    unwritten: usize,
    /// The dropped events that the store has not been told of.
    dropped: u64,
    pub(super) dropped_ever: u64,
    /// Whether the last write met an outage.
    pub(super) failing: bool,
    pub(super) patience: Option<Duration>,
}

impl State {
    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.dropped == 0
    }

    pub(super) fn has_full_batch(&self) -> bool {
        self.batches.len() > 1
    }

    fn lose(&mut self, events: usize) {
        self.dropped += events as u64;
        self.dropped_ever += events as u64;
    }
}

impl Shared {
    pub(super) fn push(&self, event: &Event) {
        let mut state = self.state.lock();
        if state.unwritten >= CAPACITY {
            return state.lose(1);
        }
        state.unwritten += 1;
        match state.batches.back_mut().filter(|batch| batch.len() < BATCH) {
            Some(batch) => batch.push(event),
            None => {
                state.batches.push_back_mut(Batch::default()).push(event);
                self.changed.notify_all();
            }
        }
    }
}

impl Ledger {
    /// Queues the buffered events for writing.
    pub(crate) fn write_events(&self) {
        let buffer = self.event_buffer().0.clone();
        let _turn = self.event_buffer().0.turn.lock();
        let mut state = buffer.state.lock();
        if !state.is_empty() {
            let (batches, dropped) = (mem::take(&mut state.batches), mem::take(&mut state.dropped));
            let patience = state.patience.unwrap_or(Board::PATIENCE);
            drop(state);
            self.submit(Box::new(Write { buffer, batches, dropped, patience }));
        }
    }

    /// How many events this process has dropped because the store could not keep up.
    pub fn events_dropped_here(&self) -> u64 {
        self.event_buffer().0.state.lock().dropped_ever
    }
}

struct Write {
    buffer: Arc<Shared>,
    batches: VecDeque<Batch>,
    dropped: u64,
    patience: Duration,
}

impl Job for Write {
    fn access(&self) -> Access {
        Access::Write
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.batches.iter().try_for_each(|batch| super::write(tx, batch, self.patience))?;
        rollups::add_dropped(tx, self.dropped)
    }

    /// After an outage the events go back into the buffer, whose limit then bounds what it can cost.
    fn finish(self: Box<Self>, outcome: Result<()>) -> Option<Box<dyn Job>> {
        let Self { buffer, mut batches, dropped, .. } = *self;
        let events = batches.iter().map(Batch::len).sum::<usize>();
        let mut state = buffer.state.lock();
        let was_failing = mem::replace(&mut state.failing, outcome.is_err());
        match &outcome {
            Ok(()) => state.unwritten -= events,
            Err(error) if error.is_outage() => {
                batches.append(&mut state.batches);
                state.batches = batches;
                state.dropped += dropped;
            }
            Err(_) => {
                state.unwritten -= events;
                state.dropped += dropped;
                state.lose(events);
            }
        }
        drop(state);
        match outcome {
            Ok(()) if dropped > 0 => {
                tracing::warn!(dropped, "the state could not keep up with health events")
            }
            Err(error) if !was_failing => tracing::warn!(%error, "health events cannot be stored"),
            _ => {}
        }
        buffer.changed.notify_all();
        buffer.written.notify_waiters();
        None
    }
}
