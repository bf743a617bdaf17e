//! What later evidence does to a verdict.

use surecall_health_core::{
    Baseline::{self, AlreadyThere, Clear, PartlyThere, Unknown},
    Code, Confidence, Effect, Finding, LayerState, Verdict, Verification,
};

use super::{cause, story::*};

fn seen() -> Verification {
    Verification::new("test", Confidence::High, time(0))
}

fn present() -> Finding {
    Finding::Present(seen())
}

fn partial() -> Finding {
    Finding::Partial("rows".into())
}

fn blind() -> Finding {
    Finding::CannotTell("offline".into())
}

fn of((_, reply): Step) -> Verdict {
    reply.verdict
}

/// "status effect, layer code", and whether it says how the outcome was seen.
fn summary(it: &Verdict) -> String {
    format!(
        "{} {}, {}{}",
        it.status,
        it.effect,
        cause(it),
        if it.verification.is_some() { ", seen" } else { "" }
    )
}

#[test]
#[rustfmt::skip]
fn each_finding_does_to_a_call_only_what_it_proves() {
    let (success, lost, failed) = (&of(ok("write")), &of(http("write", 504)), &of(tool_error("write")));
    let read = &of(ok("read"));
    let rows = [
        (success, present(), Clear, "verified applied, - -, seen"),
        (success, present(), PartlyThere, "verified applied, - -, seen"),
        (success, present(), AlreadyThere, "unverified applied, - -"),
        (success, present(), Unknown, "unverified applied, - -"),
        (success, Finding::Plausible(seen()), Clear, "unverified applied, - -, seen"),
        (success, Finding::Absent, Clear, "failed unknown, outcome missing"),
        (success, partial(), Clear, "failed partial, outcome missing"),
        (success, partial(), PartlyThere, "failed unknown, outcome missing"),
        (success, blind(), Clear, "uncertain unknown, outcome inconclusive"),
        (lost, present(), Clear, "verified applied, - -, seen"),
        (lost, present(), AlreadyThere, "uncertain unknown, transport server_error"),
        (lost, Finding::Absent, Clear, "uncertain unknown, transport server_error"),
        (lost, partial(), Clear, "uncertain unknown, transport server_error"),
        (failed, present(), Clear, "failed applied, execution tool_error, seen"),
        (failed, present(), AlreadyThere, "failed unknown, execution tool_error"),
        (failed, partial(), Clear, "failed partial, execution tool_error"),
        (failed, partial(), PartlyThere, "failed unknown, execution tool_error"),
        (failed, Finding::Absent, Clear, "failed unknown, execution tool_error"),
        (read, present(), Clear, "verified none, - -, seen"),
        (read, Finding::Absent, Clear, "failed none, outcome missing"),
    ];
    for (row, (before, finding, baseline, expected)) in rows.into_iter().enumerate() {
        assert!(before.wants_a_look(), "row {row}");
        assert_eq!(summary(&before.clone().after_look(finding, baseline)), expected, "row {row}");
    }
}

#[test]
fn a_second_look_lets_a_repeat_run_only_if_the_first_left_no_trace() {
    // An earlier second look could not tell.
    let doubt = of(tool_error("write")).after_second_look(blind(), Clear);
    for (finding, baseline, expected, why) in [
        (Finding::Absent, Clear, "failed none", ""),
        (partial(), PartlyThere, "failed none", ""),
        (partial(), Clear, "failed partial", ""),
        (present(), Clear, "verified applied", ""),
        (partial(), Unknown, "uncertain unknown", "there before"),
        (present(), AlreadyThere, "uncertain unknown", "there before"),
        (blind(), Clear, "uncertain unknown", "offline"),
    ] {
        let row = format!("{finding:?} on {baseline}");
        let after = doubt.clone().after_second_look(finding, baseline);
        assert_eq!(format!("{} {}", after.status, after.effect), expected, "{row}");
        assert!(after.cause.unwrap_or_default().contains(why), "{row}");
    }
}

#[test]
fn a_look_before_the_write_gives_the_baseline() {
    let looks = [Finding::Absent, partial(), present(), blind(), Finding::Plausible(seen())];
    assert_eq!(
        looks.map(|it| Baseline::from_look(&it)),
        [Clear, PartlyThere, AlreadyThere, Unknown, Unknown]
    );
}

#[test]
fn nobody_looks_where_the_effect_is_known_or_yet_to_come() {
    let task = Verdict::not_sent(Code::TaskRunning, "wait").after_doubt(&Verdict::interrupted());
    for verdict in [of(verified("write")), of(http("write", 429)), task] {
        assert!(!verdict.wants_a_look(), "{verdict}");
    }
}

#[test]
fn a_seen_outcome_ends_the_failure_and_passes_no_layer_that_was_not_seen() {
    use LayerState::{Failed, Passed, Unobserved};
    let states = |it: &Verdict| it.layers.iter().map(|(_, state)| state).collect::<Vec<_>>();
    let mut timeout = of(lost("write", Code::Timeout));
    timeout.retry_after_ms = Some(1);
    let it = timeout.verified(seen());
    assert_eq!(states(&it), [Passed, Unobserved, Unobserved, Unobserved, Passed]);
    assert_eq!((it.is_success(), it.retry_after(), it.cause), (true, None, None));
    assert_eq!(states(&of(missing("write"))), [Passed, Passed, Passed, Passed, Failed]);
}

#[test]
fn only_evidence_of_the_effect_ends_an_earlier_doubt() {
    let earlier = of(lost("write", Code::ConnectionLost));
    for (later, expected) in [
        (ok("write"), "unverified applied, - -"),
        (lost("write", Code::Timeout), "uncertain unknown, execution timeout"),
        (unsent("write", Code::InputRequired), "waiting unknown, - input_required"),
        (tool_error("write"), "uncertain unknown, transport connection_lost"),
        (http("write", 404), "uncertain unknown, transport connection_lost"),
    ] {
        assert_eq!(summary(&of(later).after_doubt(&earlier)), expected);
    }

    let mut refused = of(http("write", 403));
    (refused.attempts, refused.retry_after_ms, refused.required_scope) = (3, Some(5), Some("write".into()));
    let it = refused.after_doubt(&earlier);
    assert_eq!((it.attempts, it.retry_after_ms, it.required_scope.as_deref()), (3, Some(5), Some("write")));
    assert_eq!(it.effect, Effect::Unknown);
}
