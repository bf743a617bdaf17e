//! From a verdict to what is done about it: by the stack, by the caller and by a person.

use std::time::Duration;

use crate::{Code, Delivery, Effect, EffectClass, Layer, Status, Verdict, names::names};

/// What the stack may do after an attempt. The layers add the limits: how often, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The call succeeded.
    Done,
    /// Send it again after a backoff.
    Retry {
        /// Not sooner than this.
        after: Duration,
    },
    /// Send it again at once, on a new session.
    NewSession,
    /// Refresh the token, and send it again.
    Refresh,
    /// Do not send it again: look at the destination.
    Reconcile,
    /// Something is outstanding.
    Wait,
    /// Nothing more can be done without this person.
    Stop(Authority),
}

names! {
    /// Who must act on a failure.
    #[non_exhaustive]
    Authority {
        /// Runs the server, the network or surecall.
        Operator = "operator",
        /// Can sign in again.
        CredentialOwner = "credential_owner",
        /// Can grant more access.
        ScopeAdministrator = "scope_administrator",
        /// Maintains the tool.
        ToolOwner = "tool_owner",
        /// Approves calls.
        Reviewer = "reviewer",
    }
}

names! {
    /// What the caller should do with a final verdict.
    #[non_exhaustive]
    Next {
        /// Carry on: it worked.
        None = "none",
        /// Nothing changed, and the same call may work later.
        RetryLater = "retry_later",
        /// The same call would fail again.
        FixRequest = "fix_request",
        /// Find out whether it happened before anything is sent again.
        CheckDestination = "check_destination",
        /// It took effect, wholly or in part.
        DoNotRepeat = "do_not_repeat",
        /// A person must sign in.
        SignIn = "sign_in",
        /// A person must grant the required scope.
        GrantScope = "grant_scope",
        /// A person must change something, or has said no.
        AskPerson = "ask_person",
        /// Something is outstanding.
        Wait = "wait",
    }
}

impl Step {
    /// The step after an attempt with this verdict. No other place decides that a resend is safe.
    pub fn after(verdict: &Verdict, class: EffectClass) -> Self {
        let Some(code) = verdict.code else { return Self::Done };
        let harmless =
            matches!(verdict.delivery, Delivery::NotSent | Delivery::Refused) || class != EffectClass::Write;
        match code {
            _ if verdict.status == Status::Waiting => Self::Wait,
            Code::SessionExpired if harmless => Self::NewSession,
            Code::InvalidToken if harmless => Self::Refresh,
            Code::SpawnFailed
            | Code::Unreachable
            | Code::ConnectionLost
            | Code::RateLimited
            | Code::Unavailable
            | Code::ServerError
                if harmless =>
            {
                Self::Retry { after: verdict.retry_after().unwrap_or_default() }
            }
            _ if verdict.status == Status::Uncertain => Self::Reconcile,
            _ => Self::Stop(code.authority()),
        }
    }
}

impl Code {
    /// Who must act when calls keep ending with this code.
    pub const fn authority(self) -> Authority {
        match self {
            Self::InvalidToken | Self::Redirected | Self::SignInPending => Authority::CredentialOwner,
            Self::InsufficientScope => Authority::ScopeAdministrator,
            Self::ApprovalPending | Self::ApprovalDenied | Self::TooManyPending => Authority::Reviewer,
            Self::MethodNotFound | Self::InvalidParams | Self::InputRequired | Self::TaskRunning => {
                Authority::ToolOwner
            }
            _ => match self.layer() {
                Some(Layer::Execution | Layer::Outcome) => Authority::ToolOwner,
                _ => Authority::Operator,
            },
        }
    }
}

impl Verdict {
    /// What the caller should do.
    pub fn next(&self) -> Next {
        let Some(code) = self.code else { return Next::None };
        match (self.effect, code) {
            _ if self.status == Status::Waiting => Next::Wait,
            (Effect::Unknown, _) => Next::CheckDestination,
            (Effect::Applied | Effect::Partial, _) | (_, Code::RepeatHeld) => Next::DoNotRepeat,
            (_, Code::InvalidToken | Code::Redirected) => Next::SignIn,
            (_, Code::InsufficientScope) => Next::GrantScope,
            (
                _,
                Code::Forbidden
                | Code::ToolDisabled
                | Code::GateUnavailable
                | Code::InvalidConfig
                | Code::ApprovalDenied
                | Code::TooManyPending
                | Code::SpawnFailed
                | Code::LedgerUnavailable
                | Code::HandshakeFailed
                | Code::InvalidOutput,
            ) => Next::AskPerson,
            (
                _,
                Code::MethodNotFound
                | Code::InvalidParams
                | Code::InvalidRequest
                | Code::TooLarge
                | Code::OperationConflict
                | Code::ToolError
                | Code::Partial,
            ) => Next::FixRequest,
            _ => Next::RetryLater,
        }
    }
}
