//! What a reviewer reads.

use surecall_approvals::{Change, Field, OnDeadline, pretty};

use super::*;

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
fn the_terms_say_what_an_approval_allows_and_who_must_give_it() {
    let narrow =
        Rule::all().named("refunds").bind([pointer("/b"), pointer("/a")]).reviewers(Panel::of(["al", "bea"]));
    let emergency = Rule::all().break_glass(BreakGlass::by(["sam"]).lasting(Duration::from_secs(120)));
    for (request, rule, terms) in [
        (
            after(narrow.quorum(count(2)), &[]),
            "refunds",
            "valid: once, within 1h | bound to: /a, /b; any other argument may change | reviewers: 2 of: al, bea",
        ),
        (
            after(emergency, &[(Action::BreakGlass, "sam")]),
            "all tools",
            "valid: once, within 2m | bound to: every argument | reviewers: 1 of: anyone",
        ),
        (after(asks_user(), &[]), "refund", "valid: once, within 1h | bound to: every argument"),
    ] {
        let lines: Vec<_> = request.terms().iter().map(|it| format!("{}: {}", it.label, it.value)).collect();
        let version = request.proposal.rule.version.to_string();
        assert_eq!(lines.join(" | "), format!("rule: {rule} (version {version:.12}) | {terms}"));
    }
}

#[test]
fn the_status_says_what_a_request_waits_for() {
    let rule = || hourly(Rule::all()).escalate(Panel::of(["al"])).on_deadline(OnDeadline::Pause);
    let approved = || after(rule().valid("5m".parse().unwrap()), &[(Action::Approve, "al")]);
    let mut ran = approved();
    claim(&mut ran, 1);
    for (mut request, now, status) in [
        (after(rule(), &[]), 1, "pending"),
        (after(rule(), &[]), 60, "pending, escalated"),
        (after(rule(), &[]), 120, "pending, paused"),
        (after(rule().quorum(count(3)), &[(Action::Approve, "al")]), 1, "pending, needs 2 more"),
        (after(asks_user(), &[]), 1, "pending, awaits the user"),
        (after(Rule::all(), &[]), 24 * 60 - 1, "pending"),
        (after(Rule::all(), &[]), 24 * 60, "expired"),
        (after(Rule::all().deadline(Duration::MAX), &[]), 99 * 365 * 24 * 60, "pending"),
        (after(Rule::all().deadline(Duration::MAX), &[]), 100 * 365 * 24 * 60, "expired"),
        (approved(), 1, "approved, unused"),
        (approved(), 6, "lapsed, unused"),
        (ran, 1, "approved"),
        (
            after(
                rule().break_glass(BreakGlass::by(["sam"])),
                &[(Action::BreakGlass, "sam"), (Action::Revoke, "al")],
            ),
            1,
            "revoked, break-glass review open",
        ),
    ] {
        request.advance(minute(now));
        assert_eq!(request.status(), status, "at minute {now}");
    }
}

#[test]
fn a_changed_rule_is_shown_only_beside_the_same_call() {
    let last = request(&[Rule::all()]);
    for (arguments, changed) in [("{}", "rule changed"), (r#"{"a":1}"#, "arguments changed")] {
        let proposal = propose(&[Rule::destructive()], asked(arguments)).unwrap();
        let sheet = Request::new("r2".into(), proposal, Some(&last), minute(1)).to_string();
        let headings: Vec<_> = sheet.lines().filter_map(|it| it.strip_suffix(" since request r1")).collect();
        assert_eq!(headings, [changed]);
    }
}

#[test]
fn changes_are_listed_by_pointer_unless_there_are_too_many() {
    let between = |a: &str, b: &str| {
        Change::between(&json(a), &json(b)).iter().map(Change::to_string).collect::<Vec<_>>()
    };
    assert_eq!(
        between(r#"{"a/~":{"b":1,"c":2},"d":[1],"e":0}"#, r#"{"a/~":{"b":1},"d":[2],"e":0}"#),
        ["/a~1~0/c: 2 → (absent)", "/d: [1] → [2]"]
    );
    let wide = |members: usize| {
        format!("{{{}}}", (0..members).map(|key| format!(r#""{key}":0"#)).collect::<Vec<_>>().join(","))
    };
    assert_eq!(between("{}", &wide(200)).len(), 200);
    for members in [201, 300] {
        assert_eq!(between("{}", &wide(members)), [format!("{{}} → {}", wide(members))]);
    }
}

#[test]
fn arguments_are_indented_down_to_a_limit() {
    let indented =
        "{\n  \"a\": [\n    1.50,\n    {\n      \"b\": [\n        {}\n      ]\n    }\n  ],\n  \"c\": []\n}";
    assert_eq!(pretty(&json(r#"{"a":[1.50,{"b":[{}]}],"c":[]}"#)), indented);
    let deep = pretty(&json("[[[[[[[[[[1]]]]]]]]]]"));
    assert_eq!(deep.lines().nth(8), Some("                [[1]]"));
}

#[test]
fn debug_of_a_request_holds_no_argument_user_or_address() {
    let rules = [Rule::all().show(Field::Target, pointer("/hunter"))];
    let mut secret = asked(r#"{"hunter":"hunter2"}"#);
    (secret.user, secret.address) = (Some("hunter2".into()), "hunter2".into());
    let proposal = propose(&rules, secret).unwrap();
    assert_eq!(proposal.asked.address, "");
    let shown = format!("{:?}", Request::new("r2".into(), proposal, Some(&request(&rules)), minute(1)));
    assert!(
        shown.contains("Asked { agent") && shown.contains("[Change(..)]") && !shown.contains("hunter"),
        "{shown}"
    );
}
