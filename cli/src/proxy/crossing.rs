//! Cancellations that cross the answer on its way. The client ignores that answer, so it has not heard.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use surecall::{Json, health::Receipt};
use tokio::time::Instant;

/// A later cancellation is a client tidying up after an answer that it has read.
const WINDOW: Duration = Duration::from_secs(5);
const MOST: usize = 256;

/// The receipts of the writes that were answered last, each with its request's id.
#[derive(Default)]
pub(super) struct Crossing(Mutex<VecDeque<(Json, Receipt, Instant)>>);

impl Crossing {
    pub(super) fn answered(&self, id: &Json, receipt: &Receipt) {
        // A copy, because the id is a slice that would keep the whole request in memory.
        let Ok(id) = id.raw().parse() else { return };
        let mut recent = self.0.lock();
        while recent.len() >= MOST || recent.front().is_some_and(|(.., at)| at.elapsed() > WINDOW) {
            recent.pop_front();
        }
        recent.push_back((id, receipt.clone(), Instant::now()));
    }

    pub(super) fn cancelled(&self, id: &Json) {
        let recent = self.0.lock();
        let answered =
            recent.iter().rfind(|(answered, _, at)| answered.same_value(id) && at.elapsed() <= WINDOW);
        if let Some((_, receipt, _)) = answered {
            receipt.clone().retract();
        }
    }
}
