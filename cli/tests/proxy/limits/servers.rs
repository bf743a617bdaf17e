//! What a server may send.

use std::convert::Infallible;

use axum::{Json, Router, body::Body, response::Response, routing::post};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};

use super::{bomb, capped, connect, crowded, nested, refused, works};
use crate::site::Site;

const LIMIT: &str = "max_message_size = '1 MiB'";
/// It serves as the answer to `initialize`, `tools/list` and `echo`.
const RESULT: &str = r#"{"protocolVersion":"2025-11-25","content":[],"tools":[{"name":"echo","annotations":{"readOnlyHint":true}}]}"#;

/// Answers a call with no end, in the way that the tool's name says.
async fn run_on(Json(message): Json<Value>) -> Response {
    const EVENTS: &str = "text/event-stream";
    let (id, filling) = (&message["id"], "x".repeat(1000));
    let event = |id: Option<u8>, method| {
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": {"filling": filling}});
        id.into_iter().for_each(|id| message["id"] = id.into());
        format!("data: {message}\n\n")
    };
    let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"#);
    let (status, kind, first, again) = match message["params"]["name"].as_str().unwrap_or_default() {
        "body" => (200, "application/json", start + "\"", filling),
        "error" => (400, "text/html", String::new(), filling),
        "line" => (200, EVENTS, format!("data: {start}\""), filling),
        "event" => (200, EVENTS, String::new(), format!("data: {filling}\n")),
        "comments" => (200, EVENTS, String::new(), format!(": {filling}\n\n")),
        "notices" => (200, EVENTS, String::new(), event(None, "vendor/news")),
        "pings" => (200, EVENTS, String::new(), event(Some(1), "ping")),
        "questions" => (200, EVENTS, String::new(), event(Some(1), "roots/list")),
        // The answers to those requests are left hanging, each on its connection.
        _ if message["method"].is_null() => std::future::pending().await,
        _ => return Response::new(format!("{start}{RESULT}}}").into()),
    };
    let chunks = stream::iter([first.into()]).chain(stream::repeat(Bytes::from(again.repeat(16))));
    let body = Body::from_stream(chunks.map(Ok::<Bytes, Infallible>));
    Response::builder().status(status).header("content-type", kind).body(body).unwrap()
}

async fn endless_site() -> Site {
    let (site, port) = (Site::new("").await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    site.write(&format!("[servers.desk]\nurl = 'http://{}/mcp'\n{LIMIT}", port.local_addr().unwrap()));
    tokio::spawn(axum::serve(port, Router::new().route("/mcp", post(run_on))).into_future());
    site
}

/// The same server on HTTP and on stdio, each with what frames a raw message there.
async fn each_wire(desk: &MockServer) -> [(Site, fn(&str) -> String); 2] {
    let (http, stdio) = (Site::of(desk.clone(), LIMIT).await, Site::new("").await);
    stdio.write(&format!("[servers.desk]\ncommand = {}\n{LIMIT}", json!(desk.command().await)));
    [(http, |message| format!("data: {message}\n\n")), (stdio, |message| format!("{message}\n"))]
}

#[tokio::test]
async fn an_http_reply_with_no_end_is_cut_off() {
    let site = endless_site().await;
    let client = connect(&site).await;
    capped(client.pid(), async {
        for (tool, code, words) in [
            ("body", "too_large", "max_message_size"),
            ("error", "invalid_request", "HTTP 400"),
            ("line", "too_large", "max_message_size"),
            ("event", "too_large", "max_message_size"),
            ("comments", "too_large", "and no answer"),
            ("pings", "too_large", "and no answer"),
            ("notices", "too_large", "and no answer"),
        ] {
            refused(&client, tool, code, words).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_flood_of_questions_that_the_client_cannot_be_asked_takes_few_connections() {
    let site = endless_site().await;
    let client = surecall_testkit::Client::spawn(&mut site.proxy());
    capped(client.pid(), async {
        let answer = client.request("tools/call", crate::site::modern(json!({"name": "questions"}))).await;
        assert_eq!(answer.verdict()["code"], "too_large");
        works(&client).await;
    })
    .await;
}

#[tokio::test]
async fn a_child_that_prints_without_end_holds_up_one_call() {
    // A flood of whole lines names no call, so only the call's timeout ends it.
    let script = r#"
        until_cancelled() { read -r _; kill $!; wait; echo; }
        while read -r line; do
            id=${line#*\"id\":}
            start='{"jsonrpc":"2.0","id":'${id%%,*}',"result":'
            case $line in
                *'"line"'*) printf '%s"' "$start"; cat /dev/zero ;;
                *'"lines"'*) yes "$0" & until_cancelled ;;
                *'"stderr"'*) cat /dev/zero >&2 & until_cancelled ;;
                *'"id"'*) echo "$start$0}" ;;
            esac
        done"#;
    let (site, flood) = (Site::new("").await, "{ effect = 'read', timeout = '500ms' }");
    let command = json!(["sh", "-c", script, RESULT]);
    site.write(&format!(
        "[servers.desk]\ncommand = {command}\n{LIMIT}\ntools = {{ lines = {flood}, stderr = {flood} }}"
    ));
    let client = connect(&site).await;
    capped(client.pid(), async {
        refused(&client, "line", "too_large", "max_message_size").await;
        refused(&client, "lines", "timeout", "500ms").await;
        refused(&client, "stderr", "timeout", "500ms").await;
    })
    .await;
}

#[tokio::test]
async fn a_compression_bomb_is_not_unpacked() {
    let site = Site::new("").await;
    let client = connect(&site).await;
    capped(client.pid(), async {
        for kind in ["application/json", "text/event-stream"] {
            let reply = Script::http(200).header("content-type", kind).header("content-encoding", "gzip");
            site.desk.once("count_tickets", reply.body(bomb()));
            refused(&client, "count_tickets", "no_answer", "compressed").await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_reply_that_is_too_deep_or_too_crowded_is_not_taken_apart() {
    let desk = MockServer::help_desk();
    for (site, framed) in each_wire(&desk).await {
        let client = connect(&site).await;
        capped(client.pid(), async {
            let deep = format!(r#"{{"jsonrpc":"2.0","id":{{id}},"result":{{"a":{}}}}}"#, nested(100_000));
            desk.once("count_tickets", Script::hang().after_raw(framed(&deep)));
            refused(&client, "count_tickets", "too_large", "nested deeper").await;
            desk.once("echo", Script::answer().after_raw(framed(&crowded(1 << 20))));
            works(&client).await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_list_of_tools_with_no_end_is_given_up() {
    let page = |filling: usize, step: u32| {
        Script::with(move |request| {
            let next = request.params.text("cursor").map_or(0, |it| it.parse::<u32>().unwrap() + step);
            let tool = json!({"name": format!("tool{next}"), "description": "x".repeat(filling)});
            Script::result(json!({"tools": [tool], "nextCursor": next.to_string()}))
        })
    };
    let desk = MockServer::help_desk();
    for (site, _) in each_wire(&desk).await {
        for (listing, pages) in [(page(0, 0), 2), (page(300_000, 1), 4), (page(0, 1), 1000)] {
            desk.always("tools/list", listing);
            let (client, before) = (connect(&site).await, desk.calls("tools/list"));
            capped(client.pid(), works(&client)).await;
            assert_eq!(desk.calls("tools/list") - before, pages);
        }
    }
}
