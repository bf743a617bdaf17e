//! Proxies on HTTP, and the load balancer in front of them.

use std::{process::Stdio, sync::Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::site::Site;

const REVISION: &str = "2026-07-28";

pub(crate) struct Fleet {
    http: reqwest::Client,
    /// Each with its URL. Dropping one kills it.
    proxies: Mutex<Vec<(String, Child)>>,
}

fn token(agent: usize) -> String {
    format!("the-token-of-agent-{agent}")
}

async fn start(site: &Site) -> (String, Child) {
    let mut child =
        site.command(&["proxy", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let first = lines.next_line().await.unwrap().unwrap();
    let (_, url) = first.split_once("listening on ").unwrap_or_else(|| panic!("{first}"));
    tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
    (url.to_owned(), child)
}

impl Fleet {
    /// The config that lets this many agents in.
    pub(crate) fn config(agents: usize) -> String {
        let table = |agent| {
            let hash = hex::encode(digest(&SHA256, token(agent).as_bytes()));
            format!("[listen.agents.agent-{agent}]\ntoken_sha256 = ['{hash}']\n")
        };
        (0..agents).map(table).collect()
    }

    pub(crate) async fn start(site: &Site, proxies: usize) -> Self {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { http, proxies: join_all((0..proxies).map(|_| start(site))).await.into() }
    }

    pub(crate) async fn kill_and_replace(&self, site: &Site, which: usize) {
        self.proxies.lock().unwrap()[which].1.start_kill().unwrap();
        let replacement = start(site).await;
        self.proxies.lock().unwrap()[which] = replacement;
    }

    /// Calls a tool through any one proxy, and returns the verdict if an answer comes.
    pub(crate) async fn call(&self, agent: usize, tool: &str, arguments: Value) -> Option<Value> {
        let url = fastrand::choice(self.proxies.lock().unwrap().iter())?.0.clone();
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let request = self
            .http
            .post(url)
            .bearer_auth(token(agent))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", REVISION)
            .header("mcp-method", "tools/call")
            .header("mcp-name", tool)
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        let body = request.send().await.ok()?.text().await.ok()?;

        // The answer is the body, or the last event of a stream.
        let last = body.lines().rfind(|line| !line.is_empty())?;
        let answer: Value = serde_json::from_str(last.trim_start_matches("data:")).expect(&body);
        Some(answer.pointer("/result/_meta/surecall~1verdict").expect(&body).clone())
    }
}
