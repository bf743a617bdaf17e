use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, mpsc},
    time::Duration,
};

use surecall_health_core::{
    Code, EffectClass,
    RetryOwner::{Refresh, Retry},
    Verdict,
    event::{Event, Origin, Sink, Stage},
    operation::Resolution,
};

use super::{repeats, story::*};

fn origin() -> Arc<Origin> {
    Origin::new("bot", "desk", "write", EffectClass::Write).into()
}

#[test]
fn each_attempt_has_an_event_and_each_cause_counts_a_call_once() {
    let timed = |micros, (tool, mut reply): Step| {
        reply.elapsed = Duration::from_micros(micros);
        (tool, reply)
    };
    let mut call = timed(2, http("write", 401));
    for (owner, micros, status) in [(Refresh, 3, 429), (Retry, 4, 429), (Retry, 5, 401)] {
        call = then(call, owner, timed(micros, http("write", status)));
    }
    let all = events([named(call, "op")]);
    let row = |it: &Event| {
        (it.outcome.stage, it.outcome.attempt, it.outcome.retry_owner, it.outcome.same_cause, it.attempt_us)
    };
    let expected = [
        (Stage::Retried, 1, Some(Refresh), false, 2),
        (Stage::Retried, 2, Some(Retry), false, 3),
        (Stage::Retried, 3, Some(Retry), true, 4),
        (Stage::Ended, 4, None, false, 5),
    ];
    assert_eq!(all.iter().map(row).collect::<Vec<_>>(), expected);
    assert!(all.iter().all(|it| it.call_us == 20 && it.operation.as_deref() == Some("op")));
}

#[test]
fn a_call_that_was_never_sent_made_no_attempt() {
    let outcome = at(1, unsent("write", Code::ToolDisabled)).outcome;
    assert_eq!(
        (outcome.attempt, outcome.delivery.as_str(), outcome.cause.as_deref()),
        (0, "not_sent", Some("not sent"))
    );
}

#[test]
fn a_late_answer_ends_a_call_only_if_that_was_left_waiting() {
    let timeout = || named(lost("write", Code::Timeout), "op");
    for (told, late, stage, same_cause) in [
        (timeout(), ok("write"), Stage::Late, false),
        (timeout(), timeout(), Stage::Late, true),
        (named(unsent("write", Code::TaskRunning), "op"), ok("write"), Stage::Ended, false),
    ] {
        let it =
            Event::of_late(origin(), &told.1.verdict, &late.1.verdict, time(9), Duration::from_millis(3));
        assert_eq!((it.outcome.stage, it.outcome.same_cause), (stage, same_cause));
        assert_eq!((it.attempt_us, it.call_us, it.operation.as_deref()), (3000, 3000, Some("op")));
    }
}

#[test]
fn a_persons_word_is_an_event_of_its_own() {
    assert_eq!(Event::of_resolution(&repeats::in_flight()), None);
    let mut operation = repeats::ended(Verdict::interrupted());
    operation.resolve(Resolution { applied: false, by: "ops".into(), reason: None }, time(9)).unwrap();
    let it = Event::of_resolution(&operation).unwrap();
    assert_eq!(
        (it.at, it.outcome.stage, it.outcome.code),
        (time(9), Stage::Resolved, Some(Code::NotApplied))
    );
    assert_eq!((&*it.origin.tool, it.outcome.verifier.as_deref()), ("refund", Some("human")));
}

#[test]
fn names_that_a_model_makes_up_stay_on_one_line() {
    let origin = Origin::new("bot", "desk", "a\nb", EffectClass::Read).in_run("run\u{1b}1");
    assert_eq!((&*origin.tool, origin.run.as_deref()), ("a b", Some(r"run\u{1b}1")));
}

#[test]
fn a_closure_is_a_sink() {
    let (sender, received) = mpsc::channel();
    let event = at(1, ok("read"));
    (move |it: &Event| sender.send(it.clone()).unwrap()).record(&event);
    assert_eq!(received.try_recv(), Ok(event));
}

#[test]
fn different_outcomes_do_not_crowd_one_slot_of_a_map() {
    let hasher = RandomState::new();
    let hash = |step| hasher.hash_one(at(1, step).outcome);
    assert_eq!(hash(ok("read")), hash(ok("read")));
    assert_ne!(hash(ok("read")), hash(http("read", 500)));
}
