//! Relates what happened in this process to the store's time, by which all processes order their writes.

use std::time::{Duration, Instant};

use surecall_health_core::Timestamp;

/// The steady clock that keeps pace with a store's.
#[derive(Clone, Copy)]
pub(crate) enum Clock {
    System,
    /// For a store in memory, since a test may have paused it.
    Tokio,
}

impl Clock {
    pub(crate) fn now(self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Tokio => tokio::time::Instant::now().into_std(),
        }
    }
}

/// One moment on both clocks.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The store's time, in whole microseconds.
    pub(crate) time: Timestamp,
    /// It may be early but never late, or a deliberate repeat could seem to overlap the write before it.
    pub(crate) instant: Instant,
}

impl Moment {
    pub(crate) fn since(self, earlier: Instant) -> Duration {
        self.instant.saturating_duration_since(earlier)
    }

    /// The store's time at an `earlier` instant.
    pub(crate) fn time_of(self, earlier: Instant) -> Timestamp {
        self.time.checked_sub(self.since(earlier)).unwrap_or(self.time)
    }
}
