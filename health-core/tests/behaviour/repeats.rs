use std::time::Duration;

use surecall_health_core::{
    Code, Delivery, Digest, Effect, EffectClass, Status, Timestamp, Verdict,
    operation::{Admission, Intent, Mode, Operation, Owner, Resolution, ResolveError},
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

pub(crate) fn in_flight() -> Operation {
    let Admission::Run(operation, _) = intent("first").admit(None, &me(), START) else { panic!("it is new") };
    *operation
}

pub(crate) fn ended(verdict: Verdict) -> Operation {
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

/// "status code", which is how the tables below write what is known of an operation.
fn standing(operation: &Operation) -> String {
    let known = |it: &Verdict| format!("{} {}", it.status, it.code.map_or("-", Code::as_str));
    operation.verdict.as_ref().map_or("in flight".into(), known)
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
        (with(uncertain(), &|it| it.runner = Some(me())), "", "join"),
        (with(uncertain(), &|it| it.answered = true), "", "LookAgain first, key first"),
        (heard(), "delayed later", "New second, key second"),
        (ended(Verdict::reported(Effect::None)), "", "New second, key second"),
        (ended(failure(Effect::Unknown)), "verifiable reworded", "LookAgain first, key first"),
        (with(ended(failure(Effect::Unknown)), &|it| it.intent.verifiable = true), "", "LookAgain first, key first"),
        (ended(failure(Effect::Unknown)), "reworded", "New second, key second"),
        (with(ended(failure(Effect::Unknown)), &|it| it.intent.key = None), "", "New second, key second"),
        (with(uncertain(), &|it| it.settle_late(failure(Effect::Unknown), START)), "", "LookOnly first, key first"),
        (with(resolved(false), &|it| it.key_in_doubt = true), "", "New second, key second"),
        (ended(waiting(Code::InputRequired)), "later", "New second, key second"),
        (ended(waiting(Code::InputRequired).after_doubt(&Verdict::interrupted())), "later", "Continue first, key first"),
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
#[rustfmt::skip]
fn a_late_answer_changes_only_what_it_can_speak_for() {
    use EffectClass::{Idempotent, Write};
    let doubt = |code| { let mut it = Verdict::interrupted(); it.code = Some(code); it };
    let task = || Verdict::not_sent(Code::TaskRunning, "wait");

    // The class; what was known; the late answer; what is known now, and whether that is a failure yet to be told.
    let rows = [
        (Write, doubt(Code::Timeout), success(), "unverified -", false),
        (Write, doubt(Code::Timeout), failure(Effect::None), "failed tool_error", true),
        (Write, doubt(Code::Timeout), doubt(Code::ConnectionLost), "uncertain timeout", false),
        (Write, doubt(Code::Timeout), doubt(Code::Inconclusive), "uncertain inconclusive", false),
        // It may have been sent again meanwhile, and that doubt stands.
        (Idempotent, doubt(Code::Timeout), failure(Effect::None), "uncertain timeout", false),
        (Idempotent, doubt(Code::Timeout), success(), "unverified -", false),
        (Write, success(), failure(Effect::Partial), "unverified -", false),
        (Write, failure(Effect::None), success(), "unverified -", false),
        (Write, task(), failure(Effect::None), "failed tool_error", false),
    ];
    for (row, (class, known, late, expected, untold)) in rows.into_iter().enumerate() {
        let mut operation = in_flight();
        operation.intent.class = class;
        operation.settle(known, true, START);
        assert_eq!((&operation.runner, &operation.listener), (&None, &Some(me())));
        operation.settle_late(late, START);
        assert_eq!((&*standing(&operation), operation.failure_untold, operation.listener), (expected, untold, None), "row {row}");
    }
}

#[test]
#[rustfmt::skip]
fn a_death_leaves_in_doubt_only_what_may_have_been_under_way() {
    let (dead, alive) = (|| Some(Owner("dead".into())), || Some(me()));
    let waiting = |code| Some(Verdict::not_sent(code, "wait"));

    // What was known; the runner and the listener; what is known now.
    let rows = [
        (None, dead(), None, "uncertain interrupted"),
        (None, alive(), dead(), "in flight"),
        (waiting(Code::TaskRunning), None, dead(), "uncertain interrupted"),
        (waiting(Code::TaskRunning), dead(), None, "uncertain interrupted"),
        (waiting(Code::TaskRunning), None, alive(), "waiting task_running"),
        (waiting(Code::InputRequired), dead(), None, "uncertain interrupted"),
        (waiting(Code::InputRequired), None, dead(), "waiting input_required"),
        (Some(failure(Effect::Unknown)), dead(), None, "failed tool_error"),
    ];
    for (row, (verdict, runner, listener, expected)) in rows.into_iter().enumerate() {
        let mut write = in_flight();
        (write.verdict, write.runner, write.listener) = (verdict, runner, listener);
        let mut read = write.clone();
        read.intent.class = EffectClass::Read;
        write.notice_deaths(|owner| *owner == me());
        read.notice_deaths(|owner| *owner == me());
        assert_eq!(standing(&write), expected, "row {row}");
        assert_eq!(standing(&read), expected.replace("uncertain", "failed"), "row {row}, as a read");
        assert!(write.runner != dead() && write.listener != dead(), "row {row}");
    }
    let cut = Verdict::interrupted();
    assert_eq!((cut.delivery, cut.effect, cut.attempts), (Delivery::Unknown, Effect::Unknown, 1));
}

#[test]
fn a_repeat_that_runs_takes_the_operation_over() {
    let run = |first, repeat: Intent| match repeat.admit(first, &me(), START) {
        Admission::Run(operation, mode) => (*operation, mode),
        other => panic!("{other:?}"),
    };
    let verifiable = Intent { verifiable: true, ..intent("second") };
    let (looking, _) = run(Some(ended(failure(Effect::Unknown))), verifiable);
    assert_eq!((looking.runner, looking.answered), (Some(me()), true));
    assert!(!run(Some(ended(Verdict::interrupted())), intent("second")).0.answered);

    let mut untold = ended(Verdict::interrupted());
    untold.settle_late(failure(Effect::Unknown), START);
    let (mut told, _) = run(Some(untold), intent("second"));
    told.settle(failure(Effect::Unknown), false, START);
    let (mut resent, mode) = run(Some(told), Intent { waited: HOUR, ..intent("third") });
    assert_eq!((mode, resent.intent.waited), (Mode::New, Duration::ZERO), "a late failure is told once");

    resent.settle(failure(Effect::None), false, START);
    let (after_refusal, _) = run(Some(resent), intent("fourth"));
    assert_eq!(after_refusal.intent.key, Some("first".into()), "a refusal does not clear the key's doubt");
}

#[test]
fn a_held_repeat_is_told_which_call_it_repeats() {
    let mut first = in_flight();
    first.approval = Some("a1".into());
    first.settle(success(), false, START + HOUR);
    let Admission::Hold(told) = intent("second").admit(Some(first.clone()), &me(), START + HOUR) else {
        panic!("nobody heard of the success")
    };
    assert_eq!((told.attempts, told.repeat.map(|it| it.first_at)), (0, Some(START)));
    assert_eq!(
        (told.operation.as_deref(), told.approval.as_ref().map(|it| &*it.id)),
        (Some("first"), Some("a1"))
    );
    assert_eq!(ended(told).verdict.unwrap().repeat, None, "the journal's own verdict repeats nothing");
}

#[test]
fn person_settles_only_what_is_in_doubt() {
    assert_eq!(in_flight().resolve(person_says(false), START), Err(ResolveError::InFlight));
    let known = ended(success()).resolve(person_says(false), START);
    assert_eq!(known, Err(ResolveError::NotInDoubt(Status::Unverified, Effect::Applied)));
}

#[test]
fn doubts_and_names_that_took_effect_are_never_forgotten() {
    let named = |verdict| {
        let mut operation = ended(verdict);
        operation.intent.named = true;
        operation
    };
    let mut listening = in_flight();
    listening.settle(failure(Effect::None), true, START);
    for kept in [in_flight(), listening, ended(Verdict::interrupted()), named(success())] {
        assert!(!kept.may_be_forgotten(), "{kept:?}");
    }
    for forgotten in [ended(success()), named(failure(Effect::None))] {
        assert!(forgotten.may_be_forgotten(), "{forgotten:?}");
    }
}

#[test]
fn an_operation_is_read_back_as_it_was_stored() {
    let mut full = ended(Verdict::interrupted());
    full.resolve(person_says(true), START).unwrap();
    (full.heard, full.intent.named) = (true, true);
    for operation in [in_flight(), full] {
        assert_eq!(
            serde_json::from_str::<Operation>(&serde_json::to_string(&operation).unwrap()).unwrap(),
            operation
        );
    }
}
