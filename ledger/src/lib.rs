//! What must outlive a process: operations, credentials, events, incidents and approvals.
//!
//! A [`Ledger`] keeps them in memory, in SQLite or in Postgres. The rules are written once, as
//! transactions in SQL that all three run, and they hold across every process that shares the state.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let ledger = surecall_ledger::Ledger::open(&folder)?;
//! for operation in ledger.operations_in_doubt().await? {
//!     println!("did {} happen? ({})", operation.intent.tool, operation.id());
//! }
//! # Ok(()) }
//! ```

pub mod approvals;
mod clock;
#[cfg(feature = "postgres")]
mod copy;
mod credentials;
mod error;
pub mod events;
mod id;
mod job;
mod journal;
mod lane;
mod ledger;
#[cfg(feature = "postgres")]
mod postgres;
mod retention;
mod schema;
#[cfg(feature = "simulation")]
pub mod simulation;
mod sql;
mod sqlite;
mod store;
#[cfg(test)]
mod testing;

#[cfg(feature = "postgres")]
pub use copy::{Copied, copy};
pub use error::{Cause, LedgerError};
pub use id::new_id;
pub use ledger::Ledger;
#[cfg(feature = "postgres")]
pub use postgres::StateKey;
pub use retention::Retention;
