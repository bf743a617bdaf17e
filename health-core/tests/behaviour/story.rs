//! Made-up calls and their events. A tool whose name starts with `read` is a read.

use std::time::Duration;

use surecall_health_core::{
    ApprovalRef, Attempt, Baseline, Code, Confidence, EffectClass, Fault, Finding, HttpStatus, Json, Judge,
    Object, Repeat, Reply, RetryOwner, Timestamp, Verdict, Verification,
    event::{Event, Origin, Stage},
    incident::{Board, Incident},
};

pub(crate) type Step = (&'static str, Reply);

pub(crate) fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn class(tool: &str) -> EffectClass {
    if tool.starts_with("read") { EffectClass::Read } else { EffectClass::Write }
}

pub(crate) fn judged(tool: &'static str, attempt: Attempt) -> Step {
    (tool, Judge::default().judge(attempt, class(tool)))
}

pub(crate) fn ok(tool: &'static str) -> Step {
    judged(tool, Attempt::accepted())
}

pub(crate) fn http(tool: &'static str, status: u16) -> Step {
    judged(tool, Attempt::http(HttpStatus::new(status)))
}

pub(crate) fn lost(tool: &'static str, code: Code) -> Step {
    judged(tool, Attempt::lost(Fault::new(code, "no answer")))
}

pub(crate) fn unsent(tool: &'static str, code: Code) -> Step {
    (tool, Reply::not_sent(code, "not sent"))
}

pub(crate) fn with((tool, reply): Step, change: impl FnOnce(Verdict) -> Verdict) -> Step {
    (tool, reply.map_verdict(change))
}

pub(crate) fn verified(tool: &'static str) -> Step {
    with(ok(tool), |it| it.verified(Verification::new("file", Confidence::High, time(0))))
}

pub(crate) fn missing(tool: &'static str) -> Step {
    with(ok(tool), |it| it.after_look(Finding::Absent, Baseline::Clear))
}

pub(crate) fn then(first: Step, owner: RetryOwner, second: Step) -> Step {
    (second.0, second.1.following(first.1, owner))
}

pub(crate) fn edited((tool, mut reply): Step, edit: impl FnOnce(&mut Verdict)) -> Step {
    edit(&mut reply.verdict);
    (tool, reply)
}

pub(crate) fn named(step: Step, id: &str) -> Step {
    edited(step, |it| it.operation = Some(id.into()))
}

pub(crate) fn repeated(step: Step) -> Step {
    edited(step, |it| (it.repeat, it.attempts) = (Some(Repeat { first_at: time(0) }), 0))
}

pub(crate) fn gated(step: Step, id: &str) -> Step {
    edited(step, |it| it.approval = Some(ApprovalRef { id: id.into() }))
}

/// The events of `steps`, which are a second apart.
pub(crate) fn events(steps: impl IntoIterator<Item = Step>) -> Vec<Event> {
    let mut events = Vec::new();
    for ((tool, reply), second) in steps.into_iter().zip(1..) {
        let origin = Origin::new("bot", "desk", tool, class(tool)).into();
        Event::of_call(&origin, &reply, time(second), Duration::from_micros(20), |it| {
            events.push(it.clone())
        });
    }
    events
}

pub(crate) fn fold(events: &[Event]) -> Vec<Incident> {
    let mut board = Board::default();
    for event in events {
        board.apply(event);
    }
    board.into_incidents().collect()
}

pub(crate) fn tool_error(tool: &'static str) -> Step {
    judged(tool, Attempt::answered(Ok(Object::new().with("isError", Json::TRUE))))
}

/// The last event of `step`, at this second.
pub(crate) fn at(second: i64, step: Step) -> Event {
    Event { at: time(second), ..events([step]).pop().unwrap() }
}

pub(crate) fn staged(stage: Stage, mut event: Event) -> Event {
    event.outcome.stage = stage;
    event
}

/// The first incident that `events` open.
pub(crate) fn incident(events: &[Event]) -> Incident {
    fold(events).remove(0)
}
