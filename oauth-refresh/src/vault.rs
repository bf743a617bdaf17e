//! One server's corner of the credential store.

use std::{sync::Arc, time::Duration};

use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep};

use crate::{CredentialStore, Error, StoreError, StoreLock, grant::Grant, network::REQUEST_TIMEOUT};

const LOCK_POLL: Duration = Duration::from_millis(20);
/// Long enough for the holder's request to time out.
const LOCK_WAIT: Duration = REQUEST_TIMEOUT.saturating_add(Duration::from_secs(5));
/// Long enough for a process that only looks at the lock to let go.
const GLANCE: Duration = Duration::from_secs(1);

pub(crate) struct Vault {
    store: Arc<dyn CredentialStore>,
    key: String,
    sign_in_key: String,
}

impl Vault {
    pub(crate) fn new(store: Arc<dyn CredentialStore>, key: String) -> Self {
        Self { store, sign_in_key: format!("{key}-sign-in"), key }
    }

    pub(crate) async fn load(&self) -> Result<Option<Grant>, StoreError> {
        let Some(stored) = self.store.load(&self.key).await? else { return Ok(None) };
        // serde's message could quote a token.
        serde_json::from_str(stored.expose_secret())
            .map_err(|_| StoreError::new("the stored sign-in is damaged, and a new one will replace it"))
    }

    pub(crate) async fn save(&self, grant: &Grant) -> Result<(), StoreError> {
        self.store.save(&self.key, serde_json::to_string(grant).map_err(StoreError::new)?.into()).await
    }

    pub(crate) async fn remove(&self) -> Result<(), StoreError> {
        self.store.remove(&self.key).await
    }

    /// Every change to the grant is made under this lock.
    pub(crate) async fn lock(&self) -> Result<StoreLock, StoreError> {
        let lock = self.wait_for(&self.key, LOCK_WAIT).await?;
        lock.ok_or_else(|| StoreError::new("another process keeps them locked"))
    }

    /// Lets every process know of a sign-in, for as long as the lock is held.
    pub(crate) async fn announce_sign_in(&self) -> Result<StoreLock, Error> {
        let lock = self.wait_for(&self.sign_in_key, GLANCE).await?.ok_or(Error::SignInUnderWay)?;
        self.store.save(&self.sign_in_key, "under way".into()).await?;
        Ok(lock)
    }

    /// The lock alone would not do, for callers that look at it hold it for a moment too. Nor would the
    /// note, which outlives a process that dies.
    pub(crate) async fn is_signing_in(&self) -> Result<bool, StoreError> {
        if self.store.load(&self.sign_in_key).await?.is_none() {
            return Ok(false);
        }
        let Some(lock) = self.store.try_lock(&self.sign_in_key).await? else { return Ok(true) };
        self.end_sign_in(lock).await.map(|()| false)
    }

    pub(crate) async fn end_sign_in(&self, _lock: StoreLock) -> Result<(), StoreError> {
        self.store.remove(&self.sign_in_key).await
    }

    async fn wait_for(&self, key: &str, patience: Duration) -> Result<Option<StoreLock>, StoreError> {
        let deadline = Instant::now() + patience;
        loop {
            let lock = self.store.try_lock(key).await?;
            if lock.is_some() || Instant::now() >= deadline {
                return Ok(lock);
            }
            sleep(LOCK_POLL).await;
        }
    }
}
