//! The ledger as the store of OAuth credentials.

mod files;
#[cfg(feature = "postgres")]
pub(crate) mod rows;
#[cfg(test)]
mod tests;

use secrecy::SecretString;
use surecall_oauth_refresh::{CredentialStore, StoreError, StoreFuture, StoreLock};

pub(crate) use self::files::Files;
use crate::{Ledger, LedgerError, store::Place};

impl Ledger {
    fn vault(&self) -> Result<Box<dyn CredentialStore>, LedgerError> {
        Ok(match &self.store().place {
            Place::Memory(store) => Box::new(store.clone()),
            Place::Folder(folder) => Box::new(folder.credentials()),
            #[cfg(feature = "postgres")]
            Place::Postgres(database) => Box::new(rows::Rows::new(self, database)),
            #[cfg(feature = "simulation")]
            Place::Simulated(process) => Box::new(crate::simulation::Vault(process.clone())),
            Place::Nowhere(error) => return Err(error.clone()),
        })
    }
}

impl CredentialStore for Ledger {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        Box::pin(async move { self.vault()?.load(key).await })
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        Box::pin(async move { self.vault()?.save(key, value).await })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move { self.vault()?.remove(key).await })
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        Box::pin(async move { self.vault()?.try_lock(key).await })
    }
}

impl From<LedgerError> for StoreError {
    fn from(error: LedgerError) -> Self {
        Self::new(error)
    }
}
