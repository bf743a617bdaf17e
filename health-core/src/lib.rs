//! The shared types of surecall and the decisions made on them.
//!
//! Everything here is pure: no I/O, no clock, no runtime. A [`Call`] goes down to a transport, which
//! reports an [`Attempt`]. A [`Judge`] turns that evidence into a [`Verdict`], and [`Step::after`] says
//! what may safely be done about it.
//!
//! ```
//! use surecall_health_core::{Attempt, Code, EffectClass, Fault, Judge, Status, Step};
//!
//! let lost = Attempt::lost(Fault::new(Code::ConnectionLost, "the connection was reset"));
//! let verdict = Judge::default().judge(lost, EffectClass::Write).verdict;
//! assert_eq!(verdict.status, Status::Uncertain);
//! assert_eq!(Step::after(&verdict, EffectClass::Write), Step::Reconcile);
//! ```

mod advice;
mod attempt;
mod call;
mod challenge;
mod code;
mod digest;
pub mod event;
mod finding;
mod host;
pub mod incident;
mod json;
mod judge;
mod layers;
pub mod mcp;
mod message;
mod names;
pub mod operation;
mod policy;
mod reply;
mod result_rule;
mod retry_after;
mod rpc_error;
mod signals;
mod template;
pub mod text;
mod verdict;

pub use attempt::{Attempt, Delivery, Evidence, Fault, HttpStatus};
pub use call::{Call, Caller, EffectClass, Kind, Token};
pub use challenge::Challenge;
pub use code::Code;
pub use digest::{Digest, DigestKey};
pub use finding::{Baseline, Confidence, Finding, Verification};
pub use host::is_loopback;
pub use jiff::Timestamp;
pub use json::{Json, JsonError, MAX_DEPTH, Object, Pointer, PointerError};
pub use judge::{Judge, OutputCheck};
pub use layers::{Layer, LayerState, Layers};
pub use message::{Answer, Frame, InvalidMessage, MAX_BATCH, Message};
pub use policy::{Authority, Next, Step};
pub use reply::{Body, EarlierAttempt, Late, Receipt, Reply, RetryOwner};
pub use result_rule::{Condition, Meaning, ResultRule};
pub use retry_after::retry_after;
pub use rpc_error::RpcError;
pub use signals::{Peer, Signals};
pub use template::{CommandTemplate, JsonTemplate, RenderError, Template, TemplateError, UrlTemplate};
pub use verdict::{ApprovalRef, Effect, Repeat, Status, Verdict};

/// The `_meta` keys that surecall reads or writes.
pub mod meta {
    /// Holds the [`Verdict`](crate::Verdict) in a result's `_meta` and in an error's `data`.
    pub const VERDICT: &str = "surecall/verdict";
    /// The caller's own name for an operation.
    pub const OPERATION: &str = "surecall/operation";
    /// The end user whom the agent acts for.
    pub const USER: &str = "surecall/user";
    /// The run that a call belongs to.
    pub const RUN: &str = "surecall/run";
}
