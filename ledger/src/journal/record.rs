//! An operation as it is stored: its JSON, and beside that what finds it.

use serde::{Deserialize, Serialize};
use surecall_health_core::{Timestamp, Verdict, operation::Operation};

use crate::error::{LedgerError, Result};

/// A row of `operations`. The log holds these in postcard's format, so the fields and their order are
/// part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) head: Head,
    pub(super) id: String,
    /// The operation, but for `heard`, which changes alone.
    pub(super) body: String,
    /// What `body` was made from, while this process runs it and so is about to need it again.
    #[serde(skip)]
    pub(super) parsed: Option<Box<Operation>>,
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
        let Operation { intent, heard, updated_at, runner, .. } = operation;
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
        let parsed = runner.is_some().then(|| operation.clone().into());
        // Room for most, which would else be moved three times as they grow.
        let mut body = Vec::with_capacity(if runner.is_some() { 512 } else { 768 });
        serde_json::to_writer(&mut body, operation)?;
        let body = String::from_utf8(body).map_err(LedgerError::bad_record)?;
        Ok(Self { head, id: intent.id.clone(), body, parsed })
    }

    pub(super) fn operation(&mut self) -> Result<Operation> {
        let mut operation =
            self.parsed.take().map_or_else(|| serde_json::from_str(&self.body), |it| Ok(*it))?;
        operation.heard = self.head.heard;
        Ok(operation)
    }
}
