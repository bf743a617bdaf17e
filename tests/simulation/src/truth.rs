//! What really happened to a job, and the promises that are judged by it.

use std::time::Duration;

use surecall::{Effect, Status, Verdict};

use crate::plan::{Class, Gate, Tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum Promise {
    #[strum(to_string = "no effect twice")]
    Once,
    #[strum(to_string = "no `verified` without the effect")]
    TrueVerified,
    #[strum(to_string = "no success or effect `applied` without the effect")]
    TrueSuccess,
    #[strum(to_string = "no effect `none` with one")]
    TrueNone,
    #[strum(to_string = "no execution without its grant")]
    Granted,
    #[strum(to_string = "at most one refresh an expiry")]
    OneRefresh,
    #[strum(to_string = "every call is answered by its deadline")]
    Answered,
    #[strum(to_string = "once faults stop, work completes")]
    Completes,
    #[strum(to_string = "nothing panics")]
    NoPanic,
}

pub(crate) fn require(holds: bool, promise: Promise) -> Result<(), Promise> {
    if holds { Ok(()) } else { Err(promise) }
}

/// A tool call, as the server reads it.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) job: usize,
    /// Which of the job's calls sent it.
    pub(crate) call: u32,
    pub(crate) wording: usize,
    pub(crate) key: Option<String>,
}

/// One effect at the destination.
pub(crate) struct Record {
    pub(crate) call: u32,
    /// When lookups begin to show it.
    pub(crate) shown_from: Duration,
    /// Its Unix time.
    pub(crate) stamp: i64,
}

/// What the reviewer has allowed for one wording of a job.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Grant {
    #[default]
    Absent,
    Unused,
    /// The tool has run under it, with this idempotency key.
    Used(Option<String>),
}

pub(crate) struct Truth {
    tool: Tool,
    is_named: bool,
    pub(crate) records: Vec<Record>,
    pub(crate) grants: [Grant; 2],
    /// Requests that the server has taken, and will commit.
    pub(crate) pending: u32,
    pub(crate) calls: u32,
    pub(crate) open_calls: u32,
    /// A model has heard that it is done. None begins an unnamed call after that.
    pub(crate) is_done: bool,
    /// How many calls had been made when the first effect came.
    calls_before_effect: u32,
    calls_before_jump: u32,
    keys: Vec<String>,
    told_none: Vec<u32>,
    /// Calls that were sent as a new operation by right.
    deliberate: Vec<u32>,
}

impl Truth {
    pub(crate) fn new(tool: Tool, is_named: bool) -> Self {
        Self {
            tool,
            is_named,
            records: Vec::new(),
            grants: Default::default(),
            pending: 0,
            calls: 0,
            open_calls: 0,
            is_done: false,
            calls_before_effect: u32::MAX,
            calls_before_jump: 0,
            keys: Vec::new(),
            told_none: Vec::new(),
            deliberate: Vec::new(),
        }
    }

    pub(crate) fn clock_jumped(&mut self) {
        self.calls_before_jump = self.calls;
    }

    /// The request has left a process.
    pub(crate) fn sent(&mut self, request: &Request) -> Result<(), Promise> {
        // A success is told once. A racing call that finds it told to another is a wish for a second effect,
        // unless the state's clock shows that it was made before the first.
        let seems_later = request.call > self.calls_before_effect || request.call <= self.calls_before_jump;
        if self.is_done && !self.is_named && seems_later {
            self.deliberate.push(request.call);
        }
        require(
            self.tool.gate == Gate::Open || self.grants[request.wording] != Grant::Absent,
            Promise::Granted,
        )
    }

    /// The request has reached the tool. One grant serves one operation, with the resends that are safe.
    pub(crate) fn ran(&mut self, request: &Request) -> Result<(), Promise> {
        let Tool { class, absent_is_final, gate, .. } = self.tool;
        let used = Grant::Used(request.key.clone());
        let before = std::mem::replace(&mut self.grants[request.wording], used.clone());
        let is_resend = before == used && (class != Class::Write || absent_is_final);
        require(gate == Gate::Open || before == Grant::Unused || is_resend, Promise::Granted)
    }

    /// Whether the server has committed under this request's key before.
    pub(crate) fn knows_key(&self, request: &Request) -> bool {
        request.key.as_ref().is_some_and(|key| self.keys.contains(key))
    }

    pub(crate) fn commit(&mut self, request: &Request, record: Record) -> Result<(), Promise> {
        self.keys.extend(request.key.clone());
        self.calls_before_effect = self.calls_before_effect.min(self.calls);
        self.records.push(record);
        let accidents = self.records.iter().filter(|record| !self.deliberate.contains(&record.call)).count();
        require(accidents <= 1 || self.tool.class <= Class::Idempotent, Promise::Once)?;
        self.check_denials()
    }

    /// The stack has given `call` this verdict.
    pub(crate) fn told(&mut self, call: u32, verdict: &Verdict) -> Result<(), Promise> {
        let happened = !self.records.is_empty();
        require(happened || verdict.status != Status::Verified, Promise::TrueVerified)?;
        require(happened || !says_done(verdict), Promise::TrueSuccess)?;
        self.told_none.extend((verdict.effect == Effect::None).then_some(call));
        self.check_denials()
    }

    fn check_denials(&self) -> Result<(), Promise> {
        let is_denied = self.records.iter().any(|record| self.told_none.contains(&record.call));
        require(!is_denied || self.tool.class == Class::Read, Promise::TrueNone)
    }
}

pub(crate) fn says_done(verdict: &Verdict) -> bool {
    verdict.is_success() || verdict.effect == Effect::Applied
}
