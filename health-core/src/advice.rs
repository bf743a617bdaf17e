//! A verdict in words that a model can act on: what happened, whether anything changed, what to do next.

use std::fmt;

use crate::{Code, Effect, Next, Status, Verdict};

impl Verdict {
    /// Whether anything changed, as a sentence.
    pub fn change(&self) -> &'static str {
        match self.effect {
            Effect::None => "Nothing was changed.",
            Effect::Applied if self.is_success() => "The work is done.",
            Effect::Applied => "The change was made all the same.",
            Effect::Partial => "Only part of the change was made.",
            Effect::Unknown if self.status == Status::Failed => "The change may have been made all the same.",
            Effect::Unknown => "The change may have been made, or may still be under way.",
        }
    }

    /// What to do next, as a sentence.
    pub fn advice(&self) -> String {
        let wait = self.retry_after().map(|wait| wait.as_secs_f64().ceil());
        match (self.next(), wait) {
            (Next::None, _) => "Do not send it again.".into(),
            (Next::RetryLater, Some(wait)) => format!("Try again in {wait} s, and not sooner."),
            (Next::RetryLater, None) => "It is safe to try again later.".into(),
            (Next::FixRequest, _) => "Correct the call before you send it again.".into(),
            (Next::CheckDestination, _) if self.status == Status::Failed => {
                "Check whether it was before you send the call again.".into()
            }
            (Next::CheckDestination, _) => match &self.operation {
                Some(id) => format!(
                    "Do not redo it in another way. Check the destination; a person then settles it with \
                     `surecall operations resolve {id} applied` (or `not-applied`)."
                ),
                None => "Check the destination before you send the call again.".into(),
            },
            (Next::DoNotRepeat, _) => "Do not send it again; deal only with what is left.".into(),
            (Next::SignIn, _) => "A person must sign in; retrying will not help until then.".into(),
            (Next::GrantScope, _) => {
                "A person must grant the missing scope; retrying will not help until then.".into()
            }
            (Next::AskPerson, _) => "Tell the user; do not retry or work around it.".into(),
            (Next::Wait, _) if self.code == Some(Code::InputRequired) => {
                "Send the call again with the requested input.".into()
            }
            (Next::Wait, wait) => format!(
                "Do not loop, and do not work around it. Tell the user, and send exactly the same call again \
                 when they say so, or in {} s at the earliest.",
                wait.unwrap_or(60.0)
            ),
        }
    }
}

/// The whole verdict as a short paragraph.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(repeat) = self.repeat {
            write!(f, "This call repeats one made at {:.0}, and was not sent again. ", repeat.first_at)?;
        }
        let cause = self.cause.as_deref().unwrap_or_default();
        let stop = if cause.ends_with(['.', '?']) { "" } else { "." };
        match self.status {
            Status::Verified => {
                f.write_str("The call succeeded, and its outcome was seen at the destination.")?
            }
            Status::Unverified => f.write_str("The tool reported success.")?,
            Status::Failed => write!(f, "The call failed: {cause}{stop}")?,
            Status::Uncertain => write!(f, "It is not known whether the call succeeded: {cause}{stop}")?,
            Status::Waiting => write!(f, "The call is not done yet: {cause}{stop}")?,
        }
        write!(f, " {} {}", self.change(), self.advice())
    }
}
