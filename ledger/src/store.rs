//! Where a state lives, and how this process gets a connection to it.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use surecall_health_core::{DigestKey, operation::Owner};
use surecall_oauth_refresh::MemoryStore;

#[cfg(feature = "postgres")]
use crate::postgres::{Database, Postgres, StateKey};
use crate::{
    clock::Clock,
    error::{LedgerError, Result},
    new_id, schema,
    sql::{Connection, Tx},
    sqlite::{Folder, Sqlite},
};

/// How long a writer waits for its turn before it gives up.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) enum Place {
    Memory(MemoryStore),
    Folder(Arc<Folder>),
    #[cfg(feature = "postgres")]
    Postgres(Arc<Database>),
    #[cfg(feature = "simulation")]
    Simulated(Arc<crate::simulation::Process>),
    /// Named by a setting that cannot work.
    Nowhere(LedgerError),
}

impl Place {
    pub(crate) fn folder(path: &Path) -> Self {
        Self::Folder(Arc::new(Folder::new(path)))
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn postgres(url: &str, key: Option<StateKey>) -> Self {
        Database::new(url, key).map_or_else(Self::Nowhere, |database| Self::Postgres(Arc::new(database)))
    }

    /// A folder, or the URL of a database.
    pub(crate) fn parse(location: &str) -> Self {
        match location.split_once("://") {
            None => Self::folder(location.as_ref()),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                StateKey::from_env().map_or_else(Self::Nowhere, |key| Self::postgres(location, key))
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => {
                Self::Nowhere(LedgerError::Setting("a Postgres state needs the `postgres` feature"))
            }
            Some(_) => Self::Nowhere(LedgerError::Setting("`state` must be a folder or a postgres:// URL")),
        }
    }
}

pub(crate) struct Store {
    pub(crate) place: Place,
    pub(crate) me: Owner,
    /// Known from the first connection on. It is random, so it also tells one state from another.
    key: OnceLock<[u8; 32]>,
}

impl Store {
    pub(crate) fn new(place: Place) -> Self {
        Self { place, me: Owner(new_id()), key: OnceLock::new() }
    }

    /// A connection to the state, in this release's format.
    pub(crate) fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection: Box<dyn Connection> = match &self.place {
            Place::Memory(_) => Box::new(Sqlite::in_memory()?),
            Place::Folder(folder) => Box::new(Sqlite::open(folder)?),
            #[cfg(feature = "postgres")]
            Place::Postgres(database) => Box::new(Postgres::connect(database)?),
            #[cfg(feature = "simulation")]
            Place::Simulated(process) => Box::new(crate::simulation::Link::new(process)),
            Place::Nowhere(error) => return Err(error.clone()),
        };
        let key = schema::prepare(&mut *connection, &self.me, schema::MIGRATIONS)?;
        // Under another key this process would not recognise its neighbours' writes.
        if *self.key.get_or_init(|| key) != key {
            return Err(LedgerError::Replaced);
        }
        Ok(connection)
    }

    /// Fails unless the state is still the one that this process opened, in a format that it knows.
    pub(crate) fn confirm(&self, tx: &mut Tx<'_>) -> Result<()> {
        schema::confirm(tx, self.key.get())
    }

    pub(crate) fn clock(&self) -> Clock {
        match self.place {
            Place::Memory(_) => Clock::Tokio,
            #[cfg(feature = "simulation")]
            Place::Simulated(_) => Clock::Tokio,
            _ => Clock::System,
        }
    }

    pub(crate) fn digest_key(&self) -> Option<DigestKey> {
        self.key.get().copied().map(DigestKey::new)
    }
}
