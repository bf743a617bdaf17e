//! Where a state lives, and how this process gets a connection to it.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use surecall_health_core::{DigestKey, operation::Owner};

use crate::{
    error::{LedgerError, Result},
    new_id, schema,
    sql::Connection,
    sqlite::{Folder, Sqlite},
};

/// How long a writer waits for its turn before it gives up.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) enum Place {
    Memory,
    Folder(Arc<Folder>),
    /// Named by a setting that cannot work.
    Nowhere(LedgerError),
}

impl Place {
    pub(crate) fn folder(path: &Path) -> Self {
        Self::Folder(Arc::new(Folder::new(path)))
    }

    /// A folder, or the URL of a database.
    pub(crate) fn parse(location: &str) -> Self {
        match location.split_once("://") {
            None => Self::folder(location.as_ref()),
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
            Place::Memory => Box::new(Sqlite::in_memory()?),
            Place::Folder(folder) => Box::new(Sqlite::open(folder)?),
            Place::Nowhere(error) => return Err(error.clone()),
        };
        let key = schema::prepare(&mut *connection, &self.me, schema::MIGRATIONS)?;
        // Under another key this process would not recognise its neighbours' writes.
        if *self.key.get_or_init(|| key) != key {
            return Err(LedgerError::Replaced);
        }
        Ok(connection)
    }

    pub(crate) fn digest_key(&self) -> Option<DigestKey> {
        self.key.get().copied().map(DigestKey::new)
    }
}
