//! What a look at the destination found, and what that does to a verdict.

use serde::{Deserialize, Serialize};

use crate::{Code, Effect, Status, Timestamp, Verdict, names::names};

/// What a verifier found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Finding {
    /// The promised outcome is there.
    Present(Verification),
    /// The record is there, and some of the requested values are not. The text says which, by name.
    Partial(String),
    /// The destination answered, and has no sign of it.
    Absent,
    /// Nothing speaks against the outcome, and nothing proves it: a check on the result itself passed.
    Plausible(Verification),
    /// The destination could not be asked, or its answer proves nothing. The text says why, and quotes
    /// no argument, result or absolute path.
    CannotTell(String),
}

/// How an outcome was seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// The kind of verifier, such as `read_back`, `file` or `human`.
    pub method: String,
    /// How much the evidence proves.
    pub confidence: Confidence,
    /// When the destination was seen to hold the outcome.
    pub evidence_time: Timestamp,
}

impl Verification {
    /// Evidence by `method`, from `evidence_time`.
    pub fn new(method: impl Into<String>, confidence: Confidence, evidence_time: Timestamp) -> Self {
        Self { method: method.into(), confidence, evidence_time }
    }
}

names! {
    /// How much a piece of evidence proves.
    Confidence {
        /// It comes from the tool's own result.
        Low = "low",
        /// It is a judge's opinion.
        Medium = "medium",
        /// The destination itself, or a person, says so.
        High = "high",
    }
}

names! {
    /// Whether a record that is found after a write can be put down to it.
    Baseline {
        /// Yes: it was not there before, or the lookup is tied to this call by time, result or key.
        Clear = "clear",
        /// Only if it is whole: part of it was there before.
        PartlyThere = "partly_there",
        /// No: it was there before.
        AlreadyThere = "already_there",
        /// No: nobody could tell what was there before.
        Unknown = "unknown",
    }
}

impl Baseline {
    /// The baseline that a look before the write gives.
    pub fn from_look(before: &Finding) -> Self {
        match before {
            Finding::Absent => Self::Clear,
            Finding::Partial(_) => Self::PartlyThere,
            Finding::Present(_) => Self::AlreadyThere,
            Finding::Plausible(_) | Finding::CannotTell(_) => Self::Unknown,
        }
    }

    /// Whether `finding` shows something that this call did.
    fn credits(self, finding: &Finding) -> bool {
        match finding {
            Finding::Present(_) => self <= Self::PartlyThere,
            Finding::Partial(_) => self == Self::Clear,
            _ => false,
        }
    }
}

impl Verdict {
    /// Whether a look at the destination could change this verdict.
    pub fn wants_a_look(&self) -> bool {
        self.status == Status::Unverified
            || (self.effect == Effect::Unknown && self.status != Status::Waiting)
    }

    /// This verdict, after the last look of the settling time.
    #[must_use]
    pub fn after_look(self, finding: Finding, baseline: Baseline) -> Self {
        let ours = baseline.credits(&finding);
        match (self.status, finding) {
            (Status::Unverified | Status::Uncertain, Finding::Present(seen)) if ours => self.verified(seen),
            (Status::Unverified, Finding::Plausible(seen)) => Self { verification: Some(seen), ..self },
            (Status::Unverified, Finding::Partial(rest)) => {
                let cause = format!("the tool reported success, but the destination differs: {rest}");
                self.unmet(Code::Missing, cause, if ours { Effect::Partial } else { Effect::Unknown })
            }
            (Status::Unverified, Finding::Absent) => {
                let cause = "the tool reported success, but the destination has no sign of it";
                self.unmet(Code::Missing, cause.into(), Effect::Unknown)
            }
            (Status::Unverified, Finding::CannotTell(why)) => self.inconclusive(&why),

            // The tool's own word, or the lost reply, stays the cause: the look only fills in the effect.
            (Status::Failed, Finding::Present(seen)) if ours => {
                Self { effect: Effect::Applied, verification: Some(seen), ..self }
            }
            (Status::Failed, Finding::Partial(_)) if ours => Self { effect: Effect::Partial, ..self },
            _ => self,
        }
    }

    /// This failure with an unknown effect, when its repeat has looked again.
    ///
    /// Only a verdict with no effect lets the repeat run.
    #[must_use]
    pub fn after_second_look(self, finding: Finding, baseline: Baseline) -> Self {
        let ours = baseline.credits(&finding);
        match finding {
            Finding::Present(seen) if ours => self.verified(seen),
            Finding::Partial(_) if ours => Self { status: Status::Failed, effect: Effect::Partial, ..self },
            Finding::Absent => Self { status: Status::Failed, effect: Effect::None, ..self },
            Finding::Partial(_) if baseline == Baseline::PartlyThere => {
                Self { status: Status::Failed, effect: Effect::None, ..self }
            }
            Finding::CannotTell(why) => self.inconclusive(&why),
            _ => self.inconclusive("what it finds may have been there before the call"),
        }
    }

    fn inconclusive(self, why: &str) -> Self {
        let unmet =
            self.unmet(Code::Inconclusive, format!("the verifier cannot tell: {why}"), Effect::Unknown);
        Self { status: Status::Uncertain, ..unmet }
    }

    /// A failure of the outcome. A read has no effect, whatever became of it.
    fn unmet(self, code: Code, cause: String, effect: Effect) -> Self {
        let effect = if self.effect == Effect::None { Effect::None } else { effect };
        let seen = self.layers.last_passed();
        Self { effect, ..self }.stopped(code, seen, cause)
    }
}
