//! Who may decide what, and when.

use surecall_approvals::{Confirm, OnDeadline, Reviewer};

use super::*;

#[test]
fn a_quorum_takes_different_qualified_people() {
    let panel = Panel { reviewers: vec!["al".into(), "uma".into()], groups: vec!["finance".into()] };
    let mut request = request(&[Rule::all().reviewers(panel).quorum(count(2)).bar_user()]);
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
    assert_eq!(request(&[Rule::all().bar_user()]).proposal.refusal(0), None);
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
    let rules = [asks_user(), Rule::all().reviewers(Panel::of(["al"]))];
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
    let rules = [asks_user(), Rule::all().reviewers(Panel::of(["uma", "al"]))];
    let mut herself = request(&rules);
    assert!(!herself.awaits_user());
    act(&mut herself, Action::Approve, "uma", 1).unwrap();
    assert_eq!(herself.state, State::Approved);

    let mut another = request(&rules);
    act(&mut another, Action::Approve, "al", 1).unwrap();
    assert!(another.awaits_user(), "a reviewer does not confirm for the user");
}

#[test]
#[rustfmt::skip]
fn each_action_is_open_to_certain_people_at_certain_times() {
    use Action::{Approve, CloseReview, Deny, RecordRollback, Revoke};
    const PEOPLE: [&str; 5] = ["al", "fay", "uma", "sam", "eve"];
    // Al reviews, Fay joins at the deadline, the agent acts for Uma, and Sam or Uma may break the glass.
    let rule = || hourly(Rule::all()).reviewers(Panel::of(["al"])).escalate(Panel::group("finance")).break_glass(BreakGlass::by(["sam", "uma"]));
    let later = |mut request: Request, minutes| { request.advance(minute(minutes)); request };
    let ran = |mut request: Request| { assert_eq!(claim(&mut request, 2), Standing::Granted); request };
    let approved = |valid: &str| after(rule().valid(valid.parse().unwrap()), &[(Approve, "al")]);
    let (pending, barring) = (&after(rule(), &[]), &after(rule().bar_user(), &[]));
    let plain = &after(Rule::all().reviewers(Panel::of(["al"])), &[(Approve, "al")]);
    let mut undone = ran(approved("once"));
    act(&mut undone, RecordRollback, "al", 3).unwrap();

    let rows = [
        (pending, Approve, "al"),
        (&later(pending.clone(), 60), Approve, "al fay"),
        (pending, Deny, "al uma"),
        (barring, Deny, "al uma"),
        (pending, Action::BreakGlass, "uma sam"),
        (barring, Action::BreakGlass, "sam"),
        (pending, Revoke, ""),
        (&approved("once"), Deny, ""),
        (&approved("once"), Action::BreakGlass, ""),
        (&approved("once"), Revoke, "al fay uma sam"),
        (plain, Revoke, "al uma"),
        // An operation that has begun can still be sent again under its grant.
        (&ran(approved("once")), Revoke, "al fay uma sam"),
        (&later(ran(approved("5m")), 10), Revoke, "al fay uma sam"),
        (&later(approved("5m"), 10), Revoke, ""),
        (&approved("once"), CloseReview, ""),
        (&after(rule(), &[(Action::BreakGlass, "sam")]), CloseReview, "al fay uma"),
        (&after(rule().bar_user(), &[(Action::BreakGlass, "sam")]), CloseReview, "al fay"),
        (&after(rule(), &[(Action::BreakGlass, "sam"), (CloseReview, "al")]), CloseReview, ""),
        (&approved("once"), RecordRollback, ""),
        (&ran(approved("once")), RecordRollback, "al fay uma sam"),
        (&undone, RecordRollback, ""),
        (&after(asks_user(), &[]), Approve, "uma"),
        (&after(asks_user(), &[]), Deny, "uma"),
    ];
    for (row, (request, action, expected)) in rows.into_iter().enumerate() {
        let may = PEOPLE.into_iter().filter(|name| request.allows(action, &groups().reviewer(name)).is_ok());
        assert_eq!(may.collect::<Vec<_>>().join(" "), expected, "row {row}: {action:?} when {}", request.status());
    }
}

#[test]
fn a_refusal_says_who_can_or_what_follows() {
    let panel = Panel { reviewers: vec!["al".into()], groups: vec!["finance".into()] };
    for (mut request, said) in [
        (
            after(Rule::all().reviewers(panel), &[]),
            "eve is not qualified to do that; it takes al, group finance",
        ),
        (after(asks_user(), &[]), "it takes uma"),
        (
            after(Rule::all(), &[(Action::Approve, "al")]),
            "it is approved, no longer pending; the agent's next call runs",
        ),
        (after(Rule::all(), &[(Action::Deny, "al")]), "it is denied, no longer pending; only a new call"),
    ] {
        let refusal = act(&mut request, Action::Approve, "eve", 2).unwrap_err().to_string();
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[test]
fn a_reason_is_optional_for_an_approval_and_has_a_limit() {
    let approve = |reason: String| {
        let mut request = request(&[Rule::all()]);
        let decision =
            Decision::approve(Reviewer::new("al")).because(reason).having_seen(request.fingerprint());
        request.decide(&decision, minute(1))
    };
    let lengths = [0, 2000, 2001, 2002];
    assert_eq!(
        lengths.map(|length| approve("é".repeat(length)).err()),
        [None, None, Some(Refusal::LongReason), Some(Refusal::LongReason)]
    );
}

#[test]
fn a_group_from_an_identity_provider_qualifies_too() {
    let request = request(&[Rule::all().reviewers(Panel::group("leads"))]);
    let allows = |group| request.allows(Action::Approve, &Reviewer::new("lee").in_groups([group])).is_ok();
    assert_eq!([allows("leads"), allows("finance")], [true, false]);
}

#[test]
fn the_users_part_depends_on_whether_they_could_review() {
    let reviewed_by = |name| Rule::all().reviewers(Panel::of([name]));
    for (rules, user, confirm) in [
        (vec![Rule::all()], Some("uma"), Confirm::No),
        (vec![asks_user()], Some("uma"), Confirm::Only),
        (vec![asks_user(), reviewed_by("uma")], Some("uma"), Confirm::AsReviewer),
        (vec![asks_user(), reviewed_by("uma").bar_user()], Some("uma"), Confirm::First),
        (vec![asks_user(), reviewed_by("al")], Some("uma"), Confirm::First),
        (vec![asks_user(), reviewed_by("al")], None, Confirm::First),
        (vec![asks_user(), Rule::all()], None, Confirm::AsReviewer),
    ] {
        let mut asked = asked("{}");
        asked.user = user.map(Into::into);
        assert_eq!(propose(&rules, asked).unwrap().confirm, confirm, "{rules:?} for {user:?}");
    }
}

#[test]
fn a_barred_user_confirms_and_a_reviewer_must_still_agree() {
    let mut request = request(&[asks_user(), Rule::all().bar_user()]);
    act(&mut request, Action::Approve, "uma", 1).unwrap();
    assert_eq!(
        (request.state, request.approvals_needed(), request.awaits_user()),
        (State::Pending, 1, false)
    );
    assert!(matches!(act(&mut request, Action::Approve, "uma", 1), Err(Refusal::Barred(_))));
    assert!(matches!(request.answer(true, minute(1)), Err(Refusal::Unqualified { .. })));
}

#[test]
fn the_clients_answer_decides_a_request_that_asks_only_the_user() {
    for (agrees, state) in [(true, State::Approved), (false, State::Denied)] {
        let mut request = request(&[asks_user()]);
        request.answer(agrees, minute(1)).unwrap();
        assert_eq!(request.answer(true, minute(2)), Err(Refusal::NotPending(state)));
    }
}

#[test]
fn with_no_user_named_whoever_is_at_the_terminal_confirms() {
    let nobodys = Asked::new("bot", "desk", "refund", json("{}"));
    let pending = Request::new("r1".into(), propose(&[asks_user()], nobodys).unwrap(), None, minute(0));
    assert_eq!(pending.deciders(), "the user");
    for (action, state) in [(Action::Approve, State::Approved), (Action::Deny, State::Denied)] {
        let mut request = pending.clone();
        act(&mut request, action, "eve", 1).unwrap();
        assert_eq!(request.state, state);
    }
}

#[test]
fn each_panel_is_told_once_and_only_while_it_can_decide() {
    let mut request = request(&[hourly(Rule::all()).escalate(Panel::of(["al"]))]);
    for (now, escalations) in [(0, 0), (60, 1)] {
        request.advance(minute(now));
        assert!(request.needs_notice());
        request.noticed(escalations);
        assert!(!request.needs_notice());
    }
    assert!(!after(Rule::all(), &[(Action::Deny, "al")]).needs_notice());
}
