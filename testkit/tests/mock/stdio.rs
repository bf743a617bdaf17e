use serde_json::json;
use surecall_testkit::{Client, MockServer, Script};
use tokio::process::Command;

async fn child_of(desk: &MockServer) -> Client {
    let command = desk.command().await;
    Client::connect(Command::new(&command[0]).args(&command[1..])).await
}

#[tokio::test]
async fn the_binary_serves_the_help_desk() {
    let client = Client::connect(&mut Command::new(env!("CARGO_BIN_EXE_surecall-mock"))).await;
    assert_eq!(client.call("echo", json!({"a": 1})).await.text(), r#"{"a":1}"#);
    assert!(client.close().await.success());
}

#[tokio::test]
async fn the_truth_outlives_the_child() {
    let desk = MockServer::help_desk();
    desk.once("refund", Script::hang().after_commit());
    let client = child_of(&desk).await;
    client.begin_call("refund", json!({})).await;
    desk.until(|desk| desk.effects("refund") == 1).await;
    assert!(client.kill().await.is_empty());

    let client = child_of(&desk).await;
    assert_eq!(client.call("refund", json!({})).await.result()["structuredContent"]["id"], 2);
    assert!(client.close().await.success());
}

#[tokio::test]
#[should_panic(expected = "the child's output ended")]
async fn a_reset_ends_the_child() {
    let desk = MockServer::help_desk();
    desk.once("echo", Script::reset());
    child_of(&desk).await.call("echo", json!({})).await;
}

#[tokio::test]
async fn the_server_can_ask_and_notify() {
    let desk = MockServer::help_desk();
    desk.once("echo", Script::answer().after_asking("roots/list", json!({})));
    let client = child_of(&desk).await;
    let call = client.begin_call("echo", json!({})).await;
    client.reply(&client.expect("roots/list").await, json!({"roots": []})).await;
    assert!(!client.finish(call).await.is_error());
    assert_eq!(desk.answers().len(), 1);
    desk.tools_changed();
    client.expect("notifications/tools/list_changed").await;
}
