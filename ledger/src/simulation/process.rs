//! A pretend process, and its view of the shared credentials.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use secrecy::SecretString;
use surecall_oauth_refresh::{CredentialStore, StoreFuture, StoreLock};

use super::{World, outage};
use crate::error::{LedgerError, Result};

type Pace = Box<dyn Fn() -> Duration + Send + Sync>;

pub(crate) struct Process {
    pub(super) world: Arc<World>,
    pace: Pace,
    /// The locks that it holds, by key, or `None` once it is killed.
    locks: Mutex<Option<HashMap<String, StoreLock>>>,
}

impl Process {
    pub(super) fn new(world: &Arc<World>, pace: Pace) -> Self {
        Self { world: world.clone(), pace, locks: Mutex::new(Some(HashMap::new())) }
    }

    pub(super) fn kill(&self) {
        *self.locks.lock() = None;
    }

    /// Fails if it is killed, or cannot reach the state.
    pub(super) fn must_live(&self) -> Result<()> {
        self.locks.lock().as_ref().ok_or(LedgerError::Stopped)?;
        if self.world.is_reachable.load(Relaxed) { Ok(()) } else { Err(outage()) }
    }

    pub(super) async fn wait_for_turn(&self) {
        let wait = (self.pace)();
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

pub(crate) struct Vault(pub(crate) Arc<Process>);

impl Vault {
    /// Awaits `change`, which does nothing until then, unless a fault forbids it.
    fn change<'a>(&'a self, change: StoreFuture<'a, ()>) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            self.0.wait_for_turn().await;
            self.0.must_live()?;
            let told = self.0.world.fate()?;
            change.await?;
            Ok(told?)
        })
    }
}

impl CredentialStore for Vault {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        Box::pin(async move {
            self.0.must_live()?;
            self.0.world.credentials.load(key).await
        })
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        self.change(self.0.world.credentials.save(key, value))
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.change(self.0.world.credentials.remove(key))
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        Box::pin(async move {
            self.0.must_live()?;
            let Some(lock) = self.0.world.credentials.try_lock(key).await? else { return Ok(None) };
            self.0.locks.lock().as_mut().ok_or(LedgerError::Stopped)?.insert(key.to_owned(), lock);
            Ok(Some(StoreLock::new(Release(self.0.clone(), key.to_owned()))))
        })
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vault").finish_non_exhaustive()
    }
}

struct Release(Arc<Process>, String);

impl Drop for Release {
    fn drop(&mut self) {
        if let Some(locks) = self.0.locks.lock().as_mut() {
            locks.remove(&self.1);
        }
    }
}
