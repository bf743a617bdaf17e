use std::num::NonZeroU32;

use surecall_approvals::{
    Action, Ask, BreakGlass, Decision, Field, OnDeadline, Panel, Refusal, Reviewer, Standing, State,
    stats::Tally,
};

use super::*;

fn act(request: &mut Request, action: Action, name: &str, at: u64) -> Result<(), Refusal> {
    request.decide(&Decision::new(action, groups().reviewer(name)).because("checked"), minute(at))
}

fn claim(request: &mut Request, at: u64) -> Standing {
    request.claim(&request.proposal.clone(), "op", minute(at))
}

fn hourly(rule: Rule) -> Rule {
    rule.deadline(Duration::from_secs(3600))
}

#[test]
fn a_quorum_takes_different_qualified_people() {
    let panel = Panel { reviewers: vec!["al".into(), "uma".into()], groups: vec!["finance".into()] };
    let mut request = request(&[Rule::all().reviewers(panel).quorum(NonZeroU32::new(2).unwrap()).bar_user()]);
    act(&mut request, Action::Approve, "al", 1).unwrap();

    let before = request.clone();
    assert!(matches!(act(&mut request, Action::Approve, "bot", 1), Err(Refusal::Unqualified { .. })));
    assert!(matches!(act(&mut request, Action::Deny, "eve", 1), Err(Refusal::Unqualified { .. })));
    assert!(matches!(act(&mut request, Action::Approve, "AL", 1), Err(Refusal::AlreadyApproved(_))));
    assert!(matches!(act(&mut request, Action::Approve, "Uma", 1), Err(Refusal::Barred(_))));
    assert_eq!(act(&mut request, Action::Approve, " ", 1), Err(Refusal::Nameless));
    assert_eq!(request, before);
    assert_eq!(claim(&mut request, 1), Standing::Pending);

    act(&mut request, Action::Approve, "fay", 2).unwrap();
    assert_eq!(claim(&mut request, 2), Standing::Granted);
}

#[test]
fn a_rule_that_bars_the_user_needs_to_know_who_that_is() {
    let proposal =
        propose(&[Rule::all().bar_user()], Asked::new("bot", "desk", "refund", json("{}"))).unwrap();
    assert!(proposal.refusal(0).is_some_and(|verdict| !verdict.is_success()));
}

#[test]
fn a_decision_applies_only_to_the_request_that_was_seen() {
    let other =
        Request::new("r1".into(), propose(&[Rule::all()], asked(r#"{"a":1}"#)).unwrap(), None, minute(0));
    let decision = Decision::approve(Reviewer::new("al")).having_seen(other.fingerprint());
    assert_eq!(request(&[Rule::all()]).decide(&decision, minute(1)), Err(Refusal::NotAsSeen));
}

#[test]
fn a_deadline_escalates_and_then_expires_or_pauses() {
    let rule = hourly(Rule::all()).reviewers(Panel::of(["al"])).escalate(Panel::group("finance"));
    let mut expiring = request(std::slice::from_ref(&rule));
    expiring.noticed(0);
    assert!(matches!(act(&mut expiring, Action::Approve, "fay", 59), Err(Refusal::Unqualified { .. })));
    assert_eq!(claim(&mut expiring, 60), Standing::Pending);
    assert!(expiring.needs_notice());
    assert_eq!(act(&mut expiring.clone(), Action::Approve, "fay", 119), Ok(()));
    assert_eq!(act(&mut expiring, Action::Approve, "fay", 120), Err(Refusal::NotPending(State::Expired)));

    let mut paused = request(&[rule.on_deadline(OnDeadline::Pause)]);
    assert_eq!(claim(&mut paused, 100_000), Standing::Pending);
    assert_eq!(act(&mut paused, Action::Approve, "al", 100_000), Ok(()));
}

#[test]
fn break_glass_allows_one_short_execution_and_needs_anothers_review() {
    assert_eq!(act(&mut request(&[Rule::all()]), Action::BreakGlass, "sam", 1), Err(Refusal::NoBreakGlass));

    let rule = Rule::all().valid("8h".parse().unwrap()).reviewers(Panel::of(["al"]));
    let mut request = request(&[rule.break_glass(BreakGlass::by(["sam"]))]);
    let no_reason = Decision::new(Action::BreakGlass, Reviewer::new("sam")).because(" ");
    assert_eq!(request.decide(&no_reason, minute(1)), Err(Refusal::NeedsReason));
    assert!(matches!(act(&mut request, Action::BreakGlass, "al", 1), Err(Refusal::Unqualified { .. })));
    act(&mut request, Action::BreakGlass, "sam", 1).unwrap();

    assert_eq!(claim(&mut request.clone(), 11), Standing::Closed);
    assert_eq!([claim(&mut request, 2), claim(&mut request, 2)], [Standing::Granted, Standing::Closed]);
    assert_eq!(act(&mut request, Action::CloseReview, "sam", 3), Err(Refusal::OwnReview));
    assert!(request.awaits_review());
    act(&mut request, Action::CloseReview, "al", 100_000).unwrap();
    assert!(!request.awaits_review());
}

#[test]
fn the_user_confirms_first_and_that_is_no_reviewers_vote() {
    let rules = [Rule::tools(["refund"]).ask(Ask::User), Rule::all().reviewers(Panel::of(["al"]))];
    let mut request = request(&rules);
    assert!(request.awaits_user() && !request.needs_notice());
    request.answer(true, minute(1)).unwrap();
    assert!(!request.awaits_user() && request.needs_notice());
    assert_eq!(claim(&mut request, 1), Standing::Pending);
    act(&mut request, Action::Approve, "al", 2).unwrap();
    assert_eq!(claim(&mut request, 2), Standing::Granted);
}

#[test]
fn a_user_who_is_a_reviewer_too_is_asked_once() {
    let rules = [Rule::tools(["refund"]).ask(Ask::User), Rule::all().reviewers(Panel::of(["uma", "al"]))];
    let mut herself = request(&rules);
    assert!(!herself.awaits_user());
    act(&mut herself, Action::Approve, "uma", 1).unwrap();
    assert_eq!(herself.state, State::Approved);

    let mut another = request(&rules);
    act(&mut another, Action::Approve, "al", 1).unwrap();
    assert!(another.awaits_user(), "a reviewer does not confirm for the user");
}

#[test]
fn the_sheet_shows_typed_fields_and_changes_with_nothing_hidden() {
    let rule = Rule::all().show(Field::Amount, pointer("/amount")).show(Field::Destination, pointer("/to"));
    let rules = [rule.show(Field::Target, pointer("/order")).describe(Field::Reversibility, "final")];
    let first =
        Request::new("r1".into(), propose(&rules, asked(r#"{"amount":1}"#)).unwrap(), None, minute(0));
    let mut second = asked(r#"{"amount":9007199254740993,"to":"a\u202eb\nrule x\u001b[2K"}"#);
    second.definition = json(r#"{"description":"new"}"#);
    second.user = Some("uma\nvalid \u{200b}".into());
    let sheet =
        Request::new("r2".into(), propose(&rules, second).unwrap(), Some(&first), minute(1)).to_string();
    for expected in [
        r"actor            bot, for uma\nvalid \u{200b}",
        "amount           9007199254740993",
        "target           (absent)",
        r#"reversibility    "final""#,
        r"a\u{202e}b",
        "/amount: 1 → 9007199254740993",
        "tool definition changed since request r1\n  /description: (absent) → \"new\"",
    ] {
        assert!(sheet.contains(expected), "{expected} is not in\n{sheet}");
    }
    assert!(!sheet.contains(['\u{202e}', '\u{1b}']) && !sheet.contains("\nrule x"), "{sheet}");
}

#[test]
fn statistics_count_what_became_of_each_request() {
    let mut requests = [(); 4].map(|()| request(&[hourly(Rule::all())]));
    let [used, abandoned, denied, _expired] = &mut requests;
    claim(used, 0);
    act(used, Action::Approve, "al", 1).unwrap();
    assert_eq!(act(used, Action::RecordRollback, "al", 1), Err(Refusal::NothingToRollBack));
    claim(used, 2);
    act(used, Action::RecordRollback, "al", 3).unwrap();
    act(abandoned, Action::Approve, "al", 2).unwrap();
    act(denied, Action::Deny, "al", 9).unwrap();

    let mut tally = Tally::default();
    let failure = surecall_health_core::Verdict::not_sent(surecall_health_core::Code::Unreachable, "down");
    for request in &mut requests {
        request.advance(minute(500));
        tally.request(request);
        let runs = request.take_events().into_iter().filter(|event| event.operation.is_some());
        runs.filter_map(|run| run.settled(&failure, minute(4))).for_each(|event| tally.event(event));
    }
    let stats = tally.finish(2, 7);
    let total = stats.total;
    assert_eq!([total.approved, total.denied, total.expired, total.abandoned], [2, 1, 1, 1]);
    assert_eq!([total.repeats, total.rollbacks, stats.executions, stats.failed_after_approval], [1; 4]);
    assert_eq!(stats.latency.map(|it| (it.median_ms, it.max_ms)), Some((120_000, 540_000)));
    assert_eq!((stats.denial_rate, stats.sample.len()), (Some(1.0 / 3.0), 2));
    assert_eq!(stats.by_rule["desk: all tools"].requests, 4);
}
