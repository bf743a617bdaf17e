//! A proxy on HTTP, and a bare client for it.

use std::{net::SocketAddr, process::Stdio};

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::site::{MODERN, Site, modern};

pub(crate) struct Proxy {
    pub(crate) child: Child,
    pub(crate) address: SocketAddr,
    http: reqwest::Client,
}

impl Proxy {
    pub(crate) async fn start(site: &Site) -> Self {
        Self::run(&mut site.proxy()).await
    }

    pub(crate) async fn run(command: &mut Command) -> Self {
        let mut child = command.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let line = log.next_line().await.unwrap().unwrap();
        let address =
            line.split('/').nth(2).and_then(|it| it.parse().ok()).unwrap_or_else(|| panic!("{line}"));
        tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
        Self { child, address, http: reqwest::Client::builder().no_proxy().build().unwrap() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("http://{}{path}", self.address))
            .timeout(std::time::Duration::from_secs(60))
    }

    pub(crate) fn legacy(&self, method: &str, params: Value) -> RequestBuilder {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.request(Method::POST, "/desk/mcp").json(&message)
    }

    pub(crate) fn modern(&self, method: &str, params: Value) -> RequestBuilder {
        let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap_or_default().to_owned();
        let request = self.legacy(method, modern(params)).header("mcp-protocol-version", MODERN);
        request.header("mcp-method", method).header("mcp-name", name)
    }

    pub(crate) fn echo(&self) -> RequestBuilder {
        self.modern("tools/call", json!({"name": "echo"}))
    }

    /// Opens a legacy session, and gives its id.
    pub(crate) async fn session(&self, token: &str) -> String {
        let opened = send(self.legacy("initialize", json!({})).bearer_auth(token)).await;
        opened.headers()["mcp-session-id"].to_str().unwrap().into()
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Response {
    request.send().await.unwrap()
}

pub(crate) async fn status(request: RequestBuilder) -> u16 {
    send(request).await.status().as_u16()
}

/// The answer, whether it comes as JSON or as the last event.
pub(crate) async fn answer(request: RequestBuilder) -> Value {
    let body = send(request).await.text().await.unwrap();
    serde_json::from_str(body.rsplit("\ndata: ").next().unwrap()).unwrap_or_else(|_| panic!("{body}"))
}

pub(crate) async fn verdict(request: RequestBuilder) -> Value {
    answer(request).await["result"]["_meta"]["surecall/verdict"].take()
}

/// Reads a stream until `words` have come.
pub(crate) async fn hear(stream: &mut Response, words: &str) {
    let mut heard = String::new();
    while !heard.contains(words) {
        heard +=
            &String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap_or_else(|| panic!("{heard}")));
    }
}
