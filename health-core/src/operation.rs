//! The journal's rules: what a write may do, given what became of the last one like it.
//!
//! A store keeps [`Operation`]s and applies these functions to them, each in one transaction.

mod brief;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::brief::Brief;
use crate::{
    Baseline, Code, Confidence, Digest, Effect, EffectClass, Json, Repeat, Status, Timestamp, Verdict,
    Verification,
};

/// A process that shares a ledger. The ledger knows whether it is alive.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner(pub String);

/// A write that is about to be sent, as the journal keeps it: without its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The id that it gets if it is a new operation.
    pub id: String,
    /// Who asks.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// The tool's name.
    pub tool: String,
    /// Equal for writes that repeat each other.
    pub identity: Digest,
    /// Of the tool and all its arguments.
    pub arguments: Digest,
    /// Whether the caller named the operation. A name that succeeded must be kept for good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    /// The class that it is sent as.
    pub class: EffectClass,
    /// The idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Json>,
    /// The fields by which a person can recognise it: an object, keyed by the tool's `show` pointers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<Json>,
    /// Whether the tool has a verifier.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verifiable: bool,
    /// How long a success that nobody heard, or a failure with an effect, holds its repeats.
    pub repeat_window: Duration,
    /// How long ago its caller asked. It cannot have known of a success that came since.
    #[serde(skip)]
    pub waited: Duration,
}

/// One write, through all its attempts and repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operation {
    /// What was asked.
    pub intent: Intent,
    /// When it was first asked.
    pub started_at: Timestamp,
    /// When its verdict last changed.
    pub updated_at: Timestamp,
    /// Who is sending or reconciling it now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<Owner>,
    /// Who still listens for the answer to an open attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<Owner>,
    /// The last word on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Whether a caller is known to have been told of its success.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub heard: bool,
    /// What the destination held before it.
    pub baseline: Baseline,
    /// Set once the tool has answered with a failure: nothing is still running, so absent means absent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub answered: bool,
    /// Set if it took over its key from an operation that failed, and may have committed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub key_in_doubt: bool,
    /// Set while its caller knows only that it is uncertain, though a late answer has said that it failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failure_untold: bool,
    /// The approval that it runs under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// A person's word on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
}

/// A person's word on an operation in doubt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution {
    /// Whether the write happened.
    pub applied: bool,
    /// Who says so.
    pub by: String,
    /// Why.
    pub reason: Option<String>,
}

/// What a write may do.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "one is made for each write, and taken apart at once")]
pub enum Admission {
    /// The caller runs this operation now. The store must have it on disk first.
    Run(Box<Operation>, Mode),
    /// A live process runs this operation. Wait for it to end.
    Join(Box<Operation>),
    /// Nothing is sent, and the caller is told this.
    Hold(Verdict),
}

/// How an admitted operation is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It is new, so it needs a grant of its own if it is gated.
    New,
    /// It was waiting, for input or on a gateway, and is sent again under its key and grant.
    Continue,
    /// It is uncertain: look at the destination, and send it again only where that is safe.
    Reconcile,
    /// Its grant no longer holds, or its failure is yet to be told: look if in doubt, and send nothing.
    LookOnly,
    /// It failed with an unknown effect: look again, and send nothing.
    LookAgain,
}

/// Why a person's word was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// A live process is sending or reconciling it.
    #[error("it is in flight; wait for it to end, then look again")]
    InFlight,
    /// Its outcome is known.
    #[error("it is not in doubt: it ended {0}, with effect {1}")]
    NotInDoubt(Status, Effect),
}

impl Intent {
    /// Decides what this write may do. `last` is the newest operation of the same identity, after
    /// [`Operation::notice_deaths`].
    pub fn admit(self, last: Option<Operation>, me: &Owner, now: Timestamp) -> Admission {
        let Some(last) = last else { return self.start(me, now) };
        let same = last.intent.arguments == self.arguments;
        if self.named && !same {
            let cause = "an operation of this name was asked for with another tool or other arguments";
            return Admission::Hold(last.label(Verdict::not_sent(Code::OperationConflict, cause)));
        }
        let Some(verdict) = last.verdict.as_ref().filter(|_| last.runner.is_none()) else {
            return Admission::Join(last.into());
        };
        let age = now.duration_since(last.updated_at).try_into().unwrap_or(Duration::ZERO);
        let overlapped = (last.updated_at..last.updated_at + self.waited).contains(&now);
        let recent = self.named || age < self.repeat_window;

        let mode = match (verdict.status, verdict.effect) {
            (Status::Uncertain, _) if last.answered => Some(Mode::LookAgain),
            (Status::Uncertain, _) => Some(Mode::Reconcile),
            (Status::Waiting, _) if verdict.code == Some(Code::TaskRunning) => None,
            (Status::Waiting, Effect::Unknown) => Some(Mode::Continue),
            (Status::Waiting, _) if recent && same => Some(Mode::Continue),
            _ if !recent => return self.start(me, now),
            (Status::Verified | Status::Unverified, _) if self.named => None,
            (Status::Verified | Status::Unverified, Effect::Applied) if !last.heard || overlapped => None,
            (Status::Failed, Effect::Applied | Effect::Partial) => None,
            // A call that cannot be sent has no verifier, and must not erase the need to look.
            (Status::Failed, Effect::Unknown) if self.verifiable || last.intent.verifiable => {
                Some(Mode::LookAgain)
            }
            // Only a caller that was told plainly of the failure may send it again.
            (Status::Failed, Effect::Unknown) if last.failure_untold => Some(Mode::LookOnly),
            // The tool may have committed before it failed, and only the same key lets it notice. That
            // stays so however many refusals come in between.
            (Status::Failed, effect) if same && last.intent.key.is_some() => {
                let key_in_doubt =
                    effect == Effect::Unknown || (last.key_in_doubt && last.resolution.is_none());
                let key = if key_in_doubt { last.intent.key } else { self.key.clone() };
                let operation = Operation::new(Self { key, ..self }, Some(me.clone()), now);
                let operation = Operation { key_in_doubt, ..operation };
                return Admission::Run(operation.into(), Mode::New);
            }
            _ => return self.start(me, now),
        };
        match mode {
            // A reworded repeat of a failure is never sent as that operation, but may find it absent.
            Some(mode) if same || mode == Mode::LookAgain => {
                let (runner, answered) = (Some(me.clone()), mode == Mode::LookAgain);
                Admission::Run(Operation { runner, answered, failure_untold: false, ..last }.into(), mode)
            }
            _ => Admission::Hold(last.told_to_repeat(verdict.clone(), same)),
        }
    }

    fn start(self, me: &Owner, now: Timestamp) -> Admission {
        Admission::Run(Operation::new(self, Some(me.clone()), now).into(), Mode::New)
    }
}

impl Operation {
    fn new(intent: Intent, runner: Option<Owner>, now: Timestamp) -> Self {
        Self {
            intent: Intent { waited: Duration::ZERO, ..intent },
            started_at: now,
            updated_at: now,
            runner,
            listener: None,
            verdict: None,
            heard: false,
            baseline: Baseline::Unknown,
            answered: false,
            key_in_doubt: false,
            failure_untold: false,
            approval: None,
            resolution: None,
        }
    }

    /// The id in verdicts and on the command line.
    pub fn id(&self) -> &str {
        &self.intent.id
    }

    /// Whether a person is needed to say if it happened.
    pub fn is_in_doubt(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.status == Status::Uncertain)
    }

    /// Whether a live process may yet learn how it ended.
    pub fn is_open(&self) -> bool {
        self.runner.is_some() || self.listener.is_some()
    }

    /// Whether it may age out: nobody works on it, it is not in doubt, and no name depends on it.
    pub fn may_be_forgotten(&self) -> bool {
        let took_effect = self.verdict.as_ref().is_some_and(|verdict| verdict.effect != Effect::None);
        !(self.is_open() || self.is_in_doubt() || self.intent.named && took_effect)
    }

    /// Makes an operation uncertain if whoever had it open is gone.
    pub fn notice_deaths(&mut self, mut is_alive: impl FnMut(&Owner) -> bool) {
        let runner_died = self.runner.take_if(|owner| !is_alive(owner)).is_some();
        let listener_died = self.listener.take_if(|owner| !is_alive(owner)).is_some();
        let cut_short = match &self.verdict {
            None => runner_died,
            Some(verdict) if verdict.code == Some(Code::TaskRunning) => runner_died || listener_died,
            Some(verdict) => runner_died && verdict.status == Status::Waiting,
        };
        if cut_short && self.intent.class == EffectClass::Read {
            self.verdict =
                Some(self.label(Verdict::not_sent(Code::Interrupted, "the process that sent it ended")));
        } else if cut_short {
            self.verdict = Some(self.label(Verdict::interrupted()));
        }
    }

    /// The runner is done. With `still_open`, it goes on listening for a late answer.
    pub fn settle(&mut self, verdict: Verdict, still_open: bool, now: Timestamp) {
        let runner = self.runner.take();
        if still_open {
            self.listener = runner;
        }
        // A late answer may have come while the runner was looking.
        if !self.verdict.as_ref().is_some_and(Verdict::is_success) {
            self.record(verdict, now);
        }
    }

    /// The open attempt has ended, with this verdict.
    pub fn settle_late(&mut self, verdict: Verdict, now: Timestamp) {
        self.listener = None;
        let Some(current) = &self.verdict else { return };
        let took_effect = matches!(verdict.effect, Effect::Applied | Effect::Partial);
        let news = match current.status {
            Status::Verified | Status::Unverified => false,
            Status::Waiting => true,
            // One that may be sent again can have had other attempts since, whose doubt stands.
            Status::Uncertain if self.intent.class == EffectClass::Write => {
                verdict.status != Status::Uncertain || verdict.code == Some(Code::Inconclusive)
            }
            Status::Uncertain | Status::Failed => took_effect,
        };
        if news {
            self.failure_untold = current.status == Status::Uncertain && verdict.status == Status::Failed;
            self.record(verdict, now);
        }
    }

    /// Takes a person's word. Their caller was told `uncertain`, so a success counts as not heard.
    pub fn resolve(&mut self, resolution: Resolution, now: Timestamp) -> Result<(), ResolveError> {
        let Some(verdict) = self.verdict.clone().filter(|_| self.runner.is_none()) else {
            return Err(ResolveError::InFlight);
        };
        if verdict.effect != Effect::Unknown {
            return Err(ResolveError::NotInDoubt(verdict.status, verdict.effect));
        }
        let verdict = if resolution.applied {
            verdict.verified(Verification::new("human", Confidence::High, now))
        } else {
            Verdict::not_sent(Code::NotApplied, "a person says that the write did not happen")
        };
        self.record(verdict, now);
        self.resolution = Some(resolution);
        Ok(())
    }

    /// What a repeat that is not sent is told, given this operation's `verdict`. A repeat that does not
    /// have the `same` arguments is never told that it succeeded.
    pub fn told_to_repeat(&self, verdict: Verdict, same: bool) -> Verdict {
        let verdict = if same || verdict.status == Status::Uncertain {
            verdict
        } else {
            let cause = format!(
                "that one had other arguments, and is {} with effect {}",
                verdict.status, verdict.effect
            );
            Verdict::not_sent(Code::RepeatHeld, cause)
        };
        Verdict { attempts: 0, repeat: Some(Repeat { first_at: self.started_at }), ..self.label(verdict) }
    }

    /// Adds the ids of this operation and its approval to `verdict`.
    pub fn label(&self, verdict: Verdict) -> Verdict {
        let approval = self.approval.clone().map(|id| crate::ApprovalRef { id });
        Verdict { operation: Some(self.intent.id.clone()), approval, ..verdict }
    }

    fn record(&mut self, verdict: Verdict, now: Timestamp) {
        self.verdict = Some(Verdict { repeat: None, ..self.label(verdict) });
        self.updated_at = now;
    }
}
