//! Everything that can happen in a run, and how often it did.

use std::{collections::BTreeMap, fmt, time::Duration};

use strum::{EnumCount, EnumIter, IntoEnumIterator};

use crate::plan::{Check, Class};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Seen {
    Event(Event),
    Mishap(Mishap),
    Fate(Fate),
    Interrupted(Interruption, Await),
    Told(Told),
    Done(Class, Check),
}

/// What happens in the ordinary course of things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Event {
    Seed,
    Call,
    /// A call made while another for its job is open.
    RacingCall,
    RewordedCall,
    NameAskedAgain,
    Effect,
    KeyRecognised,
    LookupLags,
    OldRecordShown,
    TokenRejected,
    Refresh,
    SignInLost,
    SignIn,
    Approval,
    ResolvedApplied,
    ResolvedNotApplied,
}

/// What goes wrong outside the tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, EnumCount)]
pub(crate) enum Mishap {
    ConnectRefused,
    ConnectHangs,
    RateLimited,
    SessionExpired,
    ServerDown,
    /// This and the next befall a lookup, a listing or a poll.
    QueryLost,
    QueryHangs,
    /// Any reply to a tool call, a refusal too, comes after the timeout.
    ReplyLate,
    ToolsChange,
    CommitRefused,
    CommitUnconfirmed,
    StoreSlow,
    StoreDown,
    ClockJumpsForward,
    ClockJumpsBack,
    TokenRevoked,
    IssuerFails,
    IssuerHangs,
    IssuerSlow,
    TokenReplyLost,
    Denial,
    GrantRevoked,
}

/// What becomes of a tool call that the server takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Fate {
    Works,
    /// It commits, perhaps long after the timeout, and then answers.
    Slow,
    RequestLost,
    ReplyLost,
    /// It commits, perhaps late, and never answers.
    Hangs,
    /// The same, with progress for ever.
    Chatters,
    /// A 504 comes, and the commit later.
    GatewayGivesUp,
    /// A gateway says that it waits for an approval of its own.
    GatewayHolds,
    RunsAsTask,
    /// It runs as a task, which does nothing and ends in an error.
    TaskErrs,
    Errs,
    CommitsAndErrs,
    /// It reports success, and does nothing.
    Pretends,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Interruption {
    Cancel,
    /// The caller drops the call's future.
    Drop,
    Crash,
}

/// The stack waits only for these, and for tasks of its own that wait for these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Await {
    FirstPoll,
    StoreTurn,
    Commit,
    Request,
    Reply,
    TokenRequest,
    TokenReply,
    /// Any moment in between, as in a backoff.
    Timer,
}

/// What a call ended with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub(crate) enum Told {
    Verified,
    Unverified,
    SuccessOfAnEarlierCall,
    Uncertain,
    Waiting,
    FailedWithNoEffect,
    FailedWithEffect,
    FailedWithUnknownEffect,
    Nothing,
}

#[derive(Default)]
pub(crate) struct Tally {
    counts: BTreeMap<Seen, u64>,
    pub(crate) slowest_call: Duration,
}

impl Tally {
    pub(crate) fn count(&mut self, seen: Seen) {
        *self.counts.entry(seen).or_default() += 1;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (seen, count) in &other.counts {
            *self.counts.entry(*seen).or_default() += count;
        }
        self.slowest_call = self.slowest_call.max(other.slowest_call);
    }

    /// Everything that can happen, with its count.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (Seen, u64)> {
        let interruptions =
            Interruption::iter().flat_map(|how| Await::iter().map(move |at| Seen::Interrupted(how, at)));
        let done = Class::iter().flat_map(|class| Check::iter().map(move |check| Seen::Done(class, check)));
        (Event::iter().map(Seen::Event))
            .chain(Mishap::iter().map(Seen::Mishap))
            .chain(Fate::iter().map(Seen::Fate))
            .chain(interruptions)
            .chain(Told::iter().map(Seen::Told))
            .chain(
                done.filter(|it| !matches!(it, Seen::Done(Class::Read, Check::LooksBefore | Check::Fresh))),
            )
            .map(|seen| (seen, self.counts.get(&seen).copied().unwrap_or(0)))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (seen, count) in self.rows().filter(|(_, count)| *count > 0) {
            writeln!(f, "{count:>9} {seen:?}")?;
        }
        writeln!(f, "The slowest call took {:.1?}.", self.slowest_call)
    }
}
