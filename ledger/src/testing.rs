//! Runs one test on every store.

use tempfile::TempDir;

use crate::Ledger;

/// A new, empty state.
pub(crate) enum State {
    Memory(Ledger),
    Sqlite(TempDir),
}

impl State {
    /// One in each store.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        std::iter::once_with(|| Self::Memory(Ledger::memory())).chain(Self::shared())
    }

    /// One in each store that several processes can share.
    pub(crate) fn shared() -> impl Iterator<Item = Self> {
        std::iter::once_with(|| Self::Sqlite(TempDir::new().unwrap()))
    }

    /// A handle that counts as a process of its own, and dies when dropped. In memory there is only one.
    pub(crate) fn open(&self) -> Ledger {
        match self {
            Self::Memory(ledger) => ledger.clone(),
            Self::Sqlite(folder) => Ledger::open(folder).unwrap(),
        }
    }
}
