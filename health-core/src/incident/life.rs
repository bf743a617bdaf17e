//! How one incident changes: by an event, by a person's word, and by time.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Cause, Closure, Incident, News, Seen, State};
use crate::{
    Code, Confidence, Delivery, DigestKey, Effect, EffectClass, Layer, LayerState, Status, Timestamp,
    event::{Event, Stage},
};

/// How many agents, tools and operations an incident lists.
const LISTED: usize = 100;
/// A cause that comes back within this time of clearing has relapsed.
const QUIET: Duration = Duration::from_secs(5 * 60);
/// From this many relapses on, a cause keeps one incident, so that a flaky server is no flood.
const FLAPPING: u32 = 2;

impl Incident {
    /// An incident that has yet to [`count`](Self::count) its first event.
    pub(super) fn new(cause: Cause, event: &Event, previous: Option<&Self>) -> Self {
        let relapses = previous.filter(|it| it.is_live(event.at)).map_or(0, |it| it.relapses + 1);
        let unique = format!("{cause:?} {} {relapses}", event.at);
        Self {
            id: format!("inc-{:.10}", DigestKey::new([0; 32]).digest([unique]).to_string()),
            state: if cause.code.is_waiting() { State::Waiting } else { State::Open },
            authority: cause.code.authority(),
            cause,
            calls: 0,
            stopped: 0,
            retries: 0,
            agents: BTreeSet::new(),
            tools: BTreeSet::new(),
            operations: BTreeSet::new(),
            opened_at: event.at,
            evidence_time: event.at,
            changed_at: event.at,
            confidence: Confidence::High,
            verification: Seen::Unobserved,
            layers: event.outcome.layers,
            detail: None,
            http_status: None,
            required_scope: None,
            closed: None,
            deadlines: Default::default(),
            relapses,
            settled: 0,
            told: None,
        }
    }

    /// Until when events can change it, or `None` while it is not cleared.
    pub fn live_until(&self) -> Option<Timestamp> {
        (self.state == State::Cleared).then(|| after(self.changed_at, QUIET))
    }

    fn is_live(&self, now: Timestamp) -> bool {
        self.live_until().is_none_or(|end| now < end)
    }

    fn is_flapping(&self) -> bool {
        self.relapses >= FLAPPING && self.closed.is_none()
    }

    /// Whether a failure of its cause `at` this time belongs to it, and not to a new incident.
    pub(super) fn takes(&self, at: Timestamp) -> bool {
        self.state != State::Cleared || at < self.changed_at || (self.is_flapping() && self.is_live(at))
    }

    /// Whether `event` is one of the attempts that met it.
    pub fn includes(&self, event: &Event) -> bool {
        let paused_by_it = |cause: &Cause| {
            cause.code == Code::CircuitOpen
                && (&cause.server, cause.layer) == (&self.cause.server, self.cause.layer)
        };
        (self.opened_at..=self.evidence_time).contains(&event.at)
            && Cause::of(event).is_some_and(|cause| cause == self.cause || paused_by_it(&cause))
    }

    /// Counts an event of its cause. A wait is stuck after `patience`.
    pub(super) fn count(&mut self, event: &Event, patience: Duration) {
        let outcome = &event.outcome;
        if outcome.stage == Stage::Repeat && self.has_operation(event) {
            return;
        }
        let retried = outcome.stage == Stage::Retried;
        self.calls += u64::from(!outcome.same_cause || self.calls == 0);
        self.stopped += u64::from(!retried);
        self.retries += u64::from(retried);
        list(&mut self.agents, &event.origin.agent);
        list(&mut self.tools, &event.origin.tool);
        if let Some(operation) = event.operation.as_ref().filter(|_| outcome.status == Status::Uncertain) {
            list(&mut self.operations, operation);
        }

        // Processes write in batches, so an event can arrive after a newer one. It then only counts.
        self.opened_at = self.opened_at.min(event.at);
        self.evidence_time = self.evidence_time.max(event.at);
        let outdated = event.at < self.changed_at.max(self.evidence_time);
        if outdated && !matches!(self.state, State::Waiting | State::Stuck) {
            return;
        }
        if self.cause.code.is_waiting() {
            let deadline = after(event.at, patience);
            self.deadlines.entry(self.wait_of(event)).or_insert(deadline);
            self.enter(if self.state == State::Stuck { State::Stuck } else { State::Waiting }, event.at);
        } else {
            self.enter(State::Open, event.at);
        }
        if outcome.code == Some(self.cause.code) {
            self.describe(event);
        }
    }

    fn describe(&mut self, event: &Event) {
        let outcome = &event.outcome;
        (self.verification, self.confidence) = match (self.cause.code, outcome.delivery) {
            (Code::Missing, _) => (Seen::Missing, Confidence::Medium),
            (Code::Inconclusive, _) => (Seen::Inconclusive, Confidence::Low),
            (_, Delivery::Unknown) => (Seen::Unobserved, Confidence::Low),
            _ if outcome.effect == Effect::Unknown => (Seen::Unobserved, Confidence::Medium),
            _ => (Seen::Unobserved, Confidence::High),
        };
        self.layers = outcome.layers;
        self.detail.clone_from(&outcome.cause);
        self.http_status = outcome.http_status.or(self.http_status);
        self.required_scope = outcome.required_scope.clone().or(self.required_scope.take());
    }

    /// Weighs an event of its server, and of its tool if it has one, as evidence that it is over.
    pub(super) fn weigh(&mut self, event: &Event) {
        if self.state == State::Cleared {
            return;
        }
        let Some(layer) = self.cause.layer else { return self.weigh_wait(event) };
        let (outcome, tool) = (&event.outcome, &event.origin.tool);
        let own_write = self.has_operation(event);
        if own_write
            && !matches!(outcome.status, Status::Uncertain | Status::Waiting)
            && outcome.stage != Stage::Retried
        {
            self.operations.retain(|it| Some(it) != event.operation.as_ref());
            self.settled += 1;
        }
        match outcome.stage {
            // A word on one write says nothing of the calls that failed beside it.
            Stage::Resolved => {
                let all_settled = self.state == State::Recovering || self.settled >= self.calls;
                if own_write && all_settled && self.operations.is_empty() {
                    self.clear(Seen::Human, event.at);
                }
                return;
            }
            // A repeat shows the layers as the first call found them, which is no news.
            Stage::Repeat if !(own_write && outcome.status == Status::Verified) => return,
            _ if event.at < self.evidence_time => return,
            _ if differs_by_tool(self.cause.code) && !self.tools.contains(tool) => return,
            _ => {}
        }
        let read_again = outcome.status == Status::Unverified
            && event.origin.class == EffectClass::Read
            && self.tools.contains(tool);
        if outcome.status == Status::Verified {
            self.clear(Seen::Verified, event.at);
        } else if read_again && layer != Layer::Outcome {
            self.clear(Seen::Read, event.at);
        } else if outcome.layers.get(layer) == LayerState::Passed {
            self.enter(State::Recovering, event.at);
        }
    }

    fn weigh_wait(&mut self, event: &Event) {
        let outcome = &event.outcome;
        let is_over = match self.cause.code {
            Code::SignInPending => outcome.layers.get(Layer::Authorization) == LayerState::Passed,
            _ if event.approval.is_some() => outcome.code != Some(Code::ApprovalPending),
            _ => outcome.delivery == Delivery::Answered && outcome.code != Some(Code::ApprovalPending),
        };
        if is_over && matches!(outcome.stage, Stage::Ended | Stage::Retried) {
            // A gateway's wait has no id, though the call may also have run under an approval of ours.
            self.end_wait(&self.wait_of(event), event.at);
            self.end_wait(self.cause.code.as_str(), event.at);
        }
    }

    /// The wait for the approval with this `id` is over, whether or not its caller has come back.
    pub fn end_wait(&mut self, id: &str, now: Timestamp) {
        if self.deadlines.remove(id).is_some() {
            let state = match self.deadlines.values().min() {
                None => State::Cleared,
                Some(&deadline) if deadline < now => State::Stuck,
                Some(_) => State::Waiting,
            };
            self.enter(state, now);
        }
    }

    /// Takes a person's word that it is over.
    pub fn close(&mut self, closure: Closure, now: Timestamp) {
        self.deadlines.clear();
        self.closed = Some(closure);
        self.clear(Seen::Human, now);
    }

    /// Lets time pass: a wait past its deadline is stuck.
    pub fn age(&mut self, now: Timestamp) {
        if let Some(&deadline) = self.deadlines.values().min().filter(|&&deadline| deadline < now) {
            self.enter(State::Stuck, deadline);
        }
    }

    /// When time alone will next give it news.
    pub fn due(&self) -> Option<Timestamp> {
        match self.state {
            State::Waiting => self.deadlines.values().min().copied(),
            State::Cleared if self.told.is_some_and(|told| told != News::Cleared) => self.live_until(),
            _ => None,
        }
    }

    /// The next thing that people have not been told. Call it until there is none.
    ///
    /// Nobody is told of a failure that retries have always got past, nor of a wait that ends in time.
    pub fn take_news(&mut self, now: Timestamp) -> Option<News> {
        self.age(now);
        let news = match (self.state, self.told) {
            (State::Stuck, None | Some(News::Cleared)) => News::Stuck,
            (_, None) if self.stopped > 0 && self.cause.layer.is_some() => News::Opened,
            (State::Open, Some(News::Cleared)) => News::Opened,
            (State::Cleared, Some(News::Opened | News::Stuck))
                if !(self.is_flapping() && self.is_live(now)) =>
            {
                News::Cleared
            }
            _ => return None,
        };
        self.told = Some(news);
        self.told
    }

    fn has_operation(&self, event: &Event) -> bool {
        event.operation.as_ref().is_some_and(|operation| self.operations.contains(operation))
    }

    fn wait_of(&self, event: &Event) -> Arc<str> {
        let approval = event.approval.clone().filter(|_| self.cause.code == Code::ApprovalPending);
        approval.unwrap_or_else(|| self.cause.code.as_str().into())
    }

    fn clear(&mut self, seen: Seen, at: Timestamp) {
        self.verification = seen;
        self.enter(State::Cleared, at);
    }

    fn enter(&mut self, state: State, at: Timestamp) {
        if self.state != state {
            (self.state, self.changed_at) = (state, at);
        }
    }
}

/// Whether one tool can fail with `code` while the rest of its server works, so that they prove nothing.
fn differs_by_tool(code: Code) -> bool {
    use Code::*;
    matches!(code, InsufficientScope | ToolDisabled | MethodNotFound | InvalidParams | OperationConflict)
}

fn list(names: &mut BTreeSet<Arc<str>>, name: &Arc<str>) {
    if names.len() < LISTED {
        names.insert(name.clone());
    }
}

fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}
