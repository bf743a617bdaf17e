//! Guarded tool calls for AI agents. surecall never reports a success that did not happen, never runs a
//! side effect twice by accident, and never runs what a person did not approve.
//!
//! ```
//! use serde_json::json;
//! use surecall::{Ledger, Outcome, Surecall};
//! # use surecall_testkit::{MockServer, Script};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = MockServer::help_desk();
//! # let url = server.listen().await;
//! # server.once("create_ticket", Script::reset().after_commit());
//! let desk = Surecall::http(&url, Ledger::memory()).connect().await?;
//!
//! // The server commits, and its reply is lost. The model then asks again.
//! for _ in 0..2 {
//!     let outcome = desk.call("create_ticket", json!({"title": "Printer jams"})).await;
//!     assert!(matches!(outcome, Outcome::Uncertain(_)));
//!     println!("{}", outcome.for_model());
//! }
//! assert_eq!(server.effects("create_ticket"), 1);
//! # Ok(()) }
//! ```
//!
//! Start at [`Surecall`], say what you know of each [`Tool`], and match on the [`Outcome`].
//!
//! | feature | adds |
//! |---|---|
//! | `config` | The TOML file, as `config::Config`; with `schema`, its JSON Schema too. |
//! | `postgres` | A [`Ledger`] that several machines share. |
//! | `rmcp` | The stack as an rmcp transport, or around an rmcp client. |
//! | `rig` | A server's tools as rig tools. |
//! | `otel` | OpenTelemetry traces and metrics. |

mod answer;
pub mod auth;
mod builder;
mod catalog;
mod client;
#[cfg(feature = "config")]
pub mod config;
pub mod endpoint;
mod error;
pub mod gate;
mod outcome;
#[cfg(feature = "rig")]
pub mod rig;
#[cfg(feature = "rmcp")]
pub mod rmcp;
mod routes;
mod screen;
mod session;
mod stack;
#[cfg(feature = "otel")]
pub mod telemetry;
mod tool;
pub mod watch;

pub use surecall_health_core::{
    self as health, Call, Code, Effect, EffectClass, Json, Layer, Object, Reply, Status, Verdict,
};
pub use surecall_ledger::{self as ledger, Ledger};
pub use surecall_tower_layers::{self as layers, RetryPolicy};
pub use surecall_verifiers as verifiers;

pub use self::{
    builder::Builder,
    catalog::{Catalog, Definition},
    client::Surecall,
    error::Error,
    outcome::{Outcome, Setback, Success},
    tool::Tool,
};
