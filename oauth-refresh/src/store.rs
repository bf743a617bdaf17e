//! Where credentials outlive a process.

use std::{collections::HashMap, error::Error, fmt, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use secrecy::SecretString;

/// What a [`CredentialStore`] method returns.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Keeps secrets by key, and lets the processes that share it take turns.
///
/// Keys are at most 80 characters of `a-z`, `0-9` and `-`, so they are safe as file names. Values are
/// opaque to the store.
pub trait CredentialStore: fmt::Debug + Send + Sync + 'static {
    /// Reads the value as last saved by any process, whether or not the key is locked.
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>>;

    /// Replaces the value atomically. It is durable by the time this returns.
    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()>;

    /// Forgets the value. A key that has none is no error.
    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()>;

    /// Takes the key's lock, or returns `None` at once if any task or process holds it.
    ///
    /// The lock is advisory: the other methods work while it is held. It ends when the guard is
    /// dropped or its process dies.
    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>>;
}

/// Holds a key's lock until dropped.
#[must_use = "the lock is released when this is dropped"]
pub struct StoreLock {
    _guard: Box<dyn Send + Sync>,
}

impl StoreLock {
    /// Wraps whatever releases the lock on drop, such as a locked file.
    pub fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl fmt::Debug for StoreLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreLock").finish_non_exhaustive()
    }
}

/// The store could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(Box<dyn Error + Send + Sync>);

impl StoreError {
    /// Wraps the cause, whose text must hold no secret.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// A store that lasts as long as the process. Clones share their contents.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    values: Arc<Mutex<HashMap<String, SecretString>>>,
    locks: Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>,
}

impl CredentialStore for MemoryStore {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        Box::pin(async move { Ok(self.values.lock().get(key).cloned()) })
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            self.values.lock().insert(key.to_owned(), value);
            Ok(())
        })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            self.values.lock().remove(key);
            Ok(())
        })
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        Box::pin(async move {
            let lock = self.locks.lock().entry(key.to_owned()).or_default().clone();
            Ok(lock.try_lock_owned().ok().map(StoreLock::new))
        })
    }
}
