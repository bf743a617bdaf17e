use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use aws_lc_rs::hmac;
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use surecall::{Ledger, config::Config, watch::Receiver};
use surecall_testkit::{MockServer, Script};
use tokio::{net::TcpListener, sync::mpsc};

use crate::guard;

struct Hook {
    url: String,
    posts: mpsc::UnboundedReceiver<(HeaderMap, String)>,
}

impl Hook {
    /// A webhook that refuses its first posts.
    async fn start(refusals: usize) -> Self {
        let (seen, (sender, posts)) = (Arc::new(AtomicUsize::new(0)), mpsc::unbounded_channel());
        let take = async move |headers: HeaderMap, body: String| {
            sender.send((headers, body)).unwrap();
            if seen.fetch_add(1, Relaxed) < refusals { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/hook", post(take))).into_future());
        Self { url, posts }
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.posts.recv().await.unwrap().1).unwrap()
    }
}

#[tokio::test]
async fn a_refused_notice_is_sent_again_and_each_news_only_once() {
    let (desk, mut hook) = (MockServer::help_desk(), Hook::start(1).await);
    let server =
        guard(&desk, &Ledger::memory()).notify(Receiver::webhook(&hook.url).unwrap()).build().unwrap();
    desk.times(5, "echo", Script::tool_error("no"));
    for _ in 0..6 {
        drop(server.call("echo", json!({})).await);
    }
    let [refused, opened, cleared] = [hook.next().await, hook.next().await, hook.next().await];
    assert_eq!(refused, opened);
    assert_eq!([&opened["type"], &cleared["type"]], ["incident.opened", "incident.cleared"]);
    assert_eq!((&cleared["data"]["calls"], &cleared["data"]["authority"]), (&json!(5), &json!("tool_owner")));
    server.close().await;
    assert!(hook.posts.is_empty());
}

#[tokio::test]
async fn a_webhook_is_signed_and_a_tools_name_mentions_nobody() {
    let (desk, mut hook) = (MockServer::help_desk(), Hook::start(0).await);
    let receiver =
        Receiver::signed_webhook(&hook.url, &format!("whsec_{}", BASE64_STANDARD.encode("key"))).unwrap();
    let server = guard(&desk, &Ledger::memory()).notify(receiver).build().unwrap();
    desk.once("<!channel>", Script::tool_error("no"));
    drop(server.call("<!channel>", json!({})).await);

    let (headers, body) = hook.posts.recv().await.unwrap();
    let header = |name: &str| headers[name].to_str().unwrap();
    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    let signature = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, b"key"), signed.as_bytes(), &signature).unwrap();
    let text = serde_json::from_str::<Value>(&body).unwrap()["text"].to_string();
    assert!(text.contains("desk/&lt;!channel&gt; fails") && text.contains("The tool owner must"), "{text}");
}

#[tokio::test]
async fn news_waits_for_a_process_that_has_a_receiver() {
    let (desk, state, mut hook) =
        (MockServer::help_desk(), tempfile::tempdir().unwrap(), Hook::start(0).await);
    desk.always("echo", Script::http(401));
    let quiet = guard(&desk, &Ledger::open(&state).unwrap()).build().unwrap();
    drop(quiet.call("echo", json!({})).await);
    quiet.close().await;

    let later = guard(&desk, &Ledger::open(&state).unwrap()).notify(Receiver::webhook(&hook.url).unwrap());
    let _running = later.build().unwrap();
    assert_eq!(hook.next().await["data"]["authority"], "credential_owner");
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_no_call_and_no_other_receiver() {
    let (desk, mut hook) = (MockServer::help_desk(), Hook::start(0).await);
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let receivers = [format!("http://{}", silent.local_addr().unwrap()), hook.url.clone()];
    let receivers = receivers.iter().map(|url| Receiver::webhook(url).unwrap());
    let server = receivers.fold(guard(&desk, &Ledger::memory()), |it, to| it.notify(to)).build().unwrap();
    desk.once("echo", Script::tool_error("no"));
    drop(server.call("echo", json!({})).await);

    let _hanging = silent.accept().await.unwrap();
    assert!(server.call("echo", json!({})).await.verdict().is_success());
    assert_eq!(
        [&hook.next().await["type"], &hook.next().await["type"]],
        ["incident.opened", "incident.cleared"]
    );
}

#[test]
fn a_bad_receiver_is_refused_by_name() {
    for (table, problem) in [
        ("", "exactly one of"),
        ("webhook = 'https://a.example'\ncommand = ['true']", "exactly one of"),
        ("webhook = 'hooks.example/hidden'", "whole http:// or https:// URL"),
        ("webhook_env = 'https://hooks.example/hidden'", "name of an environment variable"),
        (
            "webhook = 'https://a.example'\nsecret_env = 'SURECALL_TEST_UNSET'",
            "SURECALL_TEST_UNSET, which is not set",
        ),
        ("command = []", "the command is empty"),
    ] {
        let text =
            format!("state = 'unused'\nservers.desk.url = 'https://desk.example'\n[[notify]]\n{table}");
        let error = Config::parse(&text, ".").unwrap().builder(None).unwrap_err().to_string();
        assert!(
            error.contains("[[notify]] number 1") && error.contains(problem) && !error.contains("hidden"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_command_that_is_notified_does_not_inherit_a_servers_credentials() {
    let (desk, folder) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    desk.always("echo", Script::tool_error("down"));
    // cargo sets both variables for every test.
    let text = format!(
        "state = 'state'
        servers.desk = {{ url = '{}', headers = {{ X-Key = '${{CARGO_PKG_NAME}}' }} }}
        notify = [{{ command = ['sh', '-c', 'env > part && mv part seen'] }}]",
        desk.listen().await
    );
    let agent = Config::parse(&text, folder.path()).unwrap().builder(None).unwrap().build().unwrap();
    assert!(agent.call("echo", json!({})).await.into_result().is_err());
    let seen = loop {
        match std::fs::read_to_string(folder.path().join("seen")) {
            Ok(seen) => break seen,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    };
    assert!(seen.contains("CARGO_PKG_VERSION=") && !seen.contains("CARGO_PKG_NAME="));
}
