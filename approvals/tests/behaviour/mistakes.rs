//! Rules that would not do what their author meant.

use std::collections::HashMap;

use surecall_approvals::{Field, OnDeadline, StateRead, Threshold, Validity};

use super::*;

fn read(tool: &str) -> StateRead {
    StateRead::new(tool, serde_json::json!({}), pointer("/version")).unwrap()
}

#[test]
fn a_mistaken_rule_is_refused_with_its_cause() {
    let schema = r#"{"inputSchema":{"properties":{"amount":{},"to":{"properties":{"iban":{}},"additionalProperties":false}}}}"#;
    let listed = HashMap::from([("refund".to_owned(), json(schema))]);
    let refund = || Rule::tools(["refund"]);
    let cases = [
        (vec![Rule::tools(["refunds"])], "does not list; did you mean `refund`?"),
        (vec![refund().bind([pointer("/ammount")])], "did you mean `amount`?"),
        (vec![Rule::all().show(Field::Target, pointer("/to/ibn"))], "did you mean `iban`?"),
        (vec![refund().bind([pointer("/arguments/amount")])], "write `/amount`"),
        (vec![refund().bind([])], "empty `bind`"),
        (vec![refund().reviewers(Panel::group("finanse"))], "did you mean `finance`?"),
        (vec![refund().reviewers(Panel::of(["al"])).quorum(count(2))], "`quorum` larger"),
        (vec![refund().when(Threshold::above(pointer("/amount"), "5"))], "needs a number"),
        (vec![refund().ask(Ask::User).break_glass(BreakGlass::by(["al"]))], "write two rules"),
        (vec![refund().reviewers(Panel::of(["al", "Al"])).quorum(count(2))], "`quorum` larger"),
        (vec![Rule::tools([""; 0])], "names no tool"),
        (vec![refund().valid(Validity::lasting(Duration::ZERO))], "no time at all"),
        (vec![refund().break_glass(BreakGlass::by(["al"]).lasting(Duration::ZERO))], "no time at all"),
        (vec![refund().break_glass(BreakGlass::by([""; 0]))], "names no people"),
        (vec![refund().deadline(Duration::ZERO)], "`deadline` of zero"),
        (vec![refund().escalate(Panel::default())], "escalates to nobody"),
        (vec![refund().state(read("get"))], "names the tool `get`"),
        (vec![refund().notify([pointer("/xyz")])], "inputSchema lacks"),
        (vec![refund(), refund().reviewers(Panel::of(["al"]))], "conflicts"),
    ];
    for (rules, expected) in cases {
        let error = Rules::new(rules, groups()).and_then(|rules| rules.check(&listed)).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn sound_rules_are_taken() {
    let listed = HashMap::from([
        ("refund".to_owned(), json(r#"{"inputSchema":{"properties":{"amount":{},"to":{"properties":{}}}}}"#)),
        ("open".to_owned(), json(r#"{"inputSchema":{"properties":{"a":{}},"additionalProperties":true}}"#)),
    ]);
    let refund = || Rule::tools(["refund"]);
    let pair = Panel::of(["al", "bea"]);
    for rules in [
        vec![refund().bind([pointer("/to/iban"), pointer("/amount/cents")]).state(read("open"))],
        vec![Rule::all().bind([pointer("/anything")])],
        vec![refund().reviewers(pair.clone()).quorum(count(2))],
        vec![refund().reviewers(Panel::group("leads")).quorum(count(9))],
        vec![refund().quorum(count(9))],
        vec![hourly(asks_user()).on_deadline(OnDeadline::Pause)],
        vec![refund(), refund().valid(Validity::times(count(2)))],
        vec![Rule::all(), Rule::destructive().reviewers(pair)],
    ] {
        assert_eq!(Rules::new(rules, groups()).and_then(|rules| rules.check(&listed)), Ok(()));
    }
}

#[test]
fn a_name_that_is_like_none_gets_no_guess() {
    let error = Rules::new([Rule::all().reviewers(Panel::group("lawyers"))], groups()).unwrap_err();
    assert!(error.to_string().ends_with("among the reviewer groups"), "{error}");
}

#[test]
fn rules_whose_patterns_differ_do_not_conflict() {
    let when =
        |pattern: &str| Rule::all().when(Threshold::matches(pointer("/sql"), pattern.parse().unwrap()));
    assert!(Rules::new([when("drop"), when("grant").bar_user()], groups()).is_ok());
}
