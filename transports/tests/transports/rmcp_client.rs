//! A wrapped rmcp client.

use std::time::Duration;

use rmcp::{
    ServiceExt,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::json;
use surecall_health_core::{Code, Delivery};
use surecall_testkit::{MockServer, Script};
use surecall_transports::Rmcp;

use crate::support::*;

async fn wrapped(desk: &MockServer) -> Rmcp {
    let config = StreamableHttpClientTransportConfig::with_uri(desk.listen().await);
    Rmcp::over_http(config, |config| ().serve(StreamableHttpClientTransport::from_config(config)))
}

#[tokio::test]
async fn wrapped_client_greets_lists_and_calls() {
    let desk = MockServer::help_desk();
    let client = wrapped(&desk).await;
    let hello = client.send(request("initialize", json!({}))).await.result();
    assert_eq!(hello["serverInfo"]["name"], "surecall-mock");
    let listed = client.send(request("tools/list", json!({}))).await.result();
    assert!(listed["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "create_ticket"));
    assert!(client.send(create().with_meta("vendor/x", 1)).await.result()["content"].is_array());
    assert_eq!(value(&desk.requests("create_ticket")[0].params)["_meta"]["vendor/x"], 1);
    assert_eq!((desk.sessions(), desk.effects("create_ticket")), (1, 1));
}

#[tokio::test]
async fn what_rmcp_cannot_tell_is_unknown_and_has_one_effect() {
    let gateway =
        json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "Upstream timed out"}});
    for (row, ending) in [
        Script::reset(),
        Script::close(),
        Script::http(502),
        Script::http(504).header("content-type", "application/json").body(gateway.to_string()),
    ]
    .into_iter()
    .enumerate()
    {
        let desk = MockServer::help_desk();
        desk.once("create_ticket", ending.after_commit());
        assert_eq!(wrapped(&desk).await.send(create()).await.delivery, Delivery::Unknown, "row {row}");
        assert_eq!((desk.calls("create_ticket"), desk.effects("create_ticket")), (1, 1), "row {row}");
    }
}

#[tokio::test]
async fn rmcp_does_not_resend_after_a_404_and_the_next_call_has_a_new_session() {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::http(404));
    let client = wrapped(&desk).await;
    assert_eq!(client.send(create()).await.ending(), (Delivery::Refused, Code::SessionExpired));
    assert_eq!((desk.calls("create_ticket"), desk.sessions()), (1, 1));
    client.send(create()).await.result();
    assert_eq!((desk.effects("create_ticket"), desk.sessions()), (1, 2));
}

#[tokio::test]
async fn running_client_makes_the_one_resend_and_invites_no_other() {
    let desk = MockServer::help_desk();
    desk.always("create_ticket", Script::http(404));
    let running = ().serve(StreamableHttpClientTransport::from_uri(desk.listen().await)).await.unwrap();
    let attempt = Rmcp::new(running.peer().clone()).send(create()).await;
    assert_eq!(attempt.ending(), (Delivery::Refused, Code::HandshakeFailed));
    assert_eq!(desk.calls("create_ticket"), 2);
}

#[tokio::test]
async fn rounds_of_input_are_left_to_the_caller() {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::result(json!({"resultType": "input_required", "requestState": "s"})));
    assert_eq!(wrapped(&desk).await.send(create()).await.result()["resultType"], "input_required");
    assert_eq!(desk.calls("create_ticket"), 1);
}

#[tokio::test]
async fn plain_refusals_keep_their_meaning() {
    let desk = MockServer::help_desk();
    let client = wrapped(&desk).await;
    desk.once("echo", Script::http(429).header("retry-after", "7"));
    assert_eq!(client.send(echo()).await.status().retry_after, Some(Duration::from_secs(7)));
    desk.once("echo", Script::http(403).header("www-authenticate", r#"Bearer error="insufficient_scope""#));
    assert!(client.send(echo()).await.status().challenge.as_ref().unwrap().is_insufficient_scope());
}

#[tokio::test]
async fn running_client_passes_on_cancellation_and_reports_its_end() {
    let desk = MockServer::help_desk();
    let words = desk.command().await;
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]);
    let running = ().serve(TokioChildProcess::new(command).unwrap()).await.unwrap();
    let client = Rmcp::new(running.peer().clone());

    desk.once("echo", Script::hang());
    let dropped = client.begin(echo());
    desk.until(|desk| desk.calls("echo") == 1).await;
    dropped.abort();
    desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
    let told = desk.requests("notifications/cancelled")[0].params.get("requestId").cloned();
    assert_eq!(told, desk.requests("echo")[0].id);

    desk.once("create_ticket", Script::reset().after_commit());
    assert_eq!(client.send(create()).await.delivery, Delivery::Unknown);
    running.waiting().await.unwrap();
    assert_eq!(client.send(create()).await.delivery, Delivery::NotSent);
    assert_eq!(desk.effects("create_ticket"), 1);
}
