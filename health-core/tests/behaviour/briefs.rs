//! The short ways to write the usual operation and verdict say all that the long ones do.

use std::time::Duration;

use serde_json::{Value, json};
use surecall_health_core::{
    Effect, Timestamp, Verdict,
    operation::{Brief, Operation},
};

use super::repeats::{ended, in_flight};

fn success() -> Operation {
    ended(Verdict::reported(Effect::Applied))
}

/// `operation` once it has been written as a brief and read back, if a brief can say it.
fn through_a_brief(operation: &Operation) -> Option<Operation> {
    let text = serde_json::to_string(&Brief::of(operation)?).unwrap();
    let brief: Brief<'_> = serde_json::from_str(&text).unwrap();
    Some(brief.expand(operation.id().into(), operation.intent.identity))
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

/// Verdicts that each differ from a plain success of operation `first` in one field.
fn nearly_plain() -> impl Iterator<Item = Verdict> {
    let plain = json!(success().verdict);
    let changes = json!({
        "status": "verified", "layer": "outcome", "code": "missing", "effect": "partial", "attempts": 2,
        "layers": with(plain["layers"].clone(), "outcome", json!("passed")), "delivery": "unknown",
        "operation": "a \"second\"", "cause": "why", "http_status": 500, "rpc_code": 1, "retry_after_ms": 1,
        "required_scope": "all", "approval": {"id": "a"}, "repeat": {"first_at": "2027-01-01T00:00:00Z"},
        "verification": {"method": "human", "confidence": "high", "evidence_time": "2027-01-01T00:00:00Z"},
    });
    let Value::Object(changes) = changes else { unreachable!() };
    changes
        .into_iter()
        .map(move |(key, value)| serde_json::from_str(&with(plain.clone(), &key, value).to_string()).unwrap())
}

#[test]
fn a_brief_keeps_every_field_of_a_first_run_and_of_a_plain_success() {
    for (mut operation, named) in [(in_flight(), true), (success(), false)] {
        (operation.intent.named, operation.intent.verifiable) = (named, !named);
        operation.intent.agent = "a \"b\" é".into();
        operation.intent.shown = Some(super::json(r#"{"/order":9007199254740993}"#));
        operation.started_at = Timestamp::new(1_800_000_000, 1).unwrap();
        operation.updated_at = Timestamp::new(1_800_000_001, 2).unwrap();
        assert_eq!(through_a_brief(&operation), Some(operation));
    }
}

#[test]
fn any_other_operation_has_no_brief() {
    let changes = [
        ("listener", json!("me")),
        ("runner", json!("me")),
        ("verdict", Value::Null),
        ("baseline", json!("clear")),
        ("answered", json!(true)),
        ("key_in_doubt", json!(true)),
        ("failure_untold", json!(true)),
        ("approval", json!("a")),
        ("resolution", json!({"applied": true, "by": "me"})),
        ("started_at", json!("2400-01-01T00:00:00Z")),
        ("updated_at", json!("2400-01-01T00:00:00Z")),
    ];
    let verdicts = nearly_plain().map(|verdict| ("verdict", json!(verdict)));
    for (key, value) in changes.into_iter().chain(verdicts) {
        let text = with(json!(success()), key, value).to_string();
        assert_eq!(through_a_brief(&serde_json::from_str(&text).unwrap()), None, "{text}");
    }
    let mut operation = success();
    operation.intent.repeat_window = Duration::from_millis(1500);
    assert_eq!(through_a_brief(&operation), None);
}

#[test]
fn a_verdict_in_meta_is_what_serde_writes() {
    let plain = [Verdict::reported(Effect::None), Verdict::reported(Effect::Applied)];
    for verdict in nearly_plain().chain(plain).chain(success().verdict) {
        assert_eq!(verdict.to_json().decode::<Value>().unwrap(), json!(verdict));
    }
}
