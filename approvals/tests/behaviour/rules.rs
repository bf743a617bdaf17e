//! Which calls are gated, and by which rule.

use surecall_approvals::{Threshold, Validity};

use super::*;

fn valid(text: &str) -> Validity {
    text.parse().unwrap()
}

#[test]
fn a_threshold_gates_risky_missing_mistyped_and_ambiguous_values() {
    let above = Threshold::above(pointer("/pay/amount"), 9007199254740992);
    let equals = Threshold::equals(pointer("/env"), "prod");
    let flag = Threshold::equals(pointer("/force"), Json::TRUE);
    let account = Threshold::equals(pointer("/to/1"), 7);
    let scope = Threshold::equals(pointer("/scope"), json(r#"{"all":true}"#));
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
        (&flag, r#"{"force":true}"#, true),
        (&equals, r#"{"ENV":"test"}"#, true),
        (&account, r#"{"to":[7,8]}"#, false),
        (&account, r#"{"to":[8,7.0]}"#, true),
        (&account, r#"{"to":[8,7.00000000000000001]}"#, true),
        (&account, r#"{"to":[8,"8"]}"#, true),
        (&scope, r#"{"scope":{"all":false}}"#, false),
        (&scope, r#"{"scope":{ "all": true }}"#, true),
        (&scope, r#"{"scope":{"all":true,"all":false}}"#, true),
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
fn a_doubtful_value_never_leads_to_the_more_lenient_rule() {
    type Terms = fn(Rule) -> Rule;
    let (plain, narrow): (Terms, Terms) = (|it| it, |it| it.bind([pointer("/v")]));
    let pairs: [(Terms, Terms); 4] = [
        (plain, |it| it.quorum(count(2))),
        (plain, |it| it.reviewers(Panel::of(["al"]))),
        (plain, Rule::bar_user),
        (narrow, plain),
    ];
    for (threshold, sure, doubtful) in [
        (
            Threshold::equals(pointer("/v"), 1234567890123456789),
            r#"{"v":1234567890123456789}"#,
            r#"{"v":1234567890123456790}"#,
        ),
        (Threshold::equals(pointer("/v"), "test"), r#"{"v":"test"}"#, "{}"),
        (Threshold::above(pointer("/v"), 9), r#"{"v":10}"#, r#"{"v":"10"}"#),
        (Threshold::matches(pointer("/v"), "^a".parse().unwrap()), r#"{"v":"ab"}"#, r#"{"v":["b"]}"#),
    ] {
        let owner = |special: Terms, general: Terms, arguments| {
            let special = special(Rule::all().named("special").when(threshold.clone()));
            propose(&[special, general(Rule::all().named("general"))], asked(arguments)).unwrap().rule.name
        };
        for (lenient, strict) in pairs {
            let owners = [
                owner(lenient, strict, sure),
                owner(lenient, strict, doubtful),
                owner(strict, lenient, doubtful),
            ];
            assert_eq!(owners, ["special", "general", "special"], "{threshold} on {doubtful}");
        }
        assert_eq!(owner(plain, plain, doubtful), "special");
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
fn a_rule_for_destructive_tools_leaves_harmless_ones_alone() {
    for (rules, expected) in
        [(vec![], [false; 2]), (vec![Rule::destructive()], [false, true]), (vec![Rule::all()], [true; 2])]
    {
        let (is_empty, rules) = (rules.is_empty(), Rules::new(rules, groups()).unwrap());
        assert_eq!(
            [Danger::Harmless, Danger::Destructive].map(|it| rules.for_tool("any", it).is_gated()),
            expected
        );
        assert_eq!((rules.is_empty(), rules.heed_danger()), (is_empty, expected[0] != expected[1]));
    }
}

#[test]
fn any_one_threshold_of_a_rule_is_enough_and_each_is_in_its_name() {
    let rule = (Rule::tools(["refund", "pay"]).when(Threshold::above(pointer("/n"), 9)))
        .when(Threshold::equals(pointer("/env"), "prod"))
        .when(Threshold::matches(pointer("/env"), "^eu".parse().unwrap()));
    assert_eq!(rule.to_string(), r#"refund, pay when /n > 9 or /env = "prod" or /env ~ ^eu"#);
    let rules = [rule];
    let gated = |env| propose(&rules, asked(&format!(r#"{{"n":1,"env":"{env}"}}"#))).is_some();
    assert_eq!(["test", "prod", "eu-1"].map(gated), [false, true, true]);
}

#[test]
fn the_limits_on_waiting_come_from_the_rules_that_match() {
    let wait = Duration::from_secs(30);
    let rules = [
        Rule::tools(["refund"]).max_pending(count(9)).notify([pointer("/n")]),
        Rule::all().max_pending(count(2)).wait(wait),
    ];
    let policy = Rules::new(rules.clone(), groups()).unwrap().for_tool("refund", Danger::Harmless);
    assert_eq!(policy.ruling(&json("{}")).unwrap().wait(), Some(wait));
    let proposal = propose(&rules, asked("{}")).unwrap();
    assert_eq!(proposal.notify, [pointer("/n")]);
    let refusals =
        [1, 2, 3].map(|pending| proposal.refusal(pending).and_then(|it| it.code).map(|it| it.as_str()));
    assert_eq!(refusals, [None, Some("too_many_pending"), Some("too_many_pending")]);
}
