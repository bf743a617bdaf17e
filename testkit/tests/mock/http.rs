use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};

pub(crate) fn post(url: &str, method: &str, params: Value) -> RequestBuilder {
    Client::new().post(url).json(&json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}))
}

async fn session(url: &str) -> String {
    let reply = post(url, "initialize", json!({})).send().await.unwrap();
    reply.headers()["mcp-session-id"].to_str().unwrap().into()
}

fn refund(url: &str, session: &str) -> RequestBuilder {
    post(url, "tools/call", json!({"name": "refund"})).header("mcp-session-id", session)
}

#[tokio::test]
async fn an_expired_session_runs_nothing() {
    let desk = MockServer::help_desk();
    let url = desk.listen().await;
    let session = session(&url).await;
    assert_eq!(refund(&url, &session).send().await.unwrap().status(), 200);
    desk.expire_sessions();
    assert_eq!(refund(&url, &session).send().await.unwrap().status(), 404);
    assert_eq!((desk.sessions(), desk.calls("refund"), desk.effects("refund")), (1, 2, 1));
}

#[tokio::test]
async fn a_stopped_server_refuses_and_comes_back_on_its_port() {
    let desk = MockServer::help_desk();
    let url = desk.listen().await;
    desk.stop().await;
    assert!(post(&url, "initialize", json!({})).send().await.unwrap_err().is_connect());
    assert_eq!(desk.listen().await, url);
    assert_eq!(session(&url).await, "session-1");
}

#[tokio::test]
async fn scripts_reach_the_wire() {
    let desk = MockServer::help_desk();
    let url = desk.listen().await;
    let session = session(&url).await;
    desk.once("refund", Script::reset());
    desk.once("refund", Script::close().after_raw("data: {id}").after_raw("\r\n"));
    desk.once("refund", Script::reset().after_progress(1, Duration::ZERO));
    assert!(refund(&url, &session).send().await.is_err());
    assert_eq!(refund(&url, &session).send().await.unwrap().text().await.unwrap(), "data: 7\r\n");
    assert!(refund(&url, &session).send().await.unwrap().text().await.is_err());
}

#[tokio::test]
async fn a_stateless_server_checks_the_headers_and_pages_its_tools() {
    let url = MockServer::help_desk().with_revision("2026-07-28").with_page_size(3).listen().await;
    let list = || {
        let params = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}});
        post(&url, "tools/list", params).header("mcp-protocol-version", "2026-07-28")
    };
    assert_eq!(list().send().await.unwrap().status(), 400);
    let page: Value = list().header("mcp-method", "tools/list").send().await.unwrap().json().await.unwrap();
    assert_eq!(page["result"]["tools"].as_array().unwrap().len(), 3);
    assert_eq!(page["result"]["nextCursor"], "3");
}
