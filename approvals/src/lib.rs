//! Human approvals as a pure state machine: no I/O, no clock, no randomness.
//!
//! [`Rules`] say which calls need a person. A gated call becomes a [`Proposal`], a proposal a [`Request`],
//! and people's [`Decision`]s turn that into a grant, which covers that proposal and no other. Every
//! transition leaves an [`audit::Event`]. A store applies each one in a transaction.
//!
//! ```
//! use surecall_approvals::{Asked, Danger, Decision, Request, Reviewer, Rule, Rules, Standing};
//! use surecall_health_core::Timestamp;
//!
//! let rules = Rules::new([Rule::tools(["refund"])], Default::default())?;
//! let asked = Asked::new("support-bot", "desk", "refund", r#"{"amount": 20}"#.parse()?);
//! let ruling = rules.for_tool("refund", Danger::Destructive).ruling(&asked.arguments).expect("it is gated");
//! let proposal = ruling.propose(asked)?;
//!
//! let now = Timestamp::UNIX_EPOCH;
//! let mut request = Request::new("a1".into(), proposal.clone(), None, now);
//! assert_eq!(request.claim(&proposal, "op-1", now), Standing::Pending);
//! request.decide(&Decision::approve(Reviewer::new("alice")), now)?;
//! assert_eq!(request.claim(&proposal, "op-1", now), Standing::Granted);
//! assert_eq!(request.claim(&proposal, "op-2", now), Standing::Closed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod argument;
pub mod audit;
mod check;
mod claim;
mod decision;
mod diff;
mod proposal;
mod request;
mod route;
mod rule;
mod rules;
mod sheet;
mod state_read;
pub mod stats;
mod threshold;
mod validity;

pub use check::RuleError;
pub use claim::{Awaited, Claim, Standing};
pub use decision::{Action, Decision, Refusal};
pub use diff::{Change, Changes};
pub use proposal::{Asked, Confirm, Proposal, RuleRef};
pub use request::{Emergency, Grant, Request, State, Vote};
pub use route::{BreakGlass, Groups, OnDeadline, Panel, Reviewer, Route};
pub use rule::{Ask, Field, Rule, Shown, Tools};
pub use rules::{Danger, Policy, Rules, Ruling};
pub use sheet::{Line, pretty};
pub use state_read::{StateError, StateRead};
pub use threshold::Threshold;
pub use validity::{Validity, ValidityError};

use surecall_health_core::{Digest, DigestKey};

/// A request keeps its arguments, so its digests need no secret, and anyone can check an exported audit.
fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    DigestKey::new(*b"surecall approvals, version 1.0.").digest(parts)
}

fn digest_of(value: &impl serde::Serialize) -> Digest {
    digest([serde_json::to_vec(value).expect("these types have only string keys")])
}
