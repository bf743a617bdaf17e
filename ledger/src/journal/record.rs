//! An operation as it is stored: its JSON, and beside that what finds it.

use serde::{Deserialize, Serialize};
use surecall_health_core::{
    Digest, Timestamp, Verdict,
    operation::{Brief, Operation},
};

use crate::error::{LedgerError, Result};

/// A row of `operations`. The log holds these in postcard's format, so the fields and their order are
/// part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) head: Head,
    pub(super) id: String,
    /// The operation, as a [`Brief`] if that can say it. `head` has the last word on `heard`.
    pub(super) body: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Head {
    /// Counts up in the order in which operations began.
    pub(super) seq: i64,
    pub(super) identity: [u8; 32],
    pub(super) standing: Standing,
    pub(super) heard: bool,
    /// When it ended, in microseconds, if it may be forgotten.
    pub(super) ended_at: Option<i64>,
    /// From when it then holds no repeat.
    pub(super) idle_from: Option<i64>,
}

/// Whether an operation may bear on a repeat. Statements spell the numbers out, since a partial index
/// serves no parameter.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    /// No: its success was heard, or a later one has taken its place.
    Past = 0,
    /// It is in flight or in doubt, or it is a success that only has to be heard.
    Open = 1,
    /// It has ended in a way that may bear on a repeat.
    Closed = 2,
}

impl Standing {
    /// That of `operation`, which had this one. Only a doubt brings an operation back from the past.
    fn next(self, operation: &Operation) -> Self {
        // A name stands for good, and calls that waited for one approval look for each other.
        let is_plain = !operation.intent.named && operation.approval.is_none();
        if self == Self::Past && !operation.is_in_doubt() {
            Self::Past
        } else if operation.is_open() || operation.is_in_doubt() {
            Self::Open
        } else if is_plain && operation.verdict.as_ref().is_some_and(Verdict::is_success) {
            if operation.heard { Self::Past } else { Self::Open }
        } else {
            Self::Closed
        }
    }
}

impl Record {
    /// The record of `operation`, which stood as `before`.
    pub(super) fn new(seq: i64, before: Standing, operation: &Operation) -> Result<Self> {
        let Operation { intent, heard, updated_at, .. } = operation;
        let ended_at = operation.may_be_forgotten().then_some(*updated_at);
        let idle_from = ended_at.map(|end| end.checked_add(intent.repeat_window).unwrap_or(Timestamp::MAX));
        let head = Head {
            seq,
            identity: intent.identity.0,
            standing: before.next(operation),
            heard: *heard,
            ended_at: ended_at.map(Timestamp::as_microsecond),
            idle_from: idle_from.map(Timestamp::as_microsecond),
        };
        // Room for most, which would else be moved as they grow.
        let mut body = Vec::with_capacity(256);
        match Brief::of(operation) {
            Some(brief) => serde_json::to_writer(&mut body, &brief)?,
            None => serde_json::to_writer(&mut body, operation)?,
        }
        let body = String::from_utf8(body).map_err(LedgerError::bad_record)?;
        Ok(Self { head, id: intent.id.clone(), body })
    }

    pub(super) fn operation(&self) -> Result<Operation> {
        let mut operation = if self.body.starts_with('[') {
            serde_json::from_str::<Brief<'_>>(&self.body)?.expand(self.id.clone(), Digest(self.head.identity))
        } else {
            serde_json::from_str::<Operation>(&self.body)?
        };
        operation.heard = self.head.heard;
        Ok(operation)
    }
}
