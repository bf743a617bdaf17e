use std::time::Duration;

use surecall_health_core::{
    Code, Digest, Effect, EffectClass, Status, Timestamp, Verdict,
    operation::{Admission, Intent, Operation, Owner, Resolution, ResolveError},
};

const HOUR: Duration = Duration::from_secs(3600);
const START: Timestamp = Timestamp::UNIX_EPOCH;

fn me() -> Owner {
    Owner("me".into())
}

fn intent(id: &str) -> Intent {
    Intent {
        id: id.into(),
        agent: "agent".into(),
        server: "desk".into(),
        tool: "refund".into(),
        identity: Digest([1; 32]),
        arguments: Digest([2; 32]),
        named: false,
        class: EffectClass::Write,
        key: Some(id.into()),
        shown: None,
        verifiable: false,
        repeat_window: HOUR,
        waited: Duration::ZERO,
    }
}

fn in_flight() -> Operation {
    let Admission::Run(operation, _) = intent("first").admit(None, &me(), START) else { panic!("it is new") };
    *operation
}

fn ended(verdict: Verdict) -> Operation {
    let mut operation = in_flight();
    operation.settle(verdict, false, START);
    operation
}

fn success() -> Verdict {
    Verdict::reported(Effect::Applied)
}

fn failure(effect: Effect) -> Verdict {
    let mut verdict = Verdict::not_sent(Code::ToolError, "no");
    verdict.effect = effect;
    verdict
}

fn person_says(applied: bool) -> Resolution {
    Resolution { applied, by: "ops".into(), reason: None }
}

#[test]
#[rustfmt::skip]
fn what_a_repeat_may_do_follows_from_how_the_first_ended() {
    let with = |mut operation: Operation, change: &dyn Fn(&mut Operation)| { change(&mut operation); operation };
    let heard = || with(ended(success()), &|it| it.heard = true);
    let uncertain = || ended(Verdict::interrupted());
    let resolved = |applied| with(uncertain(), &|it| it.resolve(person_says(applied), START).unwrap());
    let died = |operation| with(operation, &|it| it.notice_deaths(|_| false));
    let waiting = |code| Verdict::not_sent(code, "wait");
    let task = || with(in_flight(), &|it| it.settle(waiting(Code::TaskRunning), true, START));

    // The first; what is special about the repeat; what the repeat does, and under whose key.
    let rows = [
        (in_flight(), "", "join"),
        (died(in_flight()), "", "Reconcile first, key first"),
        (uncertain(), "later", "Reconcile first, key first"),
        (uncertain(), "reworded", "told uncertain interrupted"),
        (resolved(true), "", "told verified -"),
        (resolved(false), "", "New second, key second"),
        (ended(success()), "", "told unverified -"),
        (ended(success()), "reworded", "told failed repeat_held"),
        (ended(success()), "later", "New second, key second"),
        (heard(), "", "New second, key second"),
        (heard(), "delayed", "told unverified -"),
        (heard(), "named later", "told unverified -"),
        (heard(), "named reworded", "told failed operation_conflict"),
        (ended(failure(Effect::Applied)), "", "told failed tool_error"),
        (ended(failure(Effect::Partial)), "", "told failed tool_error"),
        (ended(failure(Effect::Partial)), "later", "New second, key second"),
        (ended(failure(Effect::Unknown)), "verifiable", "LookAgain first, key first"),
        (ended(failure(Effect::Unknown)), "", "New second, key first"),
        (with(ended(failure(Effect::None)), &|it| it.key_in_doubt = true), "", "New second, key first"),
        (ended(failure(Effect::None)), "verifiable", "New second, key second"),
        (ended(waiting(Code::InputRequired)), "", "Continue first, key first"),
        (ended(waiting(Code::InputRequired)), "reworded", "New second, key second"),
        (task(), "later", "told waiting task_running"),
        (died(task()), "", "Reconcile first, key first"),
    ];
    for (row, (first, special, expected)) in rows.into_iter().enumerate() {
        let repeat = Intent {
            named: special.contains("named"),
            waited: if special.contains("delayed") { HOUR } else { Duration::ZERO },
            verifiable: special.contains("verifiable"),
            arguments: Digest([if special.contains("reworded") { 3 } else { 2 }; 32]),
            ..intent("second")
        };
        let now = if special.contains("later") { START + HOUR } else { START };
        let seen = match repeat.admit(Some(first), &me(), now) {
            Admission::Join(_) => "join".to_owned(),
            Admission::Hold(told) => format!("told {} {}", told.status, told.code.map_or("-", Code::as_str)),
            Admission::Run(it, mode) => format!("{mode:?} {}, key {}", it.id(), it.intent.key.as_ref().unwrap().as_text().unwrap()),
        };
        assert_eq!(seen, expected, "row {row}");
    }
}

#[test]
fn late_success_stands_against_a_repeat_that_could_not_tell() {
    let Admission::Run(mut operation, _) =
        intent("second").admit(Some(ended(Verdict::interrupted())), &me(), START)
    else {
        panic!("an uncertain operation is reconciled")
    };
    operation.settle_late(success(), START);
    operation.settle(Verdict::interrupted(), false, START);
    assert!(operation.verdict.unwrap().is_success());
}

#[test]
fn late_failure_does_not_end_the_doubt_of_a_write_that_may_have_been_resent() {
    for (class, status) in
        [(EffectClass::Write, Status::Failed), (EffectClass::Idempotent, Status::Uncertain)]
    {
        let mut operation = ended(Verdict::interrupted());
        operation.intent.class = class;
        operation.settle_late(failure(Effect::None), START);
        assert_eq!(operation.verdict.unwrap().status, status, "{class}");
    }
}

#[test]
fn person_settles_only_what_is_in_doubt() {
    assert_eq!(in_flight().resolve(person_says(false), START), Err(ResolveError::InFlight));
    let known = ended(success()).resolve(person_says(false), START);
    assert_eq!(known, Err(ResolveError::NotInDoubt(Status::Unverified, Effect::Applied)));
}

#[test]
fn doubts_and_names_that_took_effect_are_never_forgotten() {
    let mut named = ended(success());
    named.intent.named = true;
    let forgettable =
        [in_flight(), ended(Verdict::interrupted()), named, ended(success())].map(|it| it.may_be_forgotten());
    assert_eq!(forgettable, [false, false, false, true]);
}
