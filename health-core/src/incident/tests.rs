//! The folds, on made-up events.

use std::time::Duration;

use super::{State::*, *};
use crate::{
    ApprovalRef, Attempt, Baseline, Effect, EffectClass, Fault, Finding, HttpStatus, Judge, Object, Repeat,
    Reply, RetryOwner, Verdict, Verification,
    event::{Origin, Report},
};

type Step = (&'static str, Reply);

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn class(tool: &str) -> EffectClass {
    if tool.starts_with("read") { EffectClass::Read } else { EffectClass::Write }
}

fn judged(tool: &'static str, attempt: Attempt) -> Step {
    (tool, Judge::default().judge(attempt, class(tool)))
}

fn ok(tool: &'static str) -> Step {
    judged(tool, Attempt::accepted())
}

fn http(tool: &'static str, status: u16) -> Step {
    judged(tool, Attempt::http(HttpStatus::new(status)))
}

fn lost(tool: &'static str, code: Code) -> Step {
    judged(tool, Attempt::lost(Fault::new(code, "no answer")))
}

fn unsent(tool: &'static str, code: Code) -> Step {
    (tool, Reply::not_sent(code, "not sent"))
}

fn with((tool, reply): Step, change: impl FnOnce(Verdict) -> Verdict) -> Step {
    (tool, reply.map_verdict(change))
}

fn verified(tool: &'static str) -> Step {
    with(ok(tool), |it| it.verified(Verification::new("file", Confidence::High, time(0))))
}

fn missing(tool: &'static str) -> Step {
    with(ok(tool), |it| it.after_look(Finding::Absent, Baseline::Clear))
}

fn then(first: Step, owner: RetryOwner, second: Step) -> Step {
    (second.0, second.1.following(first.1, owner))
}

fn named(step: Step, id: &str) -> Step {
    with(step, |it| Verdict { operation: Some(id.into()), ..it })
}

fn repeated(step: Step) -> Step {
    with(step, |it| Verdict { repeat: Some(Repeat { first_at: time(0) }), attempts: 0, ..it })
}

fn gated(step: Step, id: &str) -> Step {
    with(step, |it| Verdict { approval: Some(ApprovalRef { id: id.into() }), ..it })
}

/// The events of `steps`, which are a second apart.
fn events(steps: impl IntoIterator<Item = Step>) -> Vec<Event> {
    let mut events = Vec::new();
    for ((tool, reply), second) in steps.into_iter().zip(1..) {
        let origin = Origin::new("bot", "desk", tool, class(tool)).into();
        Event::of_call(&origin, &reply, time(second), Duration::from_micros(20), |it| {
            events.push(it.clone())
        });
    }
    events
}

fn fold(events: &[Event]) -> Vec<Incident> {
    let mut board = Board::default();
    for event in events {
        board.apply(event);
    }
    board.into_incidents().collect()
}

fn news(incident: &mut Incident, second: i64) -> Vec<News> {
    std::iter::from_fn(|| incident.take_news(time(second))).collect()
}

#[test]
fn events_fold_into_incidents() {
    use Code::*;
    use RetryOwner::{Refresh, Retry};
    let tool_error =
        |tool| judged(tool, Attempt::answered(Ok(Object::new().with("isError", crate::Json::TRUE))));
    let crashed = || repeated(named(("write", Verdict::interrupted().into()), "op"));
    let doubt = || named(lost("write", ConnectionLost), "op");
    #[rustfmt::skip]
    let rows = [
        ("one dead token", ["read", "read2", "read", "write", "write2"].map(|it| http(it, 401)).to_vec(), vec![(InvalidToken, Open, 5)]),
        ("calls count, not attempts", vec![then(then(http("read", 500), Retry, http("read", 500)), Retry, http("read", 500))], vec![(ServerError, Open, 1)]),
        ("a retry is no recovery", vec![then(http("write", 429), Retry, ok("write"))], vec![(RateLimited, Recovering, 1)]),
        ("a refresh is routine", vec![then(http("write", 401), Refresh, ok("write"))], vec![]),
        ("a second 401 counts", vec![http("read", 401), then(http("read", 401), Refresh, http("read", 401))], vec![(InvalidToken, Open, 2)]),
        ("a verified write clears", vec![http("write", 429), verified("write")], vec![(RateLimited, Cleared, 1)]),
        ("the failed read clears", vec![http("read", 500), ok("read")], vec![(ServerError, Cleared, 1)]),
        ("another read does not", vec![http("write", 500), ok("read")], vec![(ServerError, Recovering, 1)]),
        ("a failure reopens", vec![http("write", 429), ok("write"), http("write", 429)], vec![(RateLimited, Open, 2)]),
        ("a later layer fails", vec![http("write", 429), missing("write")], vec![(RateLimited, Recovering, 1), (Missing, Open, 1)]),
        ("a read needs its verifier too", vec![missing("read"), ok("read")], vec![(Missing, Open, 1)]),
        ("each tool has its errors", vec![tool_error("write"), tool_error("write2"), verified("write")], vec![(ToolError, Cleared, 1), (ToolError, Open, 1)]),
        ("other tools prove no scope", vec![unsent("write", InsufficientScope), verified("write2")], vec![(InsufficientScope, Open, 1)]),
        ("the breaker is no second cause", vec![unsent("read", Unreachable), unsent("write", CircuitOpen)], vec![(Unreachable, Open, 2)]),
        ("a repeat is no second failure", vec![doubt(), ok("read"), repeated(doubt())], vec![(ConnectionLost, Recovering, 1)]),
        ("an old success is no news", vec![doubt(), repeated(verified("write"))], vec![(ConnectionLost, Open, 1)]),
        ("a reconciled repeat clears", vec![doubt(), repeated(named(verified("write"), "op"))], vec![(ConnectionLost, Cleared, 1)]),
        ("a crash shows once", vec![crashed(), crashed()], vec![(Interrupted, Open, 1)]),
        ("a cancelled read is no fault", vec![lost("read", Cancelled)], vec![]),
        ("a denial is no fault", vec![unsent("write", ApprovalDenied)], vec![]),
        ("it comes back anew", vec![http("read", 500), ok("read"), http("read", 500)], vec![(ServerError, Cleared, 1), (ServerError, Open, 1)]),
        ("a sign-in ends its wait", vec![unsent("read", SignInPending), ok("write")], vec![(SignInPending, Cleared, 1)]),
        ("a gateway lets it through", vec![unsent("write", ApprovalPending), ok("write")], vec![(ApprovalPending, Cleared, 1)]),
        ("one of two is decided", vec![gated(unsent("write", ApprovalPending), "a"), gated(unsent("write", ApprovalPending), "b"), gated(ok("write"), "a")], vec![(ApprovalPending, Waiting, 2)]),
        ("a denial ends its wait", vec![gated(unsent("write", ApprovalPending), "a"), gated(unsent("write", ApprovalDenied), "a")], vec![(ApprovalPending, Cleared, 1)]),
    ];
    for (name, steps, expected) in rows {
        let found: Vec<_> =
            fold(&events(steps)).iter().map(|it| (it.cause.code, it.state, it.calls)).collect();
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_wait_is_stuck_only_past_its_deadline() {
    for code in [Code::ApprovalPending, Code::SignInPending] {
        let mut incident = fold(&events([unsent("write", code), unsent("write", code)])).remove(0);
        assert_eq!(incident.due(), Some(time(901)), "asking again does not move the deadline");
        assert_eq!((news(&mut incident, 901), incident.state), (vec![], Waiting));
        assert_eq!((news(&mut incident, 902), incident.state), (vec![News::Stuck], Stuck));
        assert_eq!(news(&mut incident, 2000), []);
        incident.end_wait(code.as_str(), time(2001));
        assert_eq!(news(&mut incident, 2001), [News::Cleared]);
    }
}

#[test]
fn only_a_failure_that_reached_a_caller_is_news() {
    let mut absorbed = fold(&events([then(http("read", 500), RetryOwner::Retry, ok("read"))])).remove(0);
    assert_eq!(news(&mut absorbed, 5), []);
    let mut felt = fold(&events([http("read", 500), http("read", 500), ok("read")])).remove(0);
    assert_eq!(news(&mut felt, 5), [News::Opened, News::Cleared]);
}

#[test]
fn a_flaky_server_is_no_flood() {
    let (mut incidents, mut told) = (Vec::new(), 0);
    for event in events((0..100).flat_map(|_| [http("read", 500), ok("read")])) {
        let mut board = Board::new(Board::PATIENCE, incidents);
        board.apply(&event);
        incidents = board.into_incidents().collect();
        told += incidents.iter_mut().map(|it| news(it, event.at.as_second()).len()).sum::<usize>();
    }
    assert_eq!((incidents.iter().map(|it| it.calls).collect::<Vec<_>>(), told), (vec![1, 1, 98], 5));
    assert_eq!(incidents[2].due(), Some(time(500)));
    assert_eq!(news(&mut incidents[2], 500), [News::Cleared]);
}

#[test]
fn an_event_that_arrives_late_changes_no_state() {
    let mut all = events([ok("read"), http("read", 500)]);
    all.reverse();
    assert_eq!(fold(&all)[0].state, Open);

    let mut all = events([http("read", 500), http("read", 500), ok("read")]);
    all.swap(1, 2);
    assert_eq!(fold(&all).iter().map(|it| (it.state, it.calls)).collect::<Vec<_>>(), [(Cleared, 2)]);
}

#[test]
fn a_person_clears_it_by_settling_every_write() {
    let doubt = |id| named(lost("write", Code::Timeout), id);
    let mut all = events([
        doubt("a"),
        doubt("b"),
        named(verified("write"), "a"),
        named(unsent("write", Code::NotApplied), "b"),
    ]);
    all[2..].iter_mut().for_each(|it| it.outcome.stage = Stage::Resolved);
    assert_eq!(fold(&all[..3])[0].impact(), "2 calls, 1 in doubt");
    assert_eq!(fold(&all[..3])[0].state, Open);
    assert_eq!((fold(&all)[0].state, fold(&all)[0].verification), (Cleared, Seen::Human));
}

#[test]
fn the_report_sets_the_envelope_beside_the_outcome() {
    let all = events([
        verified("write"),
        then(http("write", 429), RetryOwner::Retry, ok("write")),
        missing("write"),
        lost("write", Code::ConnectionLost),
        repeated(verified("write")),
        unsent("write", Code::ApprovalPending),
    ]);
    let (mut whole, mut halves) = (Report::default(), [Report::default(), Report::default()]);
    for (index, event) in all.iter().enumerate() {
        let exported = serde_json::to_string(event).unwrap();
        whole.add(&serde_json::from_str(&exported).unwrap());
        halves[index % 2].add(event);
    }
    let [mut merged, other] = halves;
    merged.merge(&other);
    assert_eq!(merged, whole);

    let it = whole.total().summary();
    assert_eq!((it.calls, it.retries, it.repeats, it.waiting), (4, 1, 1, 1));
    assert_eq!([it.envelope_rate, it.verified_rate, it.unverified_share], [0.75, 0.25, 0.25].map(Some));
    assert_eq!(it.failures.values().copied().collect::<Vec<_>>(), [1, 0, 0, 0, 1]);
    assert_eq!(it.p99_ms, Some(0.02));
    assert_eq!(all[3].outcome.effect, Effect::Unknown);
}
