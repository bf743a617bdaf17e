//! `surecall demo`, as the real binary.

use std::process::Command;

use serde_json::{Value, json};

fn demo(flags: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut demo = Command::new(env!("CARGO_BIN_EXE_surecall"));
    let output =
        demo.arg("demo").args(flags).current_dir(&home).env("SURECALL_STATE", home.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(home.path().read_dir().unwrap().count(), 0, "the demo leaves nothing behind");
    String::from_utf8(output.stdout).unwrap()
}

fn row(scene: &Value) -> Value {
    let verdict = &scene["verdict"];
    json!([verdict["status"], verdict["layer"], verdict["code"], scene["requests"], scene["effects"]])
}

fn rows(scenes: &Value) -> Value {
    scenes.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn every_verdict_agrees_with_what_the_server_counted() {
    let story: Value = serde_json::from_str(&demo(&["--json"])).unwrap();
    let calls = json!([
        ["failed", "transport", "unreachable", 0, 0],
        ["failed", "transport", "server_error", 3, 0],
        ["failed", "protocol", "method_not_found", 1, 0],
        ["failed", "authorization", "invalid_token", 2, 0],
        ["failed", "authorization", "insufficient_scope", 1, 0],
        ["failed", "execution", "tool_error", 1, 0],
        ["failed", "outcome", "missing", 1, 0],
        ["verified", null, null, 1, 1],
    ]);
    assert_eq!(rows(&story["calls"]), calls);
    assert_eq!(row(&story["lost_reply"]), json!(["verified", null, null, 1, 1]));

    let waiting = json!(["waiting", null, "approval_pending", 0, 0]);
    assert_eq!(
        rows(&story["approval"]),
        json!([waiting, waiting, ["unverified", null, null, 1, 1], waiting])
    );

    let states = |code: &str| {
        let incidents = story["incidents"].as_array().unwrap().iter();
        incidents.filter(|it| it["code"] == code).map(|it| it["state"].clone()).collect::<Vec<_>>()
    };
    for (code, state) in [("unreachable", "open"), ("invalid_token", "open"), ("missing", "cleared")] {
        assert_eq!(states(code), [state], "{code}");
    }
}

#[test]
fn a_person_reads_the_two_rates_and_then_the_incidents() {
    let text = demo(&[]);
    let (_, rest) = text.split_once("3 of 8 result envelopes (37.5%)").expect(&text);
    let (_, rest) = rest.split_once("1 of 8 verified (12.5%)").expect(&text);
    assert!(rest.contains("insufficient_scope"), "{text}");
}
