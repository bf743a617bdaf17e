//! OAuth credentials with one refresh for all callers.

mod store;

pub use secrecy::{ExposeSecret, SecretString};
pub use store::{CredentialStore, MemoryStore, StoreError, StoreFuture, StoreLock};
