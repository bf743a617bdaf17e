use std::{collections::HashMap, num::NonZeroU32};

use surecall_approvals::{Ask, BreakGlass, Field, Panel, Threshold, Validity};

use super::*;

fn valid(text: &str) -> Validity {
    text.parse().unwrap()
}

#[test]
fn a_threshold_gates_risky_missing_mistyped_and_ambiguous_values() {
    let above = Threshold::above(pointer("/pay/amount"), 9007199254740992);
    let equals = Threshold::equals(pointer("/env"), "prod");
    let flag = Threshold::equals(pointer("/force"), Json::TRUE);
    let matches = Threshold::matches(pointer("/sql"), "(?i)drop".parse().unwrap());
    let cases = [
        (&above, r#"{"pay":{"amount":9007199254740992}}"#, false),
        (&above, r#"{"pay":{"amount":9007199254740993}}"#, true),
        (&above, r#"{"pay":{"amount":1e400}}"#, true),
        (&above, r#"{"pay":{"amount":"5"}}"#, true),
        (&above, r#"{"pay":{}}"#, true),
        (&above, r#"{"pay":{"amount":5,"Amount":1e20}}"#, true),
        (&above, r#"{"pay":{"amount":1e20,"amount":5}}"#, true),
        (&above, r#"{"pay":{"amount":5},"PAY":{"amount":1e20}}"#, true),
        (&equals, r#"{"env":"test"}"#, false),
        (&equals, r#"{"env":"\u0070rod"}"#, true),
        (&equals, r#"{"env":" PROD"}"#, true),
        (&equals, r#"{"env":["prod"]}"#, true),
        (&flag, r#"{"force":false}"#, false),
        (&flag, r#"{"force":"no"}"#, true),
        (&matches, r#"{"sql":"select 1"}"#, false),
        (&matches, r#"{"sql":"Drop table t"}"#, true),
        (&matches, r#"{"sql":"select 1","ſql":"drop table t"}"#, true),
        (&matches, r#"{"sql":null}"#, true),
    ];
    for (threshold, arguments, gated) in cases {
        let proposal = Rules::new([Rule::all().when(threshold.clone())], groups()).unwrap();
        let ruling = proposal.for_tool("refund", Danger::Harmless).ruling(&json(arguments));
        assert_eq!(ruling.is_some(), gated, "{threshold} on {arguments}");
    }
}

#[test]
fn a_grant_covers_only_calls_that_every_server_reads_alike_where_it_is_bound() {
    let rule = Rule::all().bind([pointer("/order_id"), pointer("/to/iban")]);
    let rules = [rule.when(Threshold::above(pointer("/amount"), 1))];
    let subject = |arguments: &str| propose(&rules, asked(arguments)).unwrap().subject;
    let approved = subject(r#"{"order_id":9007199254740992,"amount":5}"#);
    let cases = [
        (r#"{ "note":"x", "amount":5, "order_id":9007199254740992 }"#, true),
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
fn the_most_specific_rule_owns_a_request() {
    let over = |limit: i64| Rule::tools(["refund"]).when(Threshold::above(pointer("/amount"), limit));
    let mut rules = vec![
        Rule::all(),
        Rule::destructive(),
        Rule::tools(["refund", "wipe"]),
        Rule::tools(["refund"]),
        over(100),
        over(1000),
    ];
    while let Some(most_specific) = rules.last().map(Rule::to_string) {
        assert_eq!(propose(&rules, asked(r#"{"amount":5000}"#)).unwrap().rule.name, most_specific);
        rules.pop();
    }
}

#[test]
fn validities_combine_to_the_most_restrictive() {
    let cases = [
        (["30m", "10m"], "any number of times, within 10m"),
        (["8h", "once"], "once, within 1h"),
        (["3", "5m"], "3 times, within 5m"),
        (["3", "2"], "2 times, within 1h"),
    ];
    for ([named, all], expected) in cases {
        let rules = [Rule::tools(["refund"]).valid(valid(named)), Rule::all().valid(valid(all))];
        assert_eq!(request(&rules).proposal.validity.to_string(), expected);
    }
    for bad in ["0", "0s", "twice", "5M", "-1", ""] {
        assert!(bad.parse::<Validity>().is_err(), "{bad}");
    }
}

#[test]
fn a_rule_covers_other_spellings_of_its_tool_and_no_other_tool() {
    let rules = Rules::new([Rule::tools(["send_mail"])], groups()).unwrap();
    for (tool, gated) in [("send_mail", true), ("Send-Mail ", true), ("send_mails", false)] {
        assert_eq!(rules.for_tool(tool, Danger::Harmless).is_gated(), gated, "{tool}");
    }
}

#[test]
fn only_a_clear_hint_makes_a_tool_harmless() {
    let cases = [
        ("{}", Danger::Destructive),
        (r#"{"readOnlyHint":"true"}"#, Danger::Destructive),
        (r#"{"readOnlyHint":true,"destructiveHint":true}"#, Danger::Destructive),
        (r#"{"readOnlyHint":true}"#, Danger::Harmless),
        (r#"{"destructiveHint":false}"#, Danger::Harmless),
    ];
    for (hints, danger) in cases {
        assert_eq!(Danger::hinted_by(&json(&format!(r#"{{"annotations":{hints}}}"#))), danger, "{hints}");
    }
}

#[test]
fn a_mistaken_rule_is_refused_with_its_cause() {
    let schema = r#"{"inputSchema":{"properties":{"amount":{},"to":{"properties":{"iban":{}}}}}}"#;
    let listed = HashMap::from([("refund".to_owned(), json(schema))]);
    let refund = || Rule::tools(["refund"]);
    let cases = [
        (vec![Rule::tools(["refunds"])], "does not list; did you mean `refund`?"),
        (vec![refund().bind([pointer("/ammount")])], "did you mean `amount`?"),
        (vec![Rule::all().show(Field::Target, pointer("/to/ibn"))], "did you mean `iban`?"),
        (vec![refund().bind([pointer("/arguments/amount")])], "write `/amount`"),
        (vec![refund().bind([])], "empty `bind`"),
        (vec![refund().reviewers(Panel::group("finanse"))], "did you mean `finance`?"),
        (vec![refund().reviewers(Panel::of(["al"])).quorum(NonZeroU32::new(2).unwrap())], "`quorum` larger"),
        (vec![refund().when(Threshold::above(pointer("/amount"), "5"))], "needs a number"),
        (vec![refund().ask(Ask::User).break_glass(BreakGlass::by(["al"]))], "write two rules"),
        (vec![refund(), refund().reviewers(Panel::of(["al"]))], "conflicts"),
    ];
    for (rules, expected) in cases {
        let error = Rules::new(rules, groups()).and_then(|rules| rules.check(&listed)).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let sound = [refund().bind([pointer("/to/iban"), pointer("/amount/cents")])];
    assert_eq!(Rules::new(sound, groups()).unwrap().check(&listed), Ok(()));
}
