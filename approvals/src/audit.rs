//! The append-only record of what was proposed, decided and run. It holds no arguments.

use std::fmt;

use serde::{Deserialize, Serialize};
use surecall_health_core::{Code, Digest, Effect, Status, Timestamp, Verdict};

use crate::{Request, RuleRef, Vote};

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// An agent made a gated call.
    Requested,
    /// The user confirmed it.
    Confirmed,
    /// A reviewer agreed.
    Approved,
    /// Someone said no.
    Denied,
    /// A deadline brought in the next panel.
    Escalated,
    /// The last deadline passed, and it stays pending.
    Paused,
    /// The last deadline ended it.
    Expired,
    /// The grant's time ran out.
    Lapsed,
    /// Someone took the grant back.
    Revoked,
    /// The rule, the tool or the target changed.
    Superseded,
    /// Someone approved by break-glass.
    GlassBroken,
    /// Someone closed the review of that.
    Reviewed,
    /// An operation began under the grant.
    Executed,
    /// That operation got a verdict.
    Settled,
    /// Someone recorded that it was undone.
    RolledBack,
    /// Someone accepted that a tool is no longer destructive.
    Accepted,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of `Verdict`")]
pub struct Outcome {
    pub status: Status,
    pub effect: Effect,
    pub code: Option<Code>,
}

/// One thing that happened. A [`Kind::Settled`] event alone links the proposal, the people and their
/// reasons, both rule versions, the operation and its verdict.
// Its JSON is what the chain hashes, so a new field must be left out while it is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// When.
    pub at: Timestamp,
    /// What.
    pub kind: Kind,
    /// The request's id.
    pub request: Option<String>,
    /// The request's [`fingerprint`](Request::fingerprint).
    pub proposal: Option<Digest>,
    /// Who asked.
    pub agent: Option<String>,
    /// The server's name.
    pub server: String,
    /// The tool's name.
    pub tool: String,
    /// Who decided this, or for an execution, everyone who allowed it.
    pub people: Vec<Vote>,
    /// The rule that made the request.
    pub rule: Option<RuleRef>,
    /// The rule that allowed the execution.
    pub allowed_by: Option<RuleRef>,
    /// The operation's id.
    pub operation: Option<String>,
    /// Its verdict.
    pub outcome: Option<Outcome>,
    /// The cause, in surecall's words.
    pub note: Option<String>,
}

impl Event {
    pub(crate) fn new(kind: Kind, request: &Request, at: Timestamp) -> Self {
        let asked = &request.proposal.asked;
        let emergency = request.emergency.iter().map(|emergency| &emergency.broken);
        let allowing = request.confirmation.iter().chain(&request.approvals).chain(emergency);
        let mut people: Vec<_> = allowing.filter(|_| kind == Kind::Executed).cloned().collect();
        people.dedup();
        Self {
            request: Some(request.id.clone()),
            proposal: Some(request.fingerprint()),
            agent: Some(asked.agent.clone()),
            rule: Some(request.proposal.rule.clone()),
            people,
            ..Self::bare(kind, &asked.server, &asked.tool, at)
        }
    }

    /// A person accepts what a server now says of a tool.
    pub fn accepted(server: &str, tool: &str, by: &crate::Reviewer, at: Timestamp) -> Self {
        let vote = Vote { by: by.name.clone(), via: by.via.clone(), reason: None, at };
        Self { people: vec![vote], ..Self::bare(Kind::Accepted, server, tool, at) }
    }

    /// What follows this, an operation's newest event, when it gets `verdict`. `None` if that is no news.
    pub fn settled(self, verdict: &Verdict, at: Timestamp) -> Option<Self> {
        let outcome = Some(Outcome { status: verdict.status, effect: verdict.effect, code: verdict.code });
        (outcome != self.outcome).then_some(Self { at, kind: Kind::Settled, outcome, ..self })
    }

    fn bare(kind: Kind, server: &str, tool: &str, at: Timestamp) -> Self {
        Self {
            at,
            kind,
            request: None,
            proposal: None,
            agent: None,
            server: server.into(),
            tool: tool.into(),
            people: Vec::new(),
            rule: None,
            allowed_by: None,
            operation: None,
            outcome: None,
            note: None,
        }
    }
}

/// An event in its place in the chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place, counted from 1.
    pub id: u64,
    /// What happened.
    pub event: Event,
    /// Of its place, its event and the hash before it.
    pub hash: Digest,
}

/// The end of a chain. A copy kept elsewhere shows later that nothing up to it was rewritten or cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// How many entries there are.
    pub entries: u64,
    /// The hash of the last.
    pub hash: Digest,
}

/// The audit was changed after it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the audit is broken at entry {0}: it was changed or removed after it was written")]
pub struct Broken(pub u64);

impl Head {
    /// The end of an empty chain.
    pub const EMPTY: Self = Self { entries: 0, hash: Digest([0; 32]) };

    /// Adds `event` to the chain.
    pub fn append(&mut self, event: Event) -> Entry {
        *self = self.after(&event);
        Entry { id: self.entries, event, hash: self.hash }
    }

    /// Checks that `entry` is the next one, and moves on to it.
    pub fn follow(&mut self, entry: &Entry) -> Result<(), Broken> {
        let next = self.after(&entry.event);
        if next != (Self { entries: entry.id, hash: entry.hash }) {
            return Err(Broken(next.entries));
        }
        *self = next;
        Ok(())
    }

    fn after(&self, event: &Event) -> Self {
        let entries = self.entries + 1;
        Self { entries, hash: crate::digest_of(&(entries, self.hash, event)) }
    }
}
