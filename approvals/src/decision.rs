//! What people do to a request.

use serde::{Deserialize, Serialize};
use surecall_health_core::{Digest, Timestamp, text::one_line};

use crate::{Confirm, Emergency, Request, Reviewer, State, Validity, Vote, audit::Kind};

const LONGEST_REASON: usize = 2000;

/// What a person can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Agree. The grant opens when enough reviewers have.
    Approve,
    /// Say no. One denial is final.
    Deny,
    /// Take a grant back, so that nothing more is sent under it.
    Revoke,
    /// Approve alone, for one execution. It needs a reason, and a review by someone else.
    BreakGlass,
    /// Close the review of a break-glass. It needs a reason.
    CloseReview,
    /// Record that what ran was undone. It needs a reason.
    RecordRollback,
}

/// A person's action, with their reason.
///
/// ```
/// # use surecall_approvals::{Decision, Reviewer};
/// let decision = Decision::deny(Reviewer::new("alice").in_groups(["finance"])).because("wrong customer");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    action: Action,
    by: Reviewer,
    reason: Option<String>,
    seen: Option<Digest>,
}

impl Decision {
    /// `by` takes `action`.
    pub fn new(action: Action, by: Reviewer) -> Self {
        Self { action, by, reason: None, seen: None }
    }

    /// See [`Action::Approve`].
    pub fn approve(by: Reviewer) -> Self {
        Self::new(Action::Approve, by)
    }

    /// See [`Action::Deny`].
    pub fn deny(by: Reviewer) -> Self {
        Self::new(Action::Deny, by)
    }

    /// Gives the reason. A blank one counts as none. The agent is told the reason for a denial.
    pub fn because(self, reason: impl AsRef<str>) -> Self {
        Self { reason: Some(reason.as_ref().trim().to_owned()).filter(|it| !it.is_empty()), ..self }
    }

    /// Applies only to the request with this [`fingerprint`](Request::fingerprint).
    pub fn having_seen(self, fingerprint: Digest) -> Self {
        Self { seen: Some(fingerprint), ..self }
    }
}

/// Why a decision was not taken. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Refusal {
    #[error("it is {0}, no longer pending; {next}", next = what_follows(*.0))]
    NotPending(State),
    #[error("it is not the request that was shown; look at it again")]
    NotAsSeen,
    #[error("{who} is not qualified to do that; it takes {takes}")]
    Unqualified { who: String, takes: String },
    #[error("the agent acts for {0}, and the rule bars them from approving; ask another reviewer")]
    Barred(String),
    #[error("{0} has approved it already; it needs someone else")]
    AlreadyApproved(String),
    #[error("the decision names no person")]
    Nameless,
    #[error("that needs a reason")]
    NeedsReason,
    #[error("the reason is longer than {LONGEST_REASON} characters; shorten it")]
    LongReason,
    #[error("its rule does not allow break-glass")]
    NoBreakGlass,
    #[error("it is {0}, so there is no grant to revoke")]
    NoGrant(State),
    #[error("it has no open break-glass review")]
    NoReview,
    #[error("whoever broke the glass cannot close its review; ask someone else")]
    OwnReview,
    #[error("nothing has run under it, or its rollback is recorded already")]
    NothingToRollBack,
}

fn what_follows(state: State) -> &'static str {
    match state {
        State::Approved => "the agent's next call runs, unless you revoke it",
        _ => "only a new call by the agent can make another request",
    }
}

impl Request {
    /// Whether `person` could take `action` now, given a reason.
    pub fn allows(&self, action: Action, person: &Reviewer) -> Result<(), Refusal> {
        let route = &self.proposal.route;
        let require = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };
        let unqualified = |takes| Refusal::Unqualified { who: one_line(&person.name), takes };
        let qualified = |is_so| require(is_so, unqualified(self.deciders()));
        let is_user = self.acts_for(person);
        let pending = require(self.state == State::Pending, Refusal::NotPending(self.state));
        let not_barred = require(!(route.bar_user && is_user), Refusal::Barred(one_line(&person.name)));
        let oversees = route.qualifies(person, usize::MAX) || route.break_glass_for(person).is_some();

        require(!person.name.is_empty(), Refusal::Nameless)?;
        match action {
            Action::Approve if self.confirms(person) => pending,
            Action::Approve => {
                pending.and(not_barred).and(qualified(self.reviews(person)))?;
                require(!self.has_approved(person), Refusal::AlreadyApproved(one_line(&person.name)))
            }
            Action::Deny => pending.and(qualified(self.reviews(person) || self.confirms(person) || is_user)),
            Action::Revoke => {
                let may_send = match self.state {
                    State::Approved | State::Used => true,
                    State::Lapsed => !self.is_unused(),
                    _ => false,
                };
                require(may_send, Refusal::NoGrant(self.state)).and(qualified(oversees || is_user))
            }
            Action::BreakGlass => {
                let glass = pending.and(route.break_glass.as_ref().ok_or(Refusal::NoBreakGlass))?;
                require(route.break_glass_for(person).is_some(), unqualified(glass.people.join(", ")))
                    .and(not_barred)
            }
            Action::CloseReview => {
                let open =
                    self.emergency.as_ref().filter(|_| self.awaits_review()).ok_or(Refusal::NoReview)?;
                require(!person.is(&open.broken.by), Refusal::OwnReview)
                    .and(qualified(oversees))
                    .and(not_barred)
            }
            Action::RecordRollback => {
                let ran = self.grant.is_some_and(|grant| grant.uses > 0);
                require(ran && self.rollback.is_none(), Refusal::NothingToRollBack).and(qualified(oversees))
            }
        }
    }

    /// Takes a person's decision.
    pub fn decide(&mut self, decision: &Decision, now: Timestamp) -> Result<(), Refusal> {
        self.advance(now);
        let Decision { action, by, reason, seen } = decision;
        if seen.is_some_and(|seen| seen != self.fingerprint()) {
            return Err(Refusal::NotAsSeen);
        }
        self.allows(*action, by)?;
        match reason {
            Some(reason) if reason.chars().count() > LONGEST_REASON => return Err(Refusal::LongReason),
            None if !matches!(action, Action::Approve | Action::Deny | Action::Revoke) => {
                return Err(Refusal::NeedsReason);
            }
            _ => {}
        }

        let vote = Vote { by: by.name.clone(), via: by.via.clone(), reason: reason.clone(), at: now };
        let kind = match action {
            Action::Approve => {
                let (confirms, reviews) = (self.confirms(by), self.reviews(by) && !self.has_approved(by));
                self.confirmation = self.confirmation.take().or_else(|| confirms.then(|| vote.clone()));
                self.approvals.extend(reviews.then(|| vote.clone()));
                self.grant_if_agreed(now);
                if reviews { Kind::Approved } else { Kind::Confirmed }
            }
            Action::Deny => self.deny(&vote),
            Action::Revoke => {
                self.close(State::Revoked);
                Kind::Revoked
            }
            Action::BreakGlass => {
                let life = self.proposal.route.break_glass_for(by).ok_or(Refusal::NoBreakGlass)?.life;
                self.open_grant(self.proposal.validity.and(Validity { life, ..Validity::ONCE }), now);
                self.emergency = Some(Emergency { broken: vote.clone(), reviewed: None });
                Kind::GlassBroken
            }
            Action::CloseReview => {
                self.emergency.as_mut().ok_or(Refusal::NoReview)?.reviewed = Some(vote.clone());
                Kind::Reviewed
            }
            Action::RecordRollback => {
                self.rollback = Some(vote.clone());
                Kind::RolledBack
            }
        };
        self.log(kind, now).people = vec![vote];
        Ok(())
    }

    /// Takes the answer that the client's user gave through the client. Only the client vouches for them,
    /// so it never counts as a reviewer's.
    pub fn answer(&mut self, agrees: bool, now: Timestamp) -> Result<(), Refusal> {
        self.advance(now);
        if self.state != State::Pending {
            return Err(Refusal::NotPending(self.state));
        }
        if !self.awaits_user() {
            return Err(Refusal::Unqualified { who: "the client's user".into(), takes: self.deciders() });
        }
        let by = self.proposal.asked.user.clone().unwrap_or_else(|| "the user".into());
        let vote = Vote { by, via: Some("client".into()), reason: None, at: now };
        let kind = if agrees {
            self.confirmation = Some(vote.clone());
            self.grant_if_agreed(now);
            Kind::Confirmed
        } else {
            self.deny(&vote)
        };
        self.log(kind, now).people = vec![vote];
        Ok(())
    }

    /// Who may decide it now, in words.
    pub fn deciders(&self) -> String {
        match (self.proposal.confirm, &self.proposal.asked.user) {
            (Confirm::Only, Some(user)) => one_line(user),
            (Confirm::Only, None) => "the user".into(),
            _ => {
                let panels = self.proposal.route.panels(self.escalations).map(ToString::to_string);
                panels.collect::<Vec<_>>().join(", ")
            }
        }
    }

    fn acts_for(&self, person: &Reviewer) -> bool {
        self.proposal.asked.user.as_deref().is_some_and(|user| person.is(user))
    }

    fn reviews(&self, person: &Reviewer) -> bool {
        let Self { proposal, escalations, .. } = self;
        let barred = proposal.route.bar_user && self.acts_for(person);
        proposal.confirm != Confirm::Only && !barred && proposal.route.qualifies(person, *escalations)
    }

    /// A client that cannot ask its user leaves them the terminal. Where the call names no user, and no
    /// rule names reviewers, the person at the terminal is working alone.
    fn confirms(&self, person: &Reviewer) -> bool {
        let alone = self.proposal.route.panel.is_open();
        self.lacks_confirmation() && self.proposal.asked.user.as_deref().map_or(alone, |user| person.is(user))
    }

    fn has_approved(&self, person: &Reviewer) -> bool {
        self.approvals.iter().any(|vote| person.is(&vote.by))
    }

    fn grant_if_agreed(&mut self, now: Timestamp) {
        if self.approvals_needed() == 0 && !self.lacks_confirmation() {
            self.open_grant(self.proposal.validity, now);
        }
    }

    fn deny(&mut self, vote: &Vote) -> Kind {
        self.close(State::Denied);
        self.denial = Some(vote.clone());
        Kind::Denied
    }
}
