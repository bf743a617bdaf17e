//! Statuses, credentials, connections and sessions.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use surecall_health_core::{Call, Code, Delivery, Evidence, Token};
use surecall_testkit::{MockOAuth, MockServer, Script};
use surecall_transports::{Http, SetupError};
use tokio::{io::AsyncWriteExt, net::TcpListener};

use crate::support::*;

fn rpc_error(status: u16, code: i64, message: &str) -> Script {
    let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}});
    Script::http(status).body(body.to_string())
}

async fn meets(script: Script) -> surecall_health_core::Attempt {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", script);
    let attempt = over_http(&desk).await.send(create()).await;
    assert_eq!(desk.calls("create_ticket"), 1);
    attempt
}

#[test]
fn bad_settings_are_refused_without_quoting_secrets() {
    let with = |url, name, value| Http::new(url).unwrap().header(name, value).unwrap_err();
    assert!(matches!(Http::new("desk.example/mcp"), Err(SetupError::Url(_))));
    assert!(matches!(Http::new("localhost:8080"), Err(SetupError::Scheme)));
    assert!(matches!(Http::new("http://me:secret@desk.invalid"), Err(SetupError::Insecure)));
    assert!(matches!(with("http://desk.invalid", "X-Key", "secret"), SetupError::Insecure));
    for (name, value) in [("X-Key", "sec\nret"), ("X-Key: secret", "")] {
        let message = with("https://desk.invalid", name, value).to_string();
        assert!(message.contains("X-Key") && !message.contains("sec"), "{message}");
    }
    let shown = format!("{:?}", Http::new("https://me:secret@desk.invalid/secret?key=secret").unwrap());
    assert_eq!(shown, r#"Http("desk.invalid")"#);
}

#[tokio::test]
async fn token_never_travels_in_the_clear() {
    let attempt =
        Http::new("http://desk.invalid/mcp").unwrap().send(echo().with_token(Token::bearer("t"))).await;
    assert_eq!(attempt.ending(), (Delivery::NotSent, Code::InvalidRequest));
}

#[tokio::test]
async fn every_request_carries_the_headers_session_and_revision() {
    let desk = MockServer::help_desk().with_revision("2025-06-18");
    let url = desk.listen().await.replace("://", "://me:p%40ss@");
    Http::new(&url).unwrap().header("X-Team", "support\r\n").unwrap().send(echo()).await.result();
    for request in desk.log() {
        assert_eq!(request.header("x-team"), Some("support"));
        assert_eq!(request.header("authorization"), Some("Basic bWU6cEBzcw=="));
        assert!(request.header("user-agent").unwrap().starts_with("surecall/"));
        assert_eq!(request.header("accept-encoding"), Some("identity"));
        assert!(request.header("content-length").is_some());
    }
    let call = &desk.requests("echo")[0];
    assert_eq!(call.header("mcp-protocol-version"), Some("2025-06-18"));
    assert_eq!(call.header("mcp-session-id"), Some("session-1"));
}

#[tokio::test]
async fn refused_connection_is_not_sent_and_names_its_cause_but_not_the_query() {
    let desk = MockServer::help_desk();
    let transport = Http::new(&format!("{}?key=secret", desk.listen().await)).unwrap();
    transport.send(echo()).await.result();
    desk.stop().await;
    // The first call may still meet the pooled connection that the server closed.
    transport.send(echo()).await.fault();
    let attempt = transport.send(create()).await;
    assert_eq!(attempt.ending(), (Delivery::NotSent, Code::Unreachable));
    let fault = attempt.fault();
    assert!(fault.cause.ends_with("connection refused"), "{fault}");
    assert!(!format!("{fault} {:?}", fault.source).contains("secret"));
}

#[tokio::test]
async fn call_is_unsent_until_tls_is_agreed_and_a_tls_failure_is_not_sent() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let call = create();
    let attempt =
        Http::new(&format!("https://{}", listener.local_addr().unwrap())).unwrap().begin(call.clone());
    let (mut socket, _) = listener.accept().await.unwrap();
    assert!(call.signals().is_unsent());
    socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
    assert_eq!(attempt.await.unwrap().ending(), (Delivery::NotSent, Code::Unreachable));
}

#[tokio::test]
async fn rejected_handshake_belongs_only_to_the_calls_with_that_token() {
    let oauth = MockOAuth::start().await;
    let desk = MockServer::help_desk().protected_by(&oauth);
    let transport = over_http(&desk).await;
    let tokens = [Token::bearer("stale"), Token::bearer(&oauth.issue("").access)];
    let [stale, good] = tokens.map(|token| transport.begin(echo().with_token(token)));
    let stale = stale.await.unwrap();
    assert_eq!((stale.delivery, stale.status().status), (Delivery::NotSent, 401));
    assert_eq!(stale.status().challenge.as_ref().unwrap().get("error"), Some("invalid_token"));
    good.await.unwrap().result();
    assert_eq!((desk.calls("initialize"), desk.calls("server/discover")), (2, 0));
}

#[tokio::test]
async fn retry_after_is_read_in_both_forms() {
    const YEAR: u64 = 365 * 86_400;
    for (header, seconds) in [
        ("120", Some(120)),
        ("Sun, 06 Nov 1994 08:50:07 GMT", Some(30)),
        ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
        ("99999999999999999999999", Some(YEAR)),
        ("soon", None),
        ("-5", None),
    ] {
        let reply =
            Script::http(503).header("retry-after", header).header("date", "Sun, 06 Nov 1994 08:49:37 GMT");
        let attempt = meets(reply).await;
        assert_eq!(attempt.status().retry_after, seconds.map(Duration::from_secs), "{header}");
        assert_eq!(attempt.delivery == Delivery::Refused, seconds.is_some(), "{header}");
    }
}

#[tokio::test]
async fn gateways_page_becomes_one_line_and_the_write_may_have_run() {
    let page = "<!DOCTYPE html><html><head><STYLE>p{}</STYLE><script>a<b</script></head>\n\
                <body><h1>Error 524</h1>\n<p>A timeout&nbsp;occurred</p></body></html>";
    let attempt = meets(Script::http(524).body(page).after_commit()).await;
    assert_eq!(attempt.delivery, Delivery::Unknown);
    assert_eq!(attempt.status().text.as_deref(), Some("Error 524 A timeout occurred"));
}

#[tokio::test]
async fn challenge_comes_from_the_header_or_the_body_and_a_firewall_has_none() {
    let header =
        Script::http(403).header("www-authenticate", r#"Bearer error="insufficient_scope", scope="a b""#);
    let body = Script::http(403).body(r#"{"error": "insufficient_scope", "scope": "a b"}"#);
    for reply in [header, body] {
        let challenge = meets(reply).await.status().challenge.clone().unwrap();
        assert!(challenge.is_insufficient_scope());
        assert_eq!(challenge.get("scope"), Some("a b"));
    }
    assert!(meets(Script::http(403).body("<html>Blocked</html>")).await.status().challenge.is_none());
}

#[tokio::test]
async fn rpc_error_under_a_4xx_is_kept() {
    let error = meets(rpc_error(422, -32602, "title is too long")).await.status().error.clone().unwrap();
    assert_eq!((error.code(), &*error.message()), (Some(-32602), "title is too long"));
}

#[tokio::test]
async fn success_status_without_an_answer_is_unknown() {
    let another = r#"{"jsonrpc":"2.0","id":99,"result":{}}"#;
    for (status, body) in
        [(200, ""), (202, ""), (200, "<html>Sign in</html>"), (200, another), (200, r#"{"id":2,"#)]
    {
        let attempt = meets(Script::http(status).body(body)).await;
        assert_eq!(attempt.ending(), (Delivery::Unknown, Code::NoAnswer), "{status} {body}");
    }
}

#[tokio::test]
async fn answer_is_found_in_each_form_that_servers_give_it() {
    for body in [
        r#"{"jsonrpc":"2.0","id":"2","result":{"ok":true}}"#,
        r#"[{"jsonrpc":"2.0","method":"vendor/x"},{"jsonrpc":"2.0","id":2,"result":{"ok":true}}]"#,
        "\u{feff}{\r\n \"result\": {\"ok\":true}, \"error\": null, \"id\": 2}\r\n",
    ] {
        assert_eq!(meets(Script::http(200).body(body)).await.result(), json!({"ok": true}), "{body}");
    }
    assert!(matches!(meets(rpc_error(200, -32700, "Parse error")).await.evidence, Evidence::Answer(Err(_))));
}

#[tokio::test]
async fn only_a_refusal_that_is_about_the_session_expires_it() {
    for (row, (reply, expires)) in [
        (Script::http(404), true),
        (rpc_error(404, -32001, "Session not found"), true),
        (rpc_error(400, -32000, "Bad Request: No valid session ID provided"), true),
        (rpc_error(400, -32600, "Session 4f2a has expired"), true),
        (Script::http(400).body("Invalid or missing session ID"), true),
        (Script::http(400).body(r#"{"error":"session_not_found"}"#), true),
        (Script::http(400).body("Bad Request: invalid Mcp-Session-Id"), true),
        (rpc_error(400, -32000, "Bad Request: Mcp-Session-Id header is required"), true),
        (rpc_error(400, -32000, "Bad Request: Server not initialized"), true),
        (rpc_error(400, -32000, "Session timed out"), true),
        (rpc_error(400, -32000, "The session ID is not recognized"), true),
        (rpc_error(400, -32000, "That session doesn't exist"), true),
        (Script::http(400), false),
        (rpc_error(400, -32000, "Bad Request"), false),
        (rpc_error(400, -32602, "Invalid session_id"), false),
        (rpc_error(400, -32000, "Invalid session_name"), false),
        (rpc_error(404, -32601, "Method not found"), false),
        (rpc_error(500, -32000, "Session not found"), false),
    ]
    .into_iter()
    .enumerate()
    {
        let desk = MockServer::help_desk();
        desk.once("create_ticket", reply);
        let transport = over_http(&desk).await;
        let attempt = transport.send(create()).await;
        assert_eq!(matches!(attempt.evidence, Evidence::Fault(_)), expires, "row {row}");
        transport.send(echo()).await.result();
        assert_eq!(desk.sessions(), 1 + usize::from(expires), "row {row}");
    }
}

#[tokio::test]
async fn server_that_is_replaced_by_one_of_the_other_era_gets_a_new_handshake() {
    for (before, refusal, after) in [
        ("2025-11-25", rpc_error(400, -32020, "Missing Mcp-Method header"), MODERN),
        (MODERN, rpc_error(400, -32000, "Bad Request: No valid session ID provided"), "2025-11-25"),
    ] {
        let desk = MockServer::help_desk().with_revision(before);
        let transport = over_http(&desk).await;
        desk.once("create_ticket", refusal);
        assert_eq!(transport.send(create()).await.ending(), (Delivery::Refused, Code::SessionExpired));
        let desk = desk.with_revision(after);
        transport.send(create()).await.result();
        assert_eq!(desk.effects("create_ticket"), 1, "{before}");
    }
}

#[tokio::test]
async fn late_refusal_of_an_old_session_leaves_the_new_one_alone() {
    let desk = MockServer::help_desk();
    let transport = over_http(&desk).await;
    desk.once("create_ticket", Script::http(404).after_release());
    let late = transport.begin(create());
    desk.until(|desk| desk.calls("create_ticket") == 1).await;
    desk.expire_sessions();
    assert_eq!(transport.send(echo()).await.ending(), (Delivery::Refused, Code::SessionExpired));
    for attempt in join_all((0..8).map(|_| transport.send(echo()))).await {
        attempt.result();
    }
    desk.release();
    late.await.unwrap().fault();
    transport.send(echo()).await.result();
    assert_eq!(desk.sessions(), 2);
}

#[tokio::test]
async fn calls_that_hang_on_an_expired_session_are_settled_as_unknown() {
    let desk = MockServer::help_desk();
    let transport = over_http(&desk).await;
    desk.once("create_ticket", Script::hang().after_commit());
    let hanging = transport.begin(create());
    desk.until(|desk| desk.effects("create_ticket") == 1).await;
    desk.expire_sessions();
    transport.send(echo()).await.fault();
    assert_eq!(hanging.await.unwrap().ending(), (Delivery::Unknown, Code::ConnectionLost));
}

#[tokio::test]
async fn refusal_after_progress_on_the_standalone_stream_counts_as_started() {
    let desk = MockServer::help_desk();
    let transport = over_http(&desk).await;
    let _listening = transport.begin(Call::listen());
    desk.once("create_ticket", Script::http(404).after_commit().after_release());
    let (call, mut heard) = with_peer(create().with_meta("progressToken", "p"));
    let attempt = transport.begin(call);
    desk.until(|desk| desk.listeners() == 1 && desk.effects("create_ticket") == 1).await;
    desk.notify("notifications/progress", json!({"progressToken": "p", "progress": 1}));
    heard.next().await;
    desk.release();
    assert!(attempt.await.unwrap().started);
}

#[tokio::test]
async fn fresh_has_its_own_session_which_ends_when_it_is_dropped() {
    let desk = MockServer::help_desk();
    let transport = over_http(&desk).await;
    let other = transport.fresh();
    transport.send(echo()).await.result();
    other.send(echo()).await.result();
    assert_eq!(desk.open_sessions(), 2);
    drop(other);
    desk.until(|desk| desk.open_sessions() == 1).await;
    transport.send(echo()).await.result();
}

#[tokio::test]
async fn wrong_path_is_named_as_such() {
    let url = MockServer::help_desk().listen().await.replace("/mcp", "/sse");
    let attempt = Http::new(&url).unwrap().send(echo()).await;
    assert_eq!(attempt.ending(), (Delivery::NotSent, Code::HandshakeFailed));
    assert!(attempt.fault().cause.starts_with("there is no MCP endpoint at this URL (HTTP 404)"));
}

#[tokio::test]
async fn rate_limit_on_discovery_is_not_answered_with_another_request() {
    let desk = MockServer::help_desk().with_revision(MODERN);
    desk.once("server/discover", Script::http(429));
    let attempt = over_http(&desk).await.send(modern(echo())).await;
    assert_eq!((attempt.delivery, attempt.status().status, desk.log().len()), (Delivery::NotSent, 429, 1));
}

#[tokio::test]
async fn hung_handshake_is_given_up_even_for_a_caller_that_would_wait_for_ever() {
    let desk = MockServer::help_desk();
    desk.once("initialize", Script::hang());
    let transport = over_http(&desk).await;
    let listening = tokio::spawn(tower::ServiceExt::oneshot(transport.clone(), Call::listen()));
    desk.until(|desk| desk.calls("initialize") == 1).await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!(in_time(listening).await.unwrap().unwrap().ending(), (Delivery::NotSent, Code::Unreachable));
    transport.send(echo()).await.result();
}

/// Every call allocates and fills this, so a cold branch that is not boxed slows them all.
#[test]
fn future_of_a_call_stays_small() {
    let sending = tower::Service::call(&mut Http::new("https://desk.invalid").unwrap(), echo());
    assert!(size_of_val(&*sending) <= 1536, "{} bytes", size_of_val(&*sending));
}
