//! OAuth credentials with one refresh for all callers.
//!
//! [`OAuth`] says how a server's tokens are come by. [`Credentials`] hands them out, renews them once for
//! every task and process on one [`CredentialStore`], and signs a person in.
//!
//! ```
//! use std::sync::Arc;
//! use surecall_oauth_refresh::{Credentials, MemoryStore, OAuth};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let oauth = OAuth::new()
//!     .token_url("https://auth.example/token".parse()?)
//!     .client_id("agent")
//!     .access_token("first-access")
//!     .refresh_token("first-refresh");
//! let store = Arc::new(MemoryStore::default());
//! let credentials = Credentials::oauth("https://desk.example/mcp".parse()?, oauth, store)?;
//!
//! let lease = credentials.lease().await?;
//! assert_eq!(lease.token().unwrap().header(), "Bearer first-access");
//! # Ok(()) }
//! ```

mod callback;
mod credentials;
mod denial;
mod discovery;
mod error;
mod exchange;
mod grant;
mod keeper;
mod network;
mod private_key;
mod reach;
mod registration;
mod settings;
mod sign_in;
mod store;
mod turn;
mod vault;

pub use credentials::{Credentials, Lease};
pub use denial::Denial;
pub use error::{Error, Refusal};
pub use private_key::PrivateKey;
pub use secrecy::{ExposeSecret, SecretString};
pub use settings::{ClientAuth, Flow, OAuth, Resource};
pub use sign_in::{PendingSignIn, SignIn, SignedIn, SignedOut};
pub use store::{CredentialStore, MemoryStore, StoreError, StoreFuture, StoreLock};
