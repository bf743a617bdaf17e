//! The whole stack over tools that are not MCP, and with rmcp on either side.

use std::time::Duration;

use rmcp::{
    ClientHandler, ClientServiceExt, ErrorData, RoleClient, ServiceExt,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig,
        ElicitRequestParams, ElicitResult, ElicitationAction, ProgressNotificationParam, ProtocolVersion,
    },
    object,
    service::{ClientLifecycleMode, NotificationContext, PeerRequestOptions, RequestContext},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::{Value, json};
use surecall::{
    Code, Layer, Ledger, Status, Surecall, Tool,
    endpoint::{Command, LocalTool, Rest},
    rmcp::{Rmcp, Transport},
};
use surecall_testkit::{MockServer, Script};
use tokio::sync::mpsc;

fn rest(method: &str, api: &mockito::Server) -> surecall::Builder {
    Surecall::local([LocalTool::new("tool", Rest::new(method, &api.url()).unwrap())], Ledger::memory())
}

#[tokio::test]
async fn method_of_a_rest_tool_decides_whether_it_is_resent() {
    for (method, attempts, status) in [
        ("GET", 3, Status::Failed),
        ("PUT", 3, Status::Uncertain),
        ("DELETE", 3, Status::Uncertain),
        ("POST", 1, Status::Uncertain),
        ("PATCH", 1, Status::Uncertain),
    ] {
        let mut api = mockito::Server::new_async().await;
        let gateway = api.mock(method, "/").with_status(502).expect(attempts).create_async().await;
        let outcome = rest(method, &api).build().unwrap().call("tool", json!({})).await;
        assert_eq!(
            (outcome.verdict().status, outcome.verdict().layer),
            (status, Some(Layer::Transport)),
            "{method}"
        );
        gateway.assert_async().await;
    }
}

#[tokio::test]
async fn retried_delete_that_finds_nothing_stays_in_doubt() {
    let mut api = mockito::Server::new_async().await;
    api.mock("DELETE", "/").with_status(504).expect(1).create_async().await;
    let gone = api.mock("DELETE", "/").with_status(404).create_async().await;
    let outcome = rest("DELETE", &api).build().unwrap().call("tool", json!({})).await;
    assert_eq!(outcome.verdict().status, Status::Uncertain);
    gone.assert_async().await;
}

#[tokio::test]
async fn keyed_rest_write_has_one_key_for_each_operation() {
    let mut api = mockito::Server::new_async().await;
    let (tell, mut keys) = mpsc::unbounded_channel();
    let noting = move |request: &mockito::Request| {
        tell.send(request.header("idempotency-key")[0].clone()).unwrap();
        Vec::new()
    };
    api.mock("POST", "/")
        .with_status(502)
        .with_body_from_request(noting.clone())
        .expect(1)
        .create_async()
        .await;
    api.mock("POST", "/").with_body_from_request(noting).create_async().await;
    let shop = rest("POST", &api).tool("tool", Tool::new().idempotency_key("/_meta/key")).build().unwrap();
    for _ in 0..2 {
        shop.call("tool", json!({})).await.into_result().unwrap();
    }
    let [first, retry, next] = [(); 3].map(|()| keys.try_recv().unwrap());
    assert!(first == retry && first != next);
}

#[cfg(unix)]
#[tokio::test]
async fn command_that_outlasts_its_timeout_is_uncertain_and_runs_once() {
    let dir = tempfile::tempdir().unwrap();
    let slow = Command::new(["sh", "-c", "echo ran >> log; while [ ! -e go ]; do sleep 0.01; done"]).unwrap();
    let tools = Surecall::local([LocalTool::new("tool", slow)], Ledger::memory()).current_dir(dir.path());
    let tools = tools.timeout(Duration::from_millis(50)).build().unwrap();
    for _ in 0..2 {
        let outcome = tools.call("tool", json!({})).await;
        assert_eq!(
            (outcome.verdict().status, outcome.verdict().code),
            (Status::Uncertain, Some(Code::Timeout))
        );
    }
    std::fs::write(dir.path().join("go"), "").unwrap();
    while tools.call("tool", json!({})).await.verdict().status == Status::Uncertain {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(std::fs::read_to_string(dir.path().join("log")).unwrap(), "ran\n");
}

#[test]
fn key_that_would_not_reach_a_command_is_a_config_error() {
    let tools = Surecall::local([LocalTool::new("pay", Command::new(["pay"]).unwrap())], Ledger::memory());
    let error = tools.tool("pay", Tool::write().idempotency_key("/arguments/key")).build().unwrap_err();
    assert!(error.to_string().contains("never reaches the tool"), "{error}");
}

#[tokio::test]
async fn wrapped_rmcp_client_has_one_effect_after_a_lost_reply() {
    let server = MockServer::help_desk();
    let config = StreamableHttpClientTransportConfig::with_uri(server.listen().await);
    let client =
        Rmcp::over_http(config, |config| ().serve(StreamableHttpClientTransport::from_config(config)));
    let desk = Surecall::rmcp(client, Ledger::memory()).connect().await.unwrap();
    server.expire_sessions();
    server.once("create_ticket", Script::reset().after_commit());
    for _ in 0..2 {
        let outcome = desk.call("create_ticket", json!({"title": "Printer jams"})).await;
        assert_eq!(outcome.verdict().status, Status::Uncertain);
    }
    assert_eq!((server.effects("create_ticket"), server.sessions()), (1, 2));
}

async fn guarded(server: &MockServer) -> Transport {
    Surecall::http(server.listen().await, Ledger::memory()).build().unwrap().into_rmcp()
}

fn create() -> CallToolRequestParams {
    CallToolRequestParams::new("create_ticket").with_arguments(object!({"title": "Printer jams"}))
}

fn verdict(result: &CallToolResult) -> &Value {
    &result.meta.as_ref().unwrap()["surecall/verdict"]
}

#[tokio::test]
async fn rmcp_agent_of_either_era_has_one_effect_after_a_lost_reply() {
    let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for revision in ["2025-11-25", "2026-07-28"] {
        for lifecycle in [ClientLifecycleMode::Initialize, discover.clone()] {
            let server = MockServer::help_desk().with_revision(revision);
            server.once("create_ticket", Script::reset().after_commit());
            let client = ().serve_with_lifecycle(guarded(&server).await, lifecycle).await.unwrap();
            assert!(client.list_all_tools().await.unwrap().iter().any(|tool| tool.name == "create_ticket"));
            for _ in 0..2 {
                let result = client.call_tool(create()).await.unwrap();
                assert_eq!((result.is_error, &verdict(&result)["status"]), (Some(true), &json!("uncertain")));
            }
            assert_eq!(server.effects("create_ticket"), 1);
            client.cancel().await.unwrap();
            assert_eq!(server.open_sessions(), 0);
        }
    }
}

#[tokio::test]
async fn rmcp_agent_that_heard_a_success_may_repeat_it_and_one_that_cancelled_gets_it() {
    let server = MockServer::help_desk();
    let client = ().serve(guarded(&server).await).await.unwrap();
    client.call_tool(create()).await.unwrap();

    server.once("create_ticket", Script::answer().after_commit().after_release());
    let request = CallToolRequest::new(create()).into();
    let handle = client.send_cancellable_request(request, PeerRequestOptions::no_options()).await.unwrap();
    server.until(|server| server.effects("create_ticket") == 2).await;
    handle.cancel(None).await.unwrap();
    server.until(|server| server.calls("notifications/cancelled") == 1).await;
    server.release();
    while client.call_tool(create()).await.unwrap().is_error == Some(true) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(server.effects("create_ticket"), 2);
}

struct Handler(mpsc::UnboundedSender<&'static str>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut hello = ClientConfig::default();
        hello.capabilities = ClientCapabilities::builder().enable_elicitation().build();
        hello
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(ElicitResult::new(ElicitationAction::Decline))
    }

    async fn on_progress(&self, _: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.send("progress").unwrap();
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.send("tools changed").unwrap();
    }
}

#[tokio::test]
async fn rmcp_agents_handler_still_hears_the_server() {
    let (server, (tell, mut heard)) = (MockServer::help_desk(), mpsc::unbounded_channel());
    let question = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    let script =
        Script::answer().after_progress(1, Duration::ZERO).after_asking("elicitation/create", question);
    server.once("create_ticket", script);
    let client = Handler(tell).serve(guarded(&server).await).await.unwrap();

    assert_eq!(verdict(&client.call_tool(create()).await.unwrap())["status"], "unverified");
    assert_eq!(server.answers()[0].as_ref().unwrap().text("action").as_deref(), Some("decline"));
    assert_eq!(heard.recv().await, Some("progress"));
    server.until(|server| server.listeners() == 1).await;
    server.tools_changed();
    assert_eq!(heard.recv().await, Some("tools changed"));
}

#[tokio::test]
async fn rmcp_agent_is_told_why_it_cannot_connect() {
    let transport = Surecall::stdio(["no-such-server"], Ledger::memory()).build().unwrap().into_rmcp();
    let error = ().serve(transport).await.unwrap_err().to_string();
    assert!(error.contains("command not found"), "{error}");
}
