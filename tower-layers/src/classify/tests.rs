use std::{sync::Arc, time::Duration};

use jsonschema::json::JsonText;
use serde_json::{Value, json};

use super::{
    metered::{Bounds, MeteredText, Part, within},
    schema::Schema,
};

fn check(schema: &Value, content: &str) -> Result<(), String> {
    Arc::new(Schema::new(&schema.clone().into())).check_blocking(content.parse().unwrap())
}

#[test]
fn metering_changes_no_outcome() {
    let schemas = [
        json!({"uniqueItems": true}),
        json!({"const": {"a": [1]}}),
        json!({"enum": [null, "x", 1, [1, 1.0], {"a": [1]}]}),
        json!({"type": "integer", "multipleOf": 1, "maximum": 1}),
        json!({"propertyNames": {"pattern": "^(?!b)"}, "minProperties": 1, "maxLength": 0}),
        json!({"prefixItems": [true], "contains": {"type": "number"}, "unevaluatedItems": false}),
    ];
    let contents = [
        "null",
        "1.0",
        r#""x""#,
        "[1, 1.0]",
        "[0, -0.0]",
        "[1, 1.5, true, false, null, \"1\"]",
        "[9007199254740993, 9007199254740992]",
        "[[], [[]], {}]",
        r#"["a", "\u0061"]"#,
        r#"[{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]"#,
        r#"{"a": [1.0]}"#,
        r#"{"b": 1}"#,
    ];
    for schema in schemas {
        for content in contents {
            let expected = jsonschema::is_valid(&schema, &serde_json::from_str(content).unwrap());
            assert_eq!(check(&schema, content).is_ok(), expected, "{schema} on {content}");
        }
    }
}

#[test]
fn a_check_ends_when_time_or_stack_runs_out() {
    let validator = jsonschema::options_for::<MeteredText>().build(&json!({"items": {"$ref": "#"}})).unwrap();
    let content = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let document = JsonText::parse(content.as_bytes()).unwrap();
    let hour = Duration::from_secs(3600);
    for (time, stack, expected) in
        [(hour, 1 << 20, Some(true)), (Duration::ZERO, 1 << 20, None), (hour, 256, None)]
    {
        let bounds = Bounds { time, stack, text: None };
        assert_eq!(within(bounds, || validator.is_valid(Part(document.root()))), expected);
    }
}

#[test]
fn only_small_patterns_that_never_backtrack_meet_short_texts_on_the_callers_thread() {
    let (short, long) = (json!("ab"), json!("ab".repeat(600)));
    let long_name = json!({"ab".repeat(600): 1});
    let rows = [
        (json!({"pattern": "^(a|b)+$"}), &short, Some(true)),
        (json!({"pattern": "^(a|c)+$"}), &short, Some(false)),
        (json!({"pattern": "^(a|b)+$"}), &long, None),
        (json!({"patternProperties": {"^(a|b)+$": true}, "additionalProperties": false}), &long_name, None),
        (json!({"pattern": "^(?!b)(a|b)+$"}), &short, None),
        (json!({"pattern": r"^(a|b)+\b"}), &short, None),
        (json!({"pattern": "(?x)^(a|b)+ +$"}), &short, None),
        (json!({"allOf": [{"pattern": "a+b"}, {"pattern": "b+a"}]}), &json!("ab".repeat(300)), None),
        (json!({"pattern": "^(a|bc?){1,2000}$"}), &short, None),
    ];
    for (source, content, here) in rows {
        let (schema, content) = (Arc::new(Schema::new(&source.clone().into())), content.clone().into());
        assert_eq!(schema.check_here(&content), None, "{source} is not compiled yet");
        assert_eq!(schema.clone().check_blocking(content.clone()).is_ok(), here.unwrap_or(true), "{source}");
        // On a busy machine, a check may run out of its time.
        let outcome = (0..10).find_map(|_| schema.check_here(&content));
        assert_eq!(outcome.map(|it| it.is_ok()), here, "{source}");
    }
}

#[test]
fn schemas_as_generators_write_them_are_checked() {
    let parts: serde_json::Map<_, _> =
        (0..20).map(|n| (format!("T{n}"), json!({"$id": format!("T{n}"), "type": "string"}))).collect();
    let references: Vec<_> = parts.keys().map(|id| json!({"$ref": id})).collect();
    let rows = [
        (json!({"items": [{"type": "number"}]}), "[1]", r#"["a"]"#),
        (json!({"minimum": 0, "exclusiveMinimum": true}), "1", "0"),
        (json!({"pattern": r"^[\w-.]+$"}), r#""a-b.c""#, r#""a b""#),
        (json!({"allOf": references, "$defs": parts}), r#""a""#, "1"),
    ];
    for (schema, good, bad) in rows {
        assert_eq!((check(&schema, good), check(&schema, bad).is_ok()), (Ok(()), false), "{schema}");
    }
}

#[test]
fn what_cannot_be_checked_does_not_pass() {
    let rows = [
        (json!({"$ref": "https://schema.invalid/1"}), "1", "refers to something"),
        (json!({"properties": {"a": {"type": "any"}}}), "{}", "compiled at `/properties/a/type`"),
        (json!({"required": ["a"]}), r#"{"b": 1e999}"#, "too large to check"),
        (json!({"description": "x".repeat(1 << 20)}), "1", "over the limit"),
        (json!({"allOf": vec![json!({}); 10_000]}), "1", "more than 10000"),
        (json!({"$schema": "https://dialect.invalid/1", "type": "string"}), "1", "does not meet"),
    ];
    for (schema, content, words) in rows {
        let reason = check(&schema, content).unwrap_err();
        assert!(reason.contains(words), "{reason}");
    }
    assert_eq!(check(&json!({"$schema": "https://dialect.invalid/1", "type": "integer"}), "1"), Ok(()));
}
