//! A request, and what time does to it.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use surecall_health_core::{Digest, Timestamp};

use crate::{
    Changes, Confirm, OnDeadline, Proposal, Validity,
    audit::{Event, Kind},
};

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// It waits for people.
    Pending,
    /// Its grant is live.
    Approved,
    /// Its grant is used up.
    Used,
    /// Its grant's time ran out.
    Lapsed,
    /// Someone said no.
    Denied,
    /// Nobody decided in time.
    Expired,
    /// Its grant was taken back.
    Revoked,
    /// The rule, the tool or the target changed, so the call went back to review.
    Superseded,
}

impl State {
    /// The name in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Used => "used",
            Self::Lapsed => "lapsed",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
            Self::Superseded => "superseded",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One person's word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Vote {
    /// Who.
    pub by: String,
    /// How they were identified.
    pub via: Option<String>,
    /// Why.
    pub reason: Option<String>,
    /// When.
    pub at: Timestamp,
}

/// What an approved request allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// When it was approved.
    pub at: Timestamp,
    /// Its limits.
    pub validity: Validity,
    /// How many operations have used it.
    pub uses: u32,
}

/// A use of break-glass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Emergency {
    /// Who broke the glass, and why.
    pub broken: Vote,
    /// Who looked into it afterwards. Until then the review is open.
    pub reviewed: Option<Vote>,
}

/// One question to people, from its proposal to the end of its grant. The proposal never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The id in verdicts and on the command line.
    pub id: String,
    /// Where it stands.
    pub state: State,
    /// When it was made.
    pub made_at: Timestamp,
    /// When time alone next changes it: a pending request's deadline, or the end of a live grant.
    pub due_at: Option<Timestamp>,
    /// What is asked.
    pub proposal: Proposal,
    /// How it differs from the last request for this tool.
    pub changes: Option<Changes>,
    /// How many deadlines have brought in another panel.
    pub escalations: usize,
    /// The user's confirmation.
    pub confirmation: Option<Vote>,
    /// The reviewers who agree.
    pub approvals: Vec<Vote>,
    /// Who said no.
    pub denial: Option<Vote>,
    /// The grant, once there has been one.
    pub grant: Option<Grant>,
    /// Present if the grant came by break-glass.
    pub emergency: Option<Emergency>,
    /// Who recorded that its execution was undone.
    pub rollback: Option<Vote>,
    /// How often the agent asked again while it was pending.
    pub repeats: u32,
    pub(crate) denial_told: bool,
    /// How many panels have been notified.
    notified: usize,
    #[serde(skip)]
    events: Vec<Event>,
}

impl Request {
    /// A pending request. `last` is the newest one for the same tool.
    pub fn new(id: String, proposal: Proposal, last: Option<&Self>, now: Timestamp) -> Self {
        let mut request = Self {
            id,
            state: State::Pending,
            made_at: now,
            due_at: Some(after(now, proposal.route.deadline)),
            changes: last.map(|last| Changes::since(last, &proposal)),
            proposal,
            escalations: 0,
            confirmation: None,
            approvals: Vec::new(),
            denial: None,
            grant: None,
            emergency: None,
            rollback: None,
            repeats: 0,
            denial_told: false,
            notified: 0,
            events: Vec::new(),
        };
        request.log(Kind::Requested, now);
        request
    }

    /// Identifies exactly what a reviewer is shown. See [`Decision::having_seen`](crate::Decision::having_seen).
    pub fn fingerprint(&self) -> Digest {
        crate::digest_of(&(&self.id, &self.proposal))
    }

    /// Applies every deadline up to `now`. Each other transition does this first.
    pub fn advance(&mut self, now: Timestamp) {
        while let Some(due) = self.due_at.take_if(|due| *due <= now) {
            let route = &self.proposal.route;
            let (state, kind) = match (self.state, route.on_deadline) {
                (State::Pending, _) if self.escalations < route.escalate.len() => {
                    self.escalations += 1;
                    self.due_at = Some(after(due, route.deadline));
                    (State::Pending, Kind::Escalated)
                }
                (State::Pending, OnDeadline::Pause) => (State::Pending, Kind::Paused),
                (State::Pending, OnDeadline::Expire) => (State::Expired, Kind::Expired),
                _ => (State::Lapsed, Kind::Lapsed),
            };
            self.state = state;
            self.log(kind, due);
        }
    }

    /// How many more reviewers must agree.
    pub fn approvals_needed(&self) -> usize {
        match self.proposal.confirm {
            Confirm::Only => 0,
            _ => (self.proposal.route.quorum.get() as usize).saturating_sub(self.approvals.len()),
        }
    }

    /// Whether it is the turn of the client's user.
    pub fn awaits_user(&self) -> bool {
        self.state == State::Pending
            && self.lacks_confirmation()
            && (self.proposal.confirm != Confirm::AsReviewer || self.approvals_needed() == 0)
    }

    /// Whether its glass was broken, and nobody else has looked into that yet.
    pub fn awaits_review(&self) -> bool {
        self.emergency.as_ref().is_some_and(|emergency| emergency.reviewed.is_none())
    }

    /// Whether it was approved, and nothing has run under it.
    pub fn is_unused(&self) -> bool {
        self.grant.is_some_and(|grant| grant.uses == 0)
    }

    /// Whether its newest panel has yet to be told of it. Nobody is, until the user has confirmed.
    pub fn needs_notice(&self) -> bool {
        self.state == State::Pending && !self.awaits_user() && self.notified <= self.escalations
    }

    /// Notes that its reviewers were told of it as it stood after this many escalations.
    pub fn noticed(&mut self, escalations: usize) {
        self.notified = self.notified.max(escalations + 1);
    }

    /// What happened since this was last called. The store appends it to the audit.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub(crate) fn lacks_confirmation(&self) -> bool {
        self.proposal.confirm != Confirm::No && self.confirmation.is_none()
    }

    pub(crate) fn open_grant(&mut self, validity: Validity, now: Timestamp) {
        self.state = State::Approved;
        self.grant = Some(Grant { at: now, validity, uses: 0 });
        self.due_at = Some(after(now, validity.life));
    }

    pub(crate) fn close(&mut self, state: State) {
        self.state = state;
        self.due_at = None;
    }

    pub(crate) fn log(&mut self, kind: Kind, at: Timestamp) -> &mut Event {
        let event = Event::new(kind, self, at);
        self.events.push_mut(event)
    }
}

/// Whole milliseconds, since a store that rounded a deadline down would find it due too early.
fn after(start: Timestamp, wait: Duration) -> Timestamp {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let wait = Duration::from_millis(wait.min(CENTURY).as_millis() as u64);
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}
