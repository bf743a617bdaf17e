//! What a grant covers, and what a call is told without one.

use std::sync::Arc;

use surecall_approvals::{Awaited, Claim, Reviewer, StateRead, Threshold};
use surecall_health_core::{EffectClass, Object};

use super::*;

fn approved(rule: Rule) -> Request {
    after(rule, &[(Action::Approve, "al")])
}

#[test]
fn a_grant_covers_only_calls_that_every_server_reads_alike_where_it_is_bound() {
    let rule = Rule::all().bind([pointer("/order_id"), pointer("/to/iban")]);
    let rules = [rule.when(Threshold::above(pointer("/amount"), 1))];
    let subject = |arguments: &str| propose(&rules, asked(arguments)).unwrap().subject;
    let approved = subject(r#"{"order_id":9007199254740992,"amount":5}"#);
    let cases = [
        (r#"{ "note":"x", "amount":5, "order_id":9007199254740992 }"#, true),
        (r#"{"order_id":9007199254740992,"amount":5,"to":null}"#, true),
        (r#"{"order_id":9007199254740992,"amount":5.0}"#, false),
        (r#"{"order_id":9007199254740993,"amount":5}"#, false),
        (r#"{"order_id":9007199254740992,"amount":5000}"#, false),
        (r#"{"order_id":9007199254740992,"amount":5,"OrderID":1}"#, false),
        (r#"{"order_id":9007199254740992,"amount":5,"to":{"iban":null}}"#, false),
        (r#"{"order_id":9007199254740992,"amount":5,"to":{"IBAN":"x"}}"#, false),
        (r#"{"order_id":9007199254740992,"amount":5,"to":"{\"iban\":\"x\"}"}"#, false),
    ];
    for (arguments, covered) in cases {
        assert_eq!(subject(arguments) == approved, covered, "{arguments}");
    }
}

#[test]
#[rustfmt::skip]
fn a_grant_ends_when_anything_that_was_approved_changes() {
    let first = || {
        let mut asked = asked(r#"{"a":1,"b":2}"#);
        (asked.definition, asked.state) = (json(r#"{"c":1,"d":2}"#), Some(json(r#"{"e":1,"f":2}"#)));
        asked
    };
    type Edit = fn(&mut Asked, &mut Rule);
    // What changes; what becomes of the grant, and the cause in the audit.
    let rows: [(Edit, State, &str); 13] = [
        (|it, _| it.arguments = json(r#"{"b":2, "a":1}"#), State::Used, ""),
        (|it, _| it.definition = json(r#"{"d":2, "c":1}"#), State::Used, ""),
        (|it, _| it.state = Some(json(r#"{"f":2, "e":1}"#)), State::Used, ""),
        (|_, rule| *rule = Rule::all().max_pending(count(3)), State::Used, ""),
        (|it, _| it.arguments = json("{}"), State::Approved, ""),
        (|it, _| it.agent = "other".into(), State::Approved, ""),
        (|it, _| it.user = None, State::Approved, ""),
        (|it, _| it.server = "other".into(), State::Approved, ""),
        (|it, _| it.address = "other".into(), State::Approved, ""),
        (|it, _| it.tool = "other".into(), State::Approved, ""),
        (|it, _| it.definition = json("{}"), State::Superseded, "the tool's definition changed"),
        (|it, _| it.state = None, State::Superseded, "the target's state changed"),
        (|_, rule| *rule = Rule::all().bar_user(), State::Superseded, "the rule changed"),
    ];
    for (row, (edit, state, cause)) in rows.into_iter().enumerate() {
        let mut request = Request::new("r1".into(), propose(&[Rule::all()], first()).unwrap(), None, minute(0));
        act(&mut request, Action::Approve, "al", 1).unwrap();
        let (mut asked, mut rule) = (first(), Rule::all());
        edit(&mut asked, &mut rule);
        let later = propose(&[rule], asked).unwrap();
        let covered = state == State::Used;
        assert_eq!(request.still_covers(&later), covered, "row {row}");
        assert_eq!(request.claim(&later, "op", minute(2)) == Standing::Granted, covered, "row {row}");
        assert_eq!(request.state, state, "row {row}");
        assert_eq!(request.take_events().pop().unwrap().note.unwrap_or_default(), cause, "row {row}");
        assert!(!covered || later.asked.arguments == request.proposal.asked.arguments, "row {row}");
    }
}

#[test]
fn a_grant_ends_with_its_uses_or_its_time() {
    for (valid, minutes, granted) in
        [("once", [60, 60, 60], 1), ("once", [61; 3], 0), ("2", [1; 3], 2), ("15m", [1, 15, 16], 2)]
    {
        let mut request = approved(Rule::all().valid(valid.parse().unwrap()));
        let standings = minutes.map(|now| claim(&mut request, now));
        assert_eq!(
            standings.iter().filter(|it| **it == Standing::Granted).count(),
            granted,
            "{valid} at {minutes:?}"
        );
    }
}

#[test]
fn an_operation_may_be_sent_again_under_its_grant_until_that_is_revoked() {
    let mut request = approved(Rule::all());
    claim(&mut request, 2);
    assert!(request.still_covers(&request.proposal));
    act(&mut request, Action::Revoke, "al", 3).unwrap();
    assert!(!request.still_covers(&request.proposal));
}

#[test]
fn a_denial_is_told_once_with_its_reason() {
    let mut request = request(&[Rule::all()]);
    request.decide(&Decision::deny(Reviewer::new("al")).because("wrong\ncustomer"), minute(1)).unwrap();
    assert_eq!([claim(&mut request, 2), claim(&mut request, 2)], [Standing::Denied, Standing::Closed]);
    let told = request.verdict();
    assert_eq!(
        (told.status.as_str(), told.cause.as_deref()),
        ("failed", Some("a person denied it (wrong customer)"))
    );
}

#[test]
fn a_call_that_waits_is_told_for_whom() {
    for (rule, who) in [(Rule::all(), "a person must approve"), (asks_user(), "the user must confirm")] {
        let told = request(&[rule]).verdict();
        assert_eq!((told.status.as_str(), told.approval.unwrap().id), ("waiting", "r1".into()));
        assert!(told.cause.unwrap().contains(who));
    }
}

#[test]
fn a_blocked_call_waits_for_nothing() {
    let (held, request) = (Awaited::Request("r1".into()), request(&[Rule::all()]));
    assert_eq!(Claim::Blocked(Arc::new(request.verdict())).awaited(), None);
    assert_eq!(Claim::Ungated(held.clone()).awaited(), Some(&held));
    assert_eq!(
        Claim::Propose { proposal: request.proposal.into(), awaited: Some(held.clone()) }.awaited(),
        Some(&held)
    );
}

#[test]
fn the_targets_version_is_read_by_arguments_that_are_then_bound() {
    let read = |id: &str| StateRead::new("get", serde_json::json!({"id": id}), pointer("/rows/*/version"));
    assert!(read("{/result/id}").unwrap_err().to_string().contains("must start with /arguments"));

    let read = read("{/arguments/order}").unwrap();
    let call = read.call(&json(r#"{"order":7}"#)).unwrap();
    assert_eq!(
        (read.tool(), call.arguments().raw(), call.class()),
        ("get", r#"{"id":7}"#, EffectClass::Read)
    );
    for (rows, version) in
        [("[]", None), (r#"[{"version":3}]"#, Some("3")), (r#"[{"version":3},{"version":4}]"#, Some("[3,4]"))]
    {
        assert_eq!(read.version(&Object::new().with("rows", json(rows))).ok(), version.map(json));
    }

    let rule = Rule::all().bind([pointer("/amount")]).state(read);
    assert_eq!(request(&[rule]).proposal.bound, Some(vec![pointer("/amount"), pointer("/order")]));
}
