//! Human approvals: which calls need a person, and the reviewers' side of them.
//!
//! ```
//! use surecall::{Ledger, Outcome, Surecall, gate::{Decision, Reviewer, Rule}};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = surecall_testkit::MockServer::help_desk();
//! # let url = server.listen().await;
//! let desk = Surecall::http(&url, Ledger::memory()).approval(Rule::tools(["refund"])).connect().await?;
//! let pending = desk.call("refund", serde_json::json!({"order": 7})).await;
//! let checkpoint = desk.checkpoint(&pending).expect("it waits for a person");
//!
//! desk.ledger().approvals().decide(checkpoint.approval(), Decision::approve(Reviewer::new("alice"))).await?;
//! assert!(matches!(desk.resume(&checkpoint).await, Outcome::Success(_)));
//! assert_eq!(server.effects("refund"), 1);
//! # Ok(()) }
//! ```

mod announce;
mod bound;
mod checkpoint;
mod lookout;

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
pub use surecall_approvals::{
    Action, Ask, Asked, BreakGlass, Change, Changes, Confirm, Danger, Decision, Emergency, Field, Grant,
    Groups, Line, OnDeadline, Panel, Policy, Proposal, Refusal, Request, Reviewer, Route, Rule, RuleError,
    RuleRef, Rules, State, StateError, StateRead, Threshold, Tools, Validity, ValidityError, Vote, audit,
    pretty, stats,
};
pub use surecall_ledger::approvals::{ApprovalError, Approvals, AuditQuery, Filter};
pub use surecall_tower_layers::AskUser;
use url::Url;

pub(crate) use self::bound::{BoundGate, is_newly_ruled};
pub use self::checkpoint::Checkpoint;
use crate::{
    Builder, Error,
    auth::Auth,
    endpoint::{Endpoint, Target},
};

/// The builder's rules.
#[derive(Default)]
pub(crate) struct Gate {
    written: Vec<Rule>,
    groups: Groups,
    wait: Option<Duration>,
    ask_user: Option<AskUser>,
    console: Option<Url>,
    rules: OnceLock<Result<Arc<Rules>, RuleError>>,
    /// The destructive tools as the state last gave them, for while it cannot be read.
    destructive: Mutex<Option<HashSet<String>>>,
    announcer: OnceLock<announce::Announcer>,
}

impl Gate {
    pub(crate) fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// Finds what is wrong without asking the server.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.rules().map(drop).map_err(Error::config)
    }

    fn rules(&self) -> Result<Arc<Rules>, RuleError> {
        self.rules.get_or_init(|| Rules::new(self.written.clone(), self.groups.clone()).map(Arc::new)).clone()
    }
}

/// All in the settings that can pick where a call lands, and as whom. A grant is bound to it.
///
/// Secrets count too, since a key is often the one thing that tells a test account from the live one.
pub(crate) fn destination(endpoint: &Endpoint, auth: &Auth) -> String {
    let headers: BTreeSet<_> =
        endpoint.headers.iter().map(|(name, value)| (name.trim().to_lowercase(), value.trim())).collect();
    let env: BTreeSet<_> =
        endpoint.env.iter().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy())).collect();
    let dir = endpoint.dir.as_ref().filter(|_| !matches!(endpoint.target, Target::Http(_)));
    let dir = dir.map(|dir| dir.canonicalize().unwrap_or_else(|_| dir.clone()).display().to_string());
    let tools =
        if let Target::Local(tools) = &endpoint.target { tools.surroundings() } else { String::new() };
    serde_json::json!([endpoint.address(), headers, env, dir, tools, auth.account()]).to_string()
}

impl Builder {
    /// Adds a rule for the calls that a person must approve.
    pub fn approval(mut self, rule: Rule) -> Self {
        self.policy.gate.written.push(rule);
        self
    }

    /// Defines a group of reviewers for rules to name.
    pub fn reviewer_group(
        mut self,
        name: impl Into<String>,
        members: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.policy.gate.groups.0.insert(name.into(), members.into_iter().map(Into::into).collect());
        self
    }

    /// How long a call that waits for approval is held, unless its rule says. A call that an upstream
    /// gateway marks as pending is polled for that long. By default both return `waiting` at once.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.policy.gate.wait = Some(wait);
        self
    }

    /// How to ask the agent's own user, for rules with [`Ask::User`].
    pub fn ask_user(mut self, ask: AskUser) -> Self {
        self.policy.gate.ask_user = Some(ask);
        self
    }

    /// Where reviewers open the console, so that a notification can link to its request.
    pub fn console_url(mut self, url: Url) -> Self {
        self.policy.gate.console = Some(url);
        self
    }
}
