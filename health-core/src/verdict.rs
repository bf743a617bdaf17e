//! What surecall says about a call.

use std::{sync::LazyLock, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Code, Delivery, Json, Layer, Layers, Next, Timestamp, Verification, names::names};

names! {
    /// How a call ended.
    Status {
        /// A verifier, or a person, saw the promised outcome.
        Verified = "verified",
        /// The tool reported success, and there is no evidence either way.
        Unverified = "unverified",
        /// A layer failed, or a reviewer said no.
        Failed = "failed",
        /// A write may or may not have happened.
        Uncertain = "uncertain",
        /// Nothing ran or finished yet.
        Waiting = "waiting",
    }
}

names! {
    /// What the call changed. A tool can fail after it committed, so this stands apart from the status.
    Effect {
        /// Nothing.
        None = "none",
        /// All that was asked.
        Applied = "applied",
        /// Some of it.
        Partial = "partial",
        /// Nobody knows.
        Unknown = "unknown",
    }
}

/// How a call ended, at which layer, and whether anything changed.
///
/// It holds no arguments, results, tokens or words of the server, so it may be logged and stored.
///
/// ```
/// # use surecall_health_core::{Code, Effect, Layer, Verdict};
/// let verdict = Verdict::not_sent(Code::ToolDisabled, "the config disables this tool");
/// assert_eq!((verdict.layer, verdict.effect), (Some(Layer::Authorization), Effect::None));
/// assert!(!verdict.is_success());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct Verdict {
    /// How the call ended.
    pub status: Status,
    /// The first layer that failed.
    pub layer: Option<Layer>,
    /// Why, unless it succeeded.
    pub code: Option<Code>,
    /// What changed.
    pub effect: Effect,
    /// What is known of each layer.
    pub layers: Layers,
    /// How far the last attempt got.
    pub delivery: Delivery,
    /// How many attempts this call made.
    pub attempts: u32,
    /// The id of the journal's record of a write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// The cause, for a person, in surecall's own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The HTTP status of a reply that was not 2xx.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
    /// The code of a JSON-RPC error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpc_code: Option<i64>,
    /// How long the server asked to be left alone, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// The scope that the server asks for, as it gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_scope: Option<String>,
    /// The approval that the call waits for, or ran under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRef>,
    /// How the outcome was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// Set when this call was not sent because it repeats an earlier one, whose verdict this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Repeat>,
}

/// Names an approval request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalRef {
    /// What `surecall approvals` takes.
    pub id: String,
}

/// The earlier call that a held one repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// When the earlier call was made.
    pub first_at: Timestamp,
}

impl Verdict {
    /// The tool reported success.
    pub fn reported(effect: Effect) -> Self {
        Self {
            status: Status::Unverified,
            layer: None,
            code: None,
            effect,
            layers: Layers::new(Some(Layer::Execution), None),
            delivery: Delivery::Answered,
            attempts: 1,
            operation: None,
            cause: None,
            http_status: None,
            rpc_code: None,
            retry_after_ms: None,
            required_scope: None,
            approval: None,
            verification: None,
            repeat: None,
        }
    }

    /// The call was stopped, or is kept waiting, before any attempt.
    pub fn not_sent(code: Code, cause: impl Into<String>) -> Self {
        let unsent = Self { delivery: Delivery::NotSent, attempts: 0, ..Self::reported(Effect::None) };
        unsent.stopped(code, None, cause)
    }

    /// Whoever sent this write will never hear how it ended.
    pub fn interrupted() -> Self {
        let sent = Self { delivery: Delivery::Unknown, ..Self::reported(Effect::Unknown) };
        sent.stopped(Code::Interrupted, None, "the process that sent the call ended before the answer came")
            .doubted()
    }

    /// The same attempt, stopped by `code`. The layers up to `seen` have passed.
    pub(crate) fn stopped(self, code: Code, seen: Option<Layer>, cause: impl Into<String>) -> Self {
        Self {
            status: if code.is_waiting() { Status::Waiting } else { Status::Failed },
            layer: code.layer(),
            code: Some(code),
            layers: Layers::new(seen, code.layer()),
            cause: Some(cause.into()),
            ..self
        }
    }

    /// The same failure, for a write that may have happened all the same.
    pub(crate) fn doubted(self) -> Self {
        Self { status: Status::Uncertain, effect: Effect::Unknown, ..self }
    }

    /// The same call, with its outcome seen.
    #[must_use]
    pub fn verified(self, verification: Verification) -> Self {
        Self {
            status: Status::Verified,
            layer: None,
            code: None,
            effect: if self.effect == Effect::None { Effect::None } else { Effect::Applied },
            layers: self.layers.with_outcome_seen(),
            cause: None,
            retry_after_ms: None,
            verification: Some(verification),
            ..self
        }
    }

    /// The verdict as it stands in `_meta`.
    pub fn to_json(&self) -> Json {
        // Nearly all are one of two but for their operation, so those are written once.
        static PLAIN: LazyLock<[(Effect, Json); 2]> = LazyLock::new(|| {
            [Effect::None, Effect::Applied].map(|it| (it, Json::encode_flat(&Verdict::reported(it))))
        });
        match (PLAIN.iter().find(|(effect, _)| self.is_plain_success(*effect)), &self.operation) {
            (None, _) => Json::encode_flat(self),
            (Some((_, plain)), None) => plain.clone(),
            (Some((_, plain)), Some(id)) => plain.with_text("operation", id),
        }
    }

    /// Whether it is just [`reported`](Self::reported) with this `effect`, whatever its operation.
    pub(crate) fn is_plain_success(&self, effect: Effect) -> bool {
        // No `..`, so that a new field cannot be overlooked here.
        let Self {
            status,
            effect: own_effect,
            layers,
            delivery,
            attempts,
            operation: _,
            layer: None,
            code: None,
            cause: None,
            http_status: None,
            rpc_code: None,
            retry_after_ms: None,
            required_scope: None,
            approval: None,
            verification: None,
            repeat: None,
        } = *self
        else {
            return false;
        };
        let plain = Self::reported(effect);
        (status, own_effect, layers, delivery, attempts)
            == (plain.status, plain.effect, plain.layers, plain.delivery, plain.attempts)
    }

    /// Whether the status is `verified` or `unverified`.
    pub fn is_success(&self) -> bool {
        matches!(self.status, Status::Verified | Status::Unverified)
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms.map(Duration::from_millis)
    }

    /// This verdict of a later attempt, given that an `earlier` one is uncertain.
    ///
    /// Only evidence of the effect ends the doubt. A later failure does not: a repeated delete finds
    /// nothing precisely when the first one worked.
    #[must_use]
    pub fn after_doubt(self, earlier: &Self) -> Self {
        if matches!(self.effect, Effect::Applied | Effect::Partial) || self.status == Status::Uncertain {
            self
        } else if matches!(self.code, Some(Code::InputRequired | Code::TaskRunning)) {
            Self { effect: Effect::Unknown, ..self }
        } else {
            let (attempts, retry_after_ms) = (self.attempts, self.retry_after_ms);
            Self { attempts, retry_after_ms, required_scope: self.required_scope, ..earlier.clone() }
        }
    }
}

/// Adds `next`, which follows from the other fields.
impl Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Written<'a> {
            #[serde(flatten, with = "Verdict")]
            verdict: &'a Verdict,
            next: Next,
        }
        Written { verdict: self, next: self.next() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Verdict {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}
