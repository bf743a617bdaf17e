//! What a call may do, given the newest request for its subject.

use std::sync::Arc;

use surecall_health_core::{ApprovalRef, Code, Timestamp, Verdict, text::one_line};

use crate::{Proposal, Request, State, audit::Kind};

/// What a gated call brings to the journal, which settles it in the transaction that records the intent.
#[derive(Clone, Debug)]
pub enum Claim {
    /// It may run under a grant for this proposal.
    Propose {
        /// The call and its terms, as they are now.
        proposal: Arc<Proposal>,
        /// What this very call has been held for.
        awaited: Option<Awaited>,
    },
    /// No rule covers it, but it has been held for this.
    Ungated(Awaited),
    /// Nothing may be sent, for this reason. The journal is still asked, since an earlier operation that
    /// this call repeats may be in doubt, and "nothing was changed" would then be false.
    Blocked(Arc<Verdict>),
}

/// What a call has been held for. It has been in flight all that time, so it shares the end of an identical
/// call that was held with it, even if that one's caller has been told already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// The decision on the request with this id.
    Request(String),
    /// A gateway's word on the operation with this id.
    Operation(String),
}

impl Claim {
    /// What the call has been held for, if it may still run.
    pub fn awaited(&self) -> Option<&Awaited> {
        match self {
            Self::Propose { awaited, .. } => awaited.as_ref(),
            Self::Ungated(awaited) => Some(awaited),
            Self::Blocked(_) => None,
        }
    }
}

/// What a request means for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It runs, and has taken one use of the grant.
    Granted,
    /// It waits.
    Pending,
    /// It is told of the denial.
    Denied,
    /// The request is no use to it, so it needs a new one.
    Closed,
}

impl Request {
    /// A call proposes to run as `operation`.
    pub fn claim(&mut self, proposal: &Proposal, operation: &str, now: Timestamp) -> Standing {
        self.advance(now);
        if self.proposal.subject != proposal.subject {
            return Standing::Closed;
        }
        match (self.state, self.proposal.outdated_by(proposal), &mut self.grant) {
            (State::Denied, ..) if !self.denial_told => {
                self.denial_told = true;
                Standing::Denied
            }
            (State::Pending | State::Approved, Some(why), _) => {
                self.close(State::Superseded);
                self.log(Kind::Superseded, now).note = Some(why.into());
                Standing::Closed
            }
            (State::Pending, ..) => {
                self.repeats = self.repeats.saturating_add(1);
                Standing::Pending
            }
            (State::Approved, _, Some(grant)) => {
                grant.uses = grant.uses.saturating_add(1);
                if grant.validity.uses.is_some_and(|limit| grant.uses >= limit.get()) {
                    self.close(State::Used);
                }
                let event = self.log(Kind::Executed, now);
                event.operation = Some(operation.into());
                event.allowed_by = Some(proposal.rule.clone());
                Standing::Granted
            }
            _ => Standing::Closed,
        }
    }

    /// Whether an operation that began under this grant may be sent again. It needs no further use of it.
    pub fn still_covers(&self, proposal: &Proposal) -> bool {
        matches!(self.state, State::Approved | State::Used | State::Lapsed)
            && self.proposal.subject == proposal.subject
            && self.proposal.outdated_by(proposal).is_none()
    }

    /// What a call that this request holds back is told.
    pub fn verdict(&self) -> Verdict {
        let id = &self.id;
        let mut verdict = match &self.denial {
            Some(denial) => {
                let reason = denial.reason.as_deref().map(|reason| format!(" ({})", one_line(reason)));
                Verdict::not_sent(
                    Code::ApprovalDenied,
                    format!("a person denied it{}", reason.unwrap_or_default()),
                )
            }
            None => {
                let who = if self.awaits_user() { "the user must confirm" } else { "a person must approve" };
                let cause =
                    format!("it was not sent, because {who} it first (`surecall approvals show {id}`)");
                Verdict::not_sent(Code::ApprovalPending, cause)
            }
        };
        verdict.approval = Some(ApprovalRef { id: id.clone() });
        verdict
    }
}

impl Proposal {
    /// Why no request may be made for this, given how many the agent has `pending`.
    pub fn refusal(&self, pending: u64) -> Option<Verdict> {
        if self.route.bar_user && self.asked.user.is_none() {
            let cause = "its rule bars the person whom the agent acts for from approving, and the call names \
                         no such person in `_meta[\"surecall/user\"]`";
            return Some(Verdict::not_sent(Code::GateUnavailable, cause));
        }
        let cause = format!("this agent has {pending} requests waiting for a person, which is the limit");
        (pending >= self.max_pending.into()).then(|| Verdict::not_sent(Code::TooManyPending, cause))
    }
}
