//! Mock MCP and OAuth servers with scripted faults and effect counters.
//!
//! A [`MockServer`] knows what really happened: which calls arrived, and which of them changed
//! something. A test makes it misbehave with a [`Script`], and compares that truth with what the
//! client reported.
//!
//! ```
//! use serde_json::json;
//! use surecall_health_core::{Call, Delivery};
//! use surecall_testkit::{MockServer, Script};
//! use tower::ServiceExt;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let desk = MockServer::help_desk();
//! desk.once("create_ticket", Script::reset().after_commit());
//!
//! let call = Call::tool("create_ticket", json!({"title": "Printer jams"}));
//! let Ok(attempt) = desk.clone().oneshot(call).await;
//!
//! assert_eq!(attempt.delivery, Delivery::Unknown); // The caller heard nothing,
//! assert_eq!(desk.effects("create_ticket"), 1); // and yet the ticket exists.
//! # }
//! ```
//!
//! One server can be reached in three ways, even at once:
//!
//! | way | how |
//! |---|---|
//! | Streamable HTTP on loopback | [`MockServer::listen`] |
//! | a child process on stdio | [`MockServer::command`], or [`MockServer::serve_stdio`] in a binary |
//! | in memory, for the paused clock | it is a `tower::Service<Call>` |
//!
//! [`MockOAuth`] is an authorization server to put in front of it, and [`Client`] drives any MCP
//! server on stdio, such as `surecall proxy`.
//!
//! This is test code: where a test could not go on, as when no port can be bound, it panics.

mod client;
mod http;
mod memory;
mod oauth;
mod patience;
mod play;
mod protocol;
mod script;
mod server;
mod stdio;
mod tool;
mod truth;

pub use client::{Client, Pending, Received};
pub use oauth::{MockOAuth, Tokens};
pub use script::Script;
pub use server::MockServer;
pub use tool::MockTool;
pub use truth::Request;
