use std::time::Duration;

use serde_json::{Value, json};
use surecall_health_core::{Attempt, Call, Delivery, Evidence};
use surecall_testkit::{MockServer, Script};
use tokio::time::sleep;
use tower::ServiceExt;

const MINUTE: Duration = Duration::from_secs(60);

async fn call(desk: &MockServer, tool: &str, arguments: Value) -> Attempt {
    let Ok(attempt) = desk.clone().oneshot(Call::tool(tool, arguments)).await;
    attempt
}

async fn output(desk: &MockServer, tool: &str, arguments: Value) -> Value {
    let Evidence::Answer(Ok(result)) = call(desk, tool, arguments).await.evidence else {
        panic!("no result")
    };
    result.get("structuredContent").unwrap().decode().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_script_sets_the_delivery_apart_from_the_effect() {
    let rows = [
        ("answer", Script::answer(), Delivery::Answered, 1),
        ("slow", Script::answer().after_commit().after(MINUTE), Delivery::Answered, 1),
        ("pretend", Script::pretend(), Delivery::Answered, 0),
        ("error after commit", Script::tool_error("no").after_commit(), Delivery::Answered, 1),
        ("busy", Script::http(503).header("retry-after", "1"), Delivery::Refused, 0),
        ("gateway", Script::http(504).committing_in(MINUTE), Delivery::Unknown, 1),
        ("reset", Script::reset(), Delivery::Unknown, 0),
        ("closure", Script::with(|_| Script::close().after_commit()), Delivery::Unknown, 1),
    ];
    for (row, script, delivery, effects) in rows {
        let desk = MockServer::help_desk();
        desk.once("refund", script);
        assert_eq!(call(&desk, "refund", json!({})).await.delivery, delivery, "{row}");
        sleep(2 * MINUTE).await;
        assert_eq!((desk.calls("refund"), desk.effects("refund")), (1, effects), "{row}");
    }
}

#[tokio::test]
async fn a_key_makes_two_writes_one_effect() {
    let desk = MockServer::help_desk();
    for (key, id) in [("a", 1), ("a", 1), ("b", 2)] {
        assert_eq!(output(&desk, "create_ticket", json!({"request_id": key})).await["id"], id);
    }
    assert_eq!(desk.effects("create_ticket"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_lags_and_finds_seeds_that_are_no_effects() {
    let desk = MockServer::help_desk();
    desk.seed("create_ticket", json!({"title": "a"}), MINUTE);
    desk.set_lag(MINUTE);
    call(&desk, "create_ticket", json!({"title": "a"})).await;
    assert_eq!(output(&desk, "find_ticket", json!({"title": "a"})).await["count"], 1);
    sleep(MINUTE).await;
    assert_eq!(output(&desk, "find_ticket", json!({"title": "a"})).await["count"], 2);
    assert_eq!(output(&desk, "find_ticket", json!({"title": "b"})).await["found"], false);
    assert_eq!(desk.effects("create_ticket"), 1);
}

#[tokio::test]
async fn a_held_write_commits_on_release_though_its_caller_left() {
    let desk = MockServer::help_desk();
    desk.once("refund", Script::answer().after_release());
    let caller = tokio::spawn(desk.clone().oneshot(Call::tool("refund", json!({}))));
    desk.until(|desk| desk.calls("refund") == 1).await;
    caller.abort();
    assert_eq!(desk.effects("refund"), 0);
    desk.release();
    desk.until(|desk| desk.effects("refund") == 1).await;
}
