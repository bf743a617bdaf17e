//! The usual operation in few bytes, since a store's time goes by the byte.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Intent, Operation, Owner};
use crate::{Baseline, Digest, Effect, EffectClass, Json, Timestamp, Verdict};

/// An operation that is on its first run, or that ended in a plain success.
///
/// It leaves out the id, the identity and `heard`, which a store keeps beside it. In JSON it is an array, so
/// the fields and their order are part of a store's format.
#[derive(Debug, Serialize, Deserialize)]
pub struct Brief<'a>(
    /// The agent, the server and the tool.
    [Cow<'a, str>; 3],
    /// The digest of the arguments.
    Digest,
    EffectClass,
    /// Whether it is named, and whether it is verifiable.
    [bool; 2],
    /// The idempotency key, and what is shown.
    [Cow<'a, Option<Json>>; 2],
    /// The repeat window, in seconds.
    u64,
    /// When it started and when it was updated, in nanoseconds.
    [i64; 2],
    /// Its runner. With none, it has succeeded.
    Option<Cow<'a, Owner>>,
);

impl<'a> Brief<'a> {
    /// `None` if there is more to say of `operation`.
    pub fn of(operation: &'a Operation) -> Option<Self> {
        // No `..`, so that a new field cannot be lost here.
        let Operation {
            intent,
            started_at,
            updated_at,
            runner,
            verdict,
            heard: _,
            listener: None,
            baseline: Baseline::Unknown,
            answered: false,
            key_in_doubt: false,
            failure_untold: false,
            approval: None,
            resolution: None,
        } = operation
        else {
            return None;
        };
        let Intent {
            id,
            agent,
            server,
            tool,
            arguments,
            class,
            named,
            verifiable,
            key,
            shown,
            repeat_window,
            identity: _,
            waited: _,
        } = intent;
        let is_usual = match (runner, verdict) {
            (Some(_), None) => true,
            (None, Some(verdict)) => {
                verdict.is_plain_success(Effect::Applied) && verdict.operation.as_ref() == Some(id)
            }
            _ => false,
        };
        let nanoseconds = |time: &Timestamp| i64::try_from(time.as_nanosecond()).ok();
        (is_usual && repeat_window.subsec_nanos() == 0).then_some(Self(
            [agent, server, tool].map(Cow::from),
            *arguments,
            *class,
            [*named, *verifiable],
            [key, shown].map(Cow::Borrowed),
            repeat_window.as_secs(),
            [nanoseconds(started_at)?, nanoseconds(updated_at)?],
            runner.as_ref().map(Cow::Borrowed),
        ))
    }

    /// The operation that this was made from, not yet heard.
    pub fn expand(self, id: String, identity: Digest) -> Operation {
        let Self(names, arguments, class, [named, verifiable], values, seconds, times, runner) = self;
        let ([agent, server, tool], [key, shown]) = (names.map(Cow::into_owned), values.map(Cow::into_owned));
        let [started_at, updated_at] = times.map(|time| {
            Timestamp::from_nanosecond(time.into()).expect("64 bits of nanoseconds span only centuries")
        });
        let intent = Intent {
            id,
            agent,
            server,
            tool,
            identity,
            arguments,
            named,
            class,
            key,
            shown,
            verifiable,
            repeat_window: Duration::from_secs(seconds),
            waited: Duration::ZERO,
        };
        let mut operation = Operation::new(intent, runner.map(Cow::into_owned), started_at);
        if operation.runner.is_none() {
            operation.verdict = Some(operation.label(Verdict::reported(Effect::Applied)));
        }
        Operation { updated_at, ..operation }
    }
}
