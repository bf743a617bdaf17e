//! A bare MCP client for a child process.

use std::{
    fmt,
    process::{ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use serde_json::{Value, json};
use surecall_health_core::{Json, Message, Object, meta};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::Mutex,
};

use crate::{
    patience::{Watched, patiently},
    script::object,
};

/// Drives an MCP server on stdio, such as `surecall proxy`. It retries nothing and hides nothing.
///
/// Every wait panics after 30 seconds, or when the child's output ends first. Dropping it kills the child.
///
/// ```no_run
/// # use serde_json::json;
/// # use surecall_testkit::{Client, MockServer};
/// # async fn test() {
/// let url = MockServer::help_desk().listen().await;
/// let client = Client::connect(tokio::process::Command::new("surecall").args(["proxy", "--url", &url])).await;
/// let reply = client.call("echo", json!({"text": "hi"})).await;
/// assert_eq!(reply.verdict()["status"], "unverified");
/// # }
/// ```
pub struct Client {
    child: Child,
    stdin: Mutex<ChildStdin>,
    inbox: Arc<Watched<Inbox>>,
    next_id: AtomicI64,
}

#[derive(Default)]
struct Inbox {
    unread: Vec<Received>,
    ended: bool,
}

/// A request that has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending {
    /// Its JSON-RPC id.
    pub id: i64,
}

/// One line of the child's output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// As it was written.
    pub line: String,
    /// The whole message, or `null` if the line is not JSON.
    pub json: Value,
}

impl Received {
    /// The result, or `null`.
    pub fn result(&self) -> &Value {
        &self.json["result"]
    }

    /// The verdict in the result or the error, or `null`.
    pub fn verdict(&self) -> &Value {
        let holder = self.json.pointer("/error/data").unwrap_or(&self.result()["_meta"]);
        &holder[meta::VERDICT]
    }

    /// Whether this is a JSON-RPC error, or a result with `isError`.
    pub fn is_error(&self) -> bool {
        self.json.get("error").is_some() || self.result()["isError"] == true
    }

    /// The result's text blocks, a line each.
    pub fn text(&self) -> String {
        let blocks = self.result()["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }
}

impl Client {
    /// Starts the child, and sends it nothing.
    pub fn spawn(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().expect("the command starts");
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let inbox = Arc::default();
        tokio::spawn(read(stdout, Arc::clone(&inbox)));
        Self { child, stdin: stdin.into(), inbox, next_id: 1.into() }
    }

    /// Starts the child, and shakes hands in revision 2025-11-25.
    pub async fn connect(command: &mut Command) -> Self {
        let client = Self::spawn(command);
        let reply = client.initialize("2025-11-25", json!({})).await;
        assert!(!reply.is_error(), "the handshake failed: {}", reply.line);
        client
    }

    /// Shakes hands, and returns the answer to `initialize`.
    pub async fn initialize(&self, revision: &str, capabilities: Value) -> Received {
        let info = json!({"name": "surecall-testkit", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info});
        let reply = self.request("initialize", params).await;
        self.notify("notifications/initialized", json!({})).await;
        reply
    }

    /// Calls a tool, and waits for the answer.
    pub async fn call(&self, tool: &str, arguments: impl Into<Json>) -> Received {
        self.finish(self.begin_call(tool, arguments).await).await
    }

    /// Sends a request, and waits for the answer.
    pub async fn request(&self, method: &str, params: impl Into<Json>) -> Received {
        self.finish(self.begin(method, params).await).await
    }

    /// Calls a tool without waiting.
    pub async fn begin_call(&self, tool: &str, arguments: impl Into<Json>) -> Pending {
        self.begin("tools/call", Object::new().with("name", tool).with("arguments", arguments)).await
    }

    /// Sends a request without waiting.
    pub async fn begin(&self, method: &str, params: impl Into<Json>) -> Pending {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.send(&Message::request_line(Some(&id.into()), method, &object(params))).await;
        Pending { id }
    }

    /// Waits for the answer to a request.
    pub async fn finish(&self, request: Pending) -> Received {
        self.take(|message| message["id"] == request.id && message.get("method").is_none()).await
    }

    /// Cancels a request.
    pub async fn cancel(&self, request: Pending) {
        self.notify("notifications/cancelled", json!({"requestId": request.id})).await;
    }

    /// Sends a notification.
    pub async fn notify(&self, method: &str, params: impl Into<Json>) {
        self.send(&Message::request_line(None, method, &object(params))).await;
    }

    /// Waits for the child's next notification or request with this method.
    pub async fn expect(&self, method: &str) -> Received {
        self.take(|message| message["method"] == method).await
    }

    /// Answers a request of the child's.
    pub async fn reply(&self, request: &Received, result: Value) {
        self.send(&json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}).to_string()).await;
    }

    /// Writes one line, whatever it holds.
    pub async fn send(&self, line: &str) {
        let line = format!("{line}\n");
        self.stdin.lock().await.write_all(line.as_bytes()).await.expect("the child reads its stdin");
    }

    /// Waits for the first unread message that `wanted` picks.
    pub async fn take(&self, wanted: impl Fn(&Value) -> bool) -> Received {
        let find = || {
            let position = |inbox: &Inbox| inbox.unread.iter().position(|it| wanted(&it.json));
            match self.inbox.read(|inbox| (position(inbox), inbox.ended)) {
                (Some(_), _) => self.inbox.change(|inbox| position(inbox).map(|at| inbox.unread.remove(at))),
                (None, true) => panic!("the child's output ended; unread: {:#?}", self.unread()),
                (None, false) => None,
            }
        };
        patiently("a message from the child", self.inbox.until(find)).await
    }

    /// The messages that have come and that nothing has waited for.
    pub fn unread(&self) -> Vec<Received> {
        self.inbox.read(|inbox| inbox.unread.clone())
    }

    /// The child's process id.
    pub fn pid(&self) -> u32 {
        self.child.id().expect("the child has not been waited for")
    }

    /// Kills the child, as `kill -9` does, and returns the messages that nothing has waited for.
    pub async fn kill(mut self) -> Vec<Received> {
        self.child.kill().await.expect("the child can be killed");
        let ended = self.inbox.until(|| self.inbox.read(|inbox| inbox.ended.then(|| inbox.unread.clone())));
        patiently("the child's output to end", ended).await
    }

    /// Closes the child's stdin, and waits for it to exit.
    pub async fn close(self) -> ExitStatus {
        let Self { mut child, stdin, .. } = self;
        drop(stdin);
        patiently("the child to exit", child.wait()).await.expect("the child can be waited for")
    }
}

async fn read(stdout: ChildStdout, inbox: Arc<Watched<Inbox>>) {
    let mut lines = BufReader::new(stdout).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let json = line.parse::<Json>().ok().and_then(|json| json.decode().ok()).unwrap_or_default();
        inbox.change(|inbox| inbox.unread.push(Received { line, json }));
    }
    inbox.change(|inbox| inbox.ended = true);
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("pid", &self.child.id()).finish_non_exhaustive()
    }
}
