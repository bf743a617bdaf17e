//! What a server may declare as a tool's `outputSchema`.

use serde_json::{Map, Value, json};
use surecall_testkit::{MockServer, MockTool, Script};

use super::{capped, connect, refused, works};
use crate::site::Site;

/// A server whose tool `name` has `schema`, and returns `content`.
fn with_tool(desk: MockServer, name: &str, schema: Value, content: Value) -> MockServer {
    desk.always(name, Script::result(json!({"content": [], "structuredContent": {"a": content}})));
    desk.with_tool(MockTool::read(name).with("outputSchema", schema))
}

fn of_a(schema: Value) -> Value {
    json!({"properties": {"a": schema}})
}

/// `length` definitions, each made by `link` from a reference to the next, and then `last`.
fn chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let to = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let links = (0..length).map(|n| link(to(n + 1))).chain([last]);
    let definitions: Map<_, _> = links.enumerate().map(|(n, link)| (n.to_string(), link)).collect();
    json!({"$defs": definitions, "properties": {"a": to(0)}})
}

/// `count` resources that all refer to each other, so that the paths through them are beyond counting.
fn web(count: usize) -> Value {
    let all: Vec<_> = (0..count).map(|n| json!({"$ref": format!("urn:part:{n}")})).collect();
    let part = |n| json!({"$id": format!("urn:part:{n}"), "type": "string", "anyOf": all});
    let definitions: Map<_, _> = (0..count).map(|n| (n.to_string(), part(n))).collect();
    json!({"$defs": definitions, "properties": {"a": all[0]}})
}

/// An array of arrays whose shape spells `n`.
fn shape(n: u32) -> Value {
    (0..13).map(|bit| if n >> bit & 1 == 1 { json!([[]]) } else { json!([]) }).collect()
}

#[tokio::test]
async fn a_pathological_schema_never_gives_a_false_success() {
    let (text, twice) = (json!({"type": "string"}), |next: Value| json!({"anyOf": [next, next]}));
    let tracked = |next: Value| json!({"anyOf": [next, next], "unevaluatedProperties": false});
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let again = json!({"type": "array", "items": {"$ref": "#/$defs/0"}});
    let words: Value = (0..5).map(|n| "a".repeat(40 + n)).collect();
    let shapes: Value = (0..4000).chain([3999]).map(shape).collect();
    let any_text = json!({"anyOf": vec![&text; 40]});
    let rows = [
        ("loop", chain(50, twice, json!({"$ref": "#/$defs/0", "type": "string"})), json!(1), ""),
        ("fan_out", chain(60, twice, text.clone()), json!(1), ""),
        ("tracked_fan_out", chain(60, tracked, text), json!({"b": 1}), ""),
        ("long_chain", chain(4000, |next| json!({"allOf": [next]}), again), deep, ""),
        ("web", web(14), json!(1), "`$id`"),
        ("wide", of_a(json!({"anyOf": vec![json!({"items": any_text}); 40]})), json!(vec![1; 1000]), ""),
        ("pattern", of_a(json!({"items": {"pattern": r"^(a*)*\1b$"}})), words, ""),
        ("huge_pattern", of_a(json!({"pattern": r"((\p{L}{100}){100}){100}"})), json!(""), ""),
        ("shapes", of_a(json!({"uniqueItems": true})), shapes, ""),
        ("elsewhere", json!({"$ref": "https://schema.invalid/1"}), json!(1), "not in it"),
    ];
    for (name, schema, content, words) in rows {
        let site = Site::of(with_tool(MockServer::help_desk(), name, schema, content), "").await;
        let client = connect(&site).await;
        capped(client.pid(), refused(&client, name, "invalid_output", words)).await;
    }
}

#[tokio::test]
async fn a_large_result_that_meets_a_costly_schema_passes() {
    let unique = json!({"uniqueItems": true, "items": {"pattern": r"^(?!\.)\d+$"}});
    let desk =
        with_tool(MockServer::help_desk(), "ids", of_a(unique), (0..2000).map(|n| n.to_string()).collect());
    let desk = with_tool(desk, "numbers", of_a(json!({"uniqueItems": true})), (0..20_000).collect());
    let site = Site::of(desk, "").await;
    let client = connect(&site).await;
    capped(client.pid(), async {
        for tool in ["ids", "numbers"] {
            assert_eq!(client.call(tool, json!({})).await.verdict()["status"], "unverified", "{tool}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_check_that_takes_too_long_is_ended_and_holds_up_no_other_call() {
    let passes: Vec<_> = (1..4000).map(|n| json!({"items": {"maximum": n}})).collect();
    let desk =
        with_tool(MockServer::help_desk(), "slow", of_a(json!({"allOf": passes})), json!(vec![0; 300_000]));
    let site = Site::of(desk, "").await;
    let client = connect(&site).await;
    capped(client.pid(), async {
        let (slow, mut others) = (client.begin_call("slow", json!({})).await, 0);
        while client.unread().is_empty() {
            works(&client).await;
            others += 1;
        }
        let verdict = client.finish(slow).await.verdict().clone();
        assert!(verdict["cause"].as_str().unwrap().contains("too costly"), "{verdict}");
        assert!(others > 10, "only {others} calls were answered meanwhile");
    })
    .await;
}
