//! Clients that come and go, and what they were told.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use surecall_testkit::MockServer;
use tokio::time::{sleep, timeout};

use crate::{
    site::{MODERN, modern},
    web::{Proxy, send},
};

const TOOLS: [&str; 6] = ["echo", "create_ticket", "echo", "refund", "echo", "create_ticket"];
const IMPATIENCE: Duration = Duration::from_millis(150);

pub(super) struct Agents {
    proxy: Proxy,
    /// The last verdict on each write, by its title.
    writes: Mutex<HashMap<String, Value>>,
    endings: Mutex<BTreeMap<String, usize>>,
}

/// One client of one server. An older client has a session.
struct Visitor<'a> {
    agents: &'a Agents,
    path: &'static str,
    session: Option<String>,
}

impl Agents {
    pub(super) fn new(proxy: Proxy) -> Self {
        Self { proxy, writes: Mutex::default(), endings: Mutex::default() }
    }

    /// Makes a few calls, repeats those in doubt as a model would, gives up on one, and leaves.
    pub(super) async fn visit(self: Arc<Self>, visit: usize) {
        let path = if visit.is_multiple_of(3) { "/files/mcp" } else { "/desk/mcp" };
        let mut visitor = Visitor { agents: &self, path, session: None };
        let mut _stream = None;
        if visit.is_multiple_of(2) {
            let opened =
                send(visitor.request(Method::POST).json(&json!({"id": 0, "method": "initialize"}))).await;
            visitor.session = Some(opened.headers()["mcp-session-id"].to_str().unwrap().into());
            _stream = Some(send(visitor.request(Method::GET)).await);
        }
        for (n, tool) in TOOLS.into_iter().enumerate().filter(|(n, _)| *n != 3 || visit.is_multiple_of(5)) {
            let arguments = json!({"title": format!("{visit}/{n}"), "text": "x".repeat(10 << (2 * n))});
            if visitor.call(tool, &arguments).await["status"] == "uncertain" {
                visitor.call(tool, &arguments).await;
            }
        }
        let (tool, slow) = (TOOLS[visit / 4 % 2], json!({"title": format!("{visit}/slow"), "slow": true}));
        if visitor.session.is_none() {
            _ = timeout(IMPATIENCE, visitor.call(tool, &slow)).await;
            return;
        }
        let cancel = async {
            sleep(IMPATIENCE).await;
            let notice = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
            send(visitor.request(Method::POST).json(&notice)).await
        };
        tokio::join!(visitor.call(tool, &slow), cancel);
        // The other half of the sessions are left to run out.
        if visit.is_multiple_of(4) {
            send(visitor.request(Method::DELETE)).await;
        }
    }

    /// Holds every verdict on a write against what happened at the servers.
    pub(super) fn check_against(&self, servers: &[&MockServer]) {
        let mut effects = HashMap::<String, usize>::new();
        for written in
            servers.iter().flat_map(|it| [it.written("create_ticket"), it.written("refund")]).flatten()
        {
            *effects.entry(written.get("title").unwrap().as_text().unwrap().into()).or_default() += 1;
        }
        assert_eq!(effects.iter().find(|(_, count)| **count > 1), None, "an effect came twice");
        for (title, verdict) in &*self.writes.lock() {
            let has_run = effects.contains_key(title);
            assert_ne!(verdict["effect"], if has_run { "none" } else { "applied" }, "{title}: {verdict}");
        }
        let endings = self.endings.lock();
        let calls: usize = endings.values().sum();
        println!("{calls} calls answered, {} effects: {endings:#?}", effects.len());
        assert!(endings["unverified null"] > calls / 3, "most calls fail");
        assert!(endings.keys().any(|ending| ending.starts_with("uncertain")), "no fault was met");
    }
}

impl Visitor<'_> {
    /// Each request has a connection of its own, so that connections come and go too.
    fn request(&self, method: Method) -> RequestBuilder {
        let request = self.agents.proxy.request(method, self.path).header("connection", "close");
        match &self.session {
            Some(id) => request.header("mcp-session-id", id).header("mcp-protocol-version", "2025-11-25"),
            None => request,
        }
    }

    /// The verdict, or `null` for a call that was cancelled.
    async fn call(&self, tool: &str, arguments: &Value) -> Value {
        let mut params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}});
        let mut request = self.request(Method::POST);
        if self.session.is_none() {
            params = modern(params);
            request = request.header("mcp-protocol-version", MODERN).header("mcp-method", "tools/call");
        }
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let body = send(request.header("mcp-name", tool).json(&message)).await.text().await.unwrap();
        let answer: Value = serde_json::from_str(body.rsplit("\ndata: ").next().unwrap()).unwrap_or_default();
        let verdict = answer["result"]["_meta"]["surecall/verdict"].clone();
        assert!(verdict.is_object() || arguments["slow"] == true, "no verdict in {body}");
        if let Some(status) = verdict["status"].as_str() {
            *self.agents.endings.lock().entry(format!("{status} {}", verdict["code"])).or_default() += 1;
            if tool != "echo" {
                self.agents
                    .writes
                    .lock()
                    .insert(arguments["title"].as_str().unwrap().into(), verdict.clone());
            }
        }
        verdict
    }
}
