//! Lets a worker sleep until enough callers have come to make a commit worthwhile.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Counts the jobs that a caller waits for.
#[derive(Default)]
pub(super) struct Arrivals {
    state: Mutex<State>,
    enough: Condvar,
}

#[derive(Default)]
struct State {
    count: u64,
    wanted: u64,
}

impl Arrivals {
    pub(super) fn add(&self) {
        let mut state = self.state.lock();
        state.count += 1;
        if state.count == state.wanted {
            self.enough.notify_one();
        }
    }

    /// How many there have ever been.
    pub(super) fn count(&self) -> u64 {
        self.state.lock().count
    }

    /// Returns once the count is `wanted`, or after `patience`.
    pub(super) fn wait_for(&self, wanted: u64, patience: Duration) {
        let mut state = self.state.lock();
        state.wanted = wanted;
        self.enough.wait_while_for(&mut state, |state| state.count < wanted, patience);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_wait_ends_with_enough_arrivals_or_else_with_its_patience() {
        let arrivals = Arrivals::default();
        thread::scope(|scope| {
            scope.spawn(|| (0..3).for_each(|_| arrivals.add()));
            arrivals.wait_for(3, Duration::from_secs(3600));
            assert_eq!(arrivals.count(), 3);
        });
        arrivals.wait_for(4, Duration::from_millis(1));
        assert_eq!(arrivals.count(), 3);
    }
}
