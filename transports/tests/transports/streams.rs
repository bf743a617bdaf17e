//! Event streams: their framing, their end and their resumption.

use mockito::{Matcher, Mock, ServerGuard};
use serde_json::json;
use surecall_health_core::{Call, Code, Delivery};
use surecall_testkit::{MockServer, Script};
use surecall_transports::Http;

use crate::support::*;

const ANSWER: &str = r#"{"jsonrpc":"2.0","id":2,"result":{"text":"é"}}"#;
const NOTE: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}"#;

fn streaming(mock: Mock, events: &str) -> Mock {
    mock.with_header("content-type", "text/event-stream; charset=utf-8").with_body(events)
}

/// A server whose stream for a tool call ends after `events`.
async fn breaking_off(events: &str) -> (ServerGuard, Mock, Http) {
    let mut server = greeting_at("/").await;
    let call = streaming(post(&mut server, "/", "tools/call"), events).expect(1).create_async().await;
    let transport = Http::new(&server.url()).unwrap();
    (server, call, transport)
}

fn resumption(server: &mut ServerGuard, last_id: &str) -> Mock {
    server.mock("GET", "/").match_header("last-event-id", last_id).match_header("mcp-session-id", "s1")
}

#[tokio::test]
async fn line_ends_and_cuts_between_chunks_make_no_difference() {
    for end in ["\n", "\r\n", "\r"] {
        let noise =
            ["id: 0", "data:", "", ": ping", "", r#"data: {"type":"heartbeat"}"#, "", "data: ping", ""];
        let stream = format!("{}{end}event: message{end}data:{ANSWER}{end}{end}", noise.join(end));
        for size in [1, 7, stream.len()] {
            let desk = MockServer::help_desk();
            // The stream stays open, so an event that waits in a buffer would hang the call.
            let chunks = stream.as_bytes().chunks(size);
            desk.once("echo", chunks.fold(Script::hang(), |script, chunk| script.after_raw(chunk.to_vec())));
            assert_eq!(
                over_http(&desk).await.send(echo()).await.result(),
                json!({"text": "é"}),
                "{end:?} {size}"
            );
        }
    }
}

#[tokio::test]
async fn long_line_arrives_whole() {
    let desk = MockServer::help_desk().with_event_streams();
    let result = json!({"text": "x".repeat(3 << 20)});
    desk.once("echo", Script::result(result.clone()));
    assert!(over_http(&desk).await.send(echo()).await.result() == result);
}

#[tokio::test]
async fn line_that_never_ends_is_refused_at_the_limit() {
    let desk = MockServer::help_desk();
    desk.once("echo", Script::hang().after_raw(format!("data: {}", "x".repeat(4 << 20))));
    let attempt = over_http(&desk).await.max_message_size(1024).send(echo()).await;
    assert_eq!(attempt.ending(), (Delivery::Unknown, Code::TooLarge));
}

#[tokio::test]
async fn stream_without_ids_that_ends_unanswered_is_settled_at_once() {
    let (mut server, _, transport) = breaking_off(&format!("data: {NOTE}\n\n")).await;
    let get = server.mock("GET", "/").expect(0).create_async().await;
    let attempt = transport.send(create()).await;
    assert_eq!((attempt.ending(), attempt.started), ((Delivery::Unknown, Code::ConnectionLost), true));
    get.assert_async().await;
}

#[tokio::test]
async fn stream_is_resumed_for_as_long_as_it_makes_progress() {
    let (mut server, call, transport) = breaking_off("id: 0\nretry: 1\ndata:\n\n").await;
    for id in 0..8 {
        let events = format!("id: {}\ndata: {}\n\n", id + 1, if id < 7 { NOTE } else { ANSWER });
        streaming(resumption(&mut server, &id.to_string()), &events).create_async().await;
    }
    let (create, heard) = with_peer(create());
    assert_eq!(transport.send(create).await.result(), json!({"text": "é"}));
    assert_eq!(heard.0.len(), 7);
    call.assert_async().await;
}

#[tokio::test]
async fn resumptions_that_bring_nothing_new_stop() {
    let replayed = format!("id: 0\ndata: {NOTE}\n\n");
    let tries = ["", &replayed].map(async |events| {
        let (mut server, call, transport) = breaking_off("id: 0\ndata:\n\n").await;
        let get = streaming(resumption(&mut server, "0"), events).expect(5).create_async().await;
        assert_eq!(transport.send(create()).await.ending(), (Delivery::Unknown, Code::ConnectionLost));
        get.assert_async().await;
        call.assert_async().await;
    });
    futures_util::future::join_all(tries).await;
}

#[tokio::test]
async fn refused_resumption_is_no_refusal_of_the_call() {
    for status in [401, 404, 405] {
        let (mut server, _, transport) = breaking_off("id: 0\ndata:\n\n").await;
        let get = resumption(&mut server, "0").with_status(status).with_body("Session not found");
        let get = get.expect(1).create_async().await;
        assert_eq!(transport.send(create()).await.ending(), (Delivery::Unknown, Code::ConnectionLost));
        get.assert_async().await;
    }
}

#[tokio::test]
async fn standalone_stream_is_reopened_where_it_ended() {
    let (mut server, _, transport) = breaking_off("").await;
    let event = |id| format!("id: {id}\ndata: {}\n\n", json!({"jsonrpc": "2.0", "method": id}));
    streaming(server.mock("GET", "/").match_header("last-event-id", Matcher::Missing), &event("a"))
        .create_async()
        .await;
    streaming(resumption(&mut server, "a"), &event("b")).create_async().await;
    for method in ["a", "b"] {
        let (listen, mut heard) = with_peer(Call::listen());
        transport.send(listen).await.result();
        assert_eq!(heard.next().await["method"], method);
    }
}

#[tokio::test]
async fn server_without_a_standalone_stream_keeps_its_session() {
    for status in [404, 405] {
        let (mut server, _, transport) = breaking_off(&format!("data: {ANSWER}\n\n")).await;
        server.mock("GET", "/").with_status(status).with_body("Cannot GET /").create_async().await;
        assert_eq!(usize::from(transport.send(Call::listen()).await.status().status), status);
        // The canned answer has the id 2, which a second handshake would have used up.
        transport.send(echo()).await.result();
    }
}
