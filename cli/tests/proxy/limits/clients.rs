//! What a client may send, or fail to read.

use std::{os::fd::AsFd, process::Stdio, time::Duration};

use nix::fcntl::{FcntlArg, fcntl};
use reqwest::Method;
use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpSocket, TcpStream},
    process::{Child, ChildStdin, ChildStdout},
    time::sleep,
};

use super::{bomb, capped, crowded, nested};
use crate::{
    site::Site,
    web::{Proxy, send, status, verdict},
};

const LIMIT: &str = "max_message_size = '1 MiB'";
const POST: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n";

/// A client on stdio that reads only when it is told to.
struct Bare {
    proxy: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Bare {
    fn start(site: &Site) -> Self {
        let mut proxy = site.proxy().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = proxy.stdin.take().zip(proxy.stdout.take()).unwrap();
        Self { proxy, input, output: BufReader::new(output).lines() }
    }

    async fn write(&mut self, text: &str) {
        self.input.write_all(text.as_bytes()).await.unwrap();
    }

    async fn read(&mut self) -> Value {
        serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap()
    }

    async fn works(&mut self) {
        self.write(&call("next", "echo", "{}")).await;
        let answer = self.read().await;
        let status = &answer["result"]["_meta"]["surecall/verdict"]["status"];
        assert_eq!((&answer["id"], status), (&json!("next"), &json!("unverified")));
    }
}

fn call(id: &str, tool: &str, arguments: &str) -> String {
    format!(r#"{{"id":"{id}","method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#)
        + "\n"
}

fn large_result(bytes: usize) -> Script {
    Script::result(json!({"content": [{"type": "text", "text": "x".repeat(bytes)}]}))
}

#[tokio::test]
async fn a_line_with_no_end_is_refused_once_and_before_it_ends() {
    let site = Site::new(LIMIT).await;
    let (mut client, filling) = (Bare::start(&site), "x".repeat(2 << 20));
    capped(client.proxy.id().unwrap(), async {
        client.write(&format!(r#"{{"id":"long","method":"tools/call","params":{{"a":"{filling}"#)).await;
        let answer = client.read().await;
        let code = &answer["error"]["data"]["surecall/verdict"]["code"];
        assert_eq!((&answer["id"], code), (&json!("long"), &json!("too_large")));
        for _ in 0..48 {
            client.write(&filling).await;
        }
        client.write("\"}}\n").await;
        client.works().await;
    })
    .await;
}

#[tokio::test]
async fn a_pipe_is_widened_only_once_a_long_line_needs_it() {
    let site = Site::new("").await;
    let mut client = Bare::start(&site);
    let sizes = |client: &mut Bare| {
        let pipes = [client.input.as_fd(), client.output.get_mut().get_ref().as_fd()];
        pipes.map(|pipe| fcntl(pipe, FcntlArg::F_GETPIPE_SZ).unwrap())
    };
    let at_first = sizes(&mut client);
    client.works().await;
    assert_eq!(sizes(&mut client), at_first);
    client.write(&call("long", "echo", &json!({"text": "x".repeat(100_000)}).to_string())).await;
    client.read().await;
    assert_eq!(sizes(&mut client), [1 << 20; 2]);
}

#[tokio::test]
async fn a_message_that_is_too_deep_or_too_crowded_is_refused() {
    let site = Site::new(LIMIT).await;
    let (mut client, proxy) = (Bare::start(&site), Proxy::start(&site).await);
    let deep = call("deep", "refund", &format!(r#"{{"a":{}}}"#, nested(100_000)));
    for (message, words) in [(deep, "nested deeper"), (crowded(1 << 20) + "\n", "batch")] {
        capped(client.proxy.id().unwrap(), async {
            client.write(&message).await;
            assert!(client.read().await["error"]["message"].as_str().unwrap().contains(words));
            client.works().await;
        })
        .await;
        capped(proxy.child.id().unwrap(), async {
            let post = proxy.request(Method::POST, "/mcp").header("content-type", "application/json");
            let refusal = send(post.body(message)).await;
            assert_eq!(refusal.status(), 400, "{words}");
            assert!(refusal.text().await.unwrap().contains(words));
            assert_eq!(verdict(proxy.echo()).await["status"], "unverified");
        })
        .await;
    }
    assert_eq!(site.desk.calls("refund"), 0);
}

#[tokio::test]
async fn a_request_with_no_end_is_refused() {
    let site = Site::new(&format!("{LIMIT}\n[listen]\nclient_timeout = '2s'")).await;
    let (proxy, filling) = (Proxy::start(&site).await, "x".repeat(0x4000));
    let rows = [
        (format!("{POST}x-filling: "), filling.clone(), "431"),
        (format!("{POST}transfer-encoding: chunked\r\n\r\n"), format!("4000\r\n{filling}\r\n"), "413"),
        (format!("{POST}content-length: 1000000000000\r\n\r\n"), filling, "413"),
        (format!("{POST}content-length: 1000\r\n\r\n{{"), String::new(), "408"),
    ];
    capped(proxy.child.id().unwrap(), async {
        for (start, again, expected) in rows {
            let mut stream = BufReader::new(TcpStream::connect(proxy.address).await.unwrap());
            // Like many clients, this one reads nothing until it has sent more than the sockets hold.
            stream.write_all((start + &again.repeat(1024)).as_bytes()).await.unwrap();
            let status = stream.lines().next_line().await.unwrap().unwrap();
            assert!(status.contains(expected), "{status}, not {expected}");
            assert_eq!(verdict(proxy.echo()).await["status"], "unverified");
        }
    })
    .await;
}

#[tokio::test]
async fn a_compression_bomb_is_not_unpacked() {
    let site = Site::new("").await;
    let proxy = Proxy::start(&site).await;
    capped(proxy.child.id().unwrap(), async {
        let refusal = send(proxy.echo().header("content-encoding", "gzip").body(bomb())).await;
        assert_eq!(refusal.status(), 415);
        assert_eq!(refusal.headers()["accept-encoding"], "identity");
        assert_eq!((site.desk.log().len(), status(proxy.echo()).await), (0, 200));
    })
    .await;
}

#[tokio::test]
async fn an_http_client_that_never_reads_loses_its_connection() {
    let site = Site::new("[listen]\nclient_timeout = '1s'").await;
    site.desk.once("find_ticket", large_result(8 << 20));
    let proxy = Proxy::start(&site).await;
    capped(proxy.child.id().unwrap(), async {
        let (session, body) = (proxy.session("").await, call("unread", "find_ticket", "{}"));
        let request =
            format!("{POST}mcp-session-id: {session}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        let mut unread = socket.connect(proxy.address).await.unwrap();
        unread.write_all(request.as_bytes()).await.unwrap();
        site.desk.until(|desk| desk.calls("find_ticket") == 1).await;

        let metrics =
            async || send(proxy.request(Method::GET, "/metrics").header("connection", "close")).await;
        while !metrics().await.text().await.unwrap().contains("surecall_connections 1\n") {
            sleep(Duration::from_millis(50)).await;
        }
        assert_eq!(verdict(proxy.echo()).await["status"], "unverified");
    })
    .await;
}

#[tokio::test]
async fn a_stdio_client_that_never_reads_loses_large_answers_and_no_write_runs_twice() {
    const CALLS: usize = 40;
    let (site, desk) = (Site::new("").await, MockServer::help_desk());
    site.write(&format!("[servers.desk]\ncommand = {}\n{LIMIT}", json!(desk.command().await)));
    desk.always("find_ticket", large_result(600_000));
    desk.once("refund", large_result(600_000).after_commit().after_release());
    let mut client = Bare::start(&site);
    capped(client.proxy.id().unwrap(), async {
        let reads: String = (0..CALLS).map(|n| call(&n.to_string(), "find_ticket", "{}")).collect();
        client.write(&(reads + &call("write", "refund", "{}"))).await;
        desk.until(|desk| desk.calls("find_ticket") == CALLS && desk.effects("refund") == 1).await;
        desk.release();
        // The write's answer is the last that the server sends, so the others are queued when it is recorded.
        while !site.run(["events", "export"]).await.contains("refund") {
            sleep(Duration::from_millis(100)).await;
        }

        let mut dropped = Vec::new();
        for _ in 0..=CALLS {
            let answer = client.read().await;
            if answer["error"]["message"].as_str().is_some_and(|words| words.contains("unread")) {
                dropped.push(answer["id"].clone());
            }
        }
        assert!(dropped.len() > 5 && dropped.contains(&json!("write")), "{dropped:?}");
        client.write(&call("again", "refund", "{}")).await;
        assert!(client.read().await["result"]["_meta"]["surecall/verdict"]["repeat"].is_object());
        assert_eq!(desk.calls("refund"), 1);
        client.works().await;
    })
    .await;
}
