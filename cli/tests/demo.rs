//! `surecall demo`, as the real binary.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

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

#[tokio::test]
async fn the_console_shows_a_pending_request_and_a_write_in_doubt() {
    let mut demo = tokio::process::Command::new(env!("CARGO_BIN_EXE_surecall"));
    let mut demo =
        demo.args(["demo", "--console"]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    let link: url::Url = loop {
        let line = lines.next_line().await.unwrap().expect("the demo prints a link");
        if let Some(link) = line.split(' ').find(|word| word.starts_with("http://") && word.contains('?')) {
            break link.parse().unwrap();
        }
    };
    let browser = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let entered = browser.get(link.clone()).send().await.unwrap();
    let (cookie, _) = entered.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    for (path, tool) in [("../approvals", "refund"), ("../operations", "email_customer")] {
        let page = browser.get(link.join(path).unwrap()).header("cookie", cookie).send().await.unwrap();
        assert!(page.text().await.unwrap().contains(tool), "{path}");
    }
}
