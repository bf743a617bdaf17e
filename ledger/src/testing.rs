//! Runs one test on every store. Postgres is among them when `SURECALL_TEST_POSTGRES` holds its URL.

use tempfile::TempDir;

use crate::Ledger;

/// A new, empty state.
pub(crate) enum State {
    Memory(Ledger),
    Sqlite(TempDir),
    #[cfg(feature = "postgres")]
    Postgres(String),
}

impl State {
    /// One in each store.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        std::iter::once_with(|| Self::Memory(Ledger::memory())).chain(Self::shared())
    }

    /// One in each store that several processes can share.
    pub(crate) fn shared() -> impl Iterator<Item = Self> {
        let states = std::iter::once_with(|| Self::Sqlite(TempDir::new().unwrap()));
        #[cfg(feature = "postgres")]
        let states = states.chain(postgres_url().map(Self::Postgres));
        states
    }

    /// A handle that counts as a process of its own, and dies when dropped. In memory there is only one.
    pub(crate) fn open(&self) -> Ledger {
        match self {
            Self::Memory(ledger) => ledger.clone(),
            Self::Sqlite(folder) => Ledger::open(folder).unwrap(),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ledger::postgres(url, Some(KEY.parse().unwrap())),
        }
    }
}

#[cfg(feature = "postgres")]
pub(crate) const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

/// The URL of a new, empty state on the test server, if there is one.
#[cfg(feature = "postgres")]
pub(crate) fn postgres_url() -> Option<String> {
    let server = std::env::var("SURECALL_TEST_POSTGRES").ok()?;
    let separator = if server.contains('?') { '&' } else { '?' };
    Some(format!("{server}{separator}schema=test_{}", crate::new_id()))
}
