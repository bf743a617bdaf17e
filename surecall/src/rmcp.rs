//! surecall with the official Rust SDK, both ways round.
//!
//! [`Surecall::into_rmcp`] puts the stack beneath an rmcp agent, which keeps all its code but its transport:
//!
//! ```
//! use rmcp::{ServiceExt, model::CallToolRequestParams};
//! use surecall::{Ledger, Surecall};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = surecall_testkit::MockServer::help_desk();
//! # let url = server.listen().await;
//! let transport = Surecall::http(url, Ledger::memory()).build()?.into_rmcp();
//! let client = ().serve(transport).await?;
//! let result = client.call_tool(CallToolRequestParams::new("count_tickets")).await?;
//! assert_eq!(result.meta.unwrap()["surecall/verdict"]["status"], "unverified");
//! # Ok(()) }
//! ```
//!
//! [`Surecall::rmcp`] puts the stack above an rmcp client, for a transport that only rmcp has.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
};
use surecall_health_core::{
    Answer, Body, Call, Json, Message, Object, Receipt, Reply, RpcError, Signals,
    mcp::{
        key::SUBSCRIPTION,
        method::{CANCELLED, INITIALIZED, LISTEN, TOOLS_CHANGED},
    },
    meta,
};
use surecall_ledger::Ledger;
use surecall_tower_layers::DeferReceipt;
pub use surecall_transports::Rmcp;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    Builder, Surecall,
    endpoint::{self, Connector, Target},
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Surecall {
    /// An MCP server behind an rmcp client of your own.
    pub fn rmcp(client: Rmcp, ledger: Ledger) -> Builder {
        Target::Other(Connector::new(move || endpoint::Transport::new(client.fresh()))).builder(ledger)
    }

    /// This stack as the transport of an rmcp client. Closing that client closes this session.
    ///
    /// Each tool result has its verdict in `_meta`, and `is_error` unless it is a success.
    pub fn into_rmcp(self) -> Transport {
        let (outbox, incoming) = mpsc::unbounded_channel();
        let relay = Arc::new(Relay { server: self, outbox, open: Mutex::default() });
        Transport { relay, incoming, listener: JoinSet::new() }
    }
}

/// The stack as an rmcp transport. See [`Surecall::into_rmcp`].
pub struct Transport {
    relay: Arc<Relay>,
    incoming: mpsc::UnboundedReceiver<(Message, Option<Receipt>)>,
    /// Stops when the transport is dropped.
    listener: JoinSet<()>,
}

struct Relay {
    server: Surecall,
    outbox: mpsc::UnboundedSender<(Message, Option<Receipt>)>,
    /// The client's requests that it still wants an answer to.
    open: Mutex<HashMap<Json, Signals>>,
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = serde_json::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = serde_json::Result<()>> + Send + 'static {
        let message = serde_json::to_vec(&message)
            .and_then(|line| Message::parse(line).map_err(serde::ser::Error::custom));
        let call = message.map(|message| self.take(message));
        let relay = Arc::clone(&self.relay);
        async move {
            if let Some(call) = call? {
                // A notification or a response has no answer that could carry a failure.
                _ = relay.server.send(call).await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let (message, receipt) = self.incoming.recv().await?;
            let is_wanted = match &message {
                Message::Response { id, .. } => self.relay.open.lock().remove(id).is_some(),
                _ => true,
            };
            match (for_rmcp(&message), message) {
                _ if !is_wanted => {}
                (Some(decoded), _) => {
                    receipt.into_iter().for_each(Receipt::heard);
                    return Some(decoded);
                }
                // The receipt stays unsigned, so a repeat of a write gets its success and is not sent.
                (None, Message::Response { id, .. }) => {
                    let words =
                        "The server has answered, in a form that rmcp cannot read. The request may have run.";
                    let error = RpcError::new(RpcError::INTERNAL_ERROR, words);
                    return for_rmcp(&Message::Response { id, answer: Err(error) });
                }
                (None, _) => {}
            }
        }
    }

    async fn close(&mut self) -> serde_json::Result<()> {
        self.listener.abort_all();
        self.relay.server.close().await;
        Ok(())
    }
}

impl Transport {
    /// Starts a request, or returns the call that sends a message which has no answer.
    fn take(&mut self, message: Message) -> Option<Call> {
        match message {
            Message::Request { id, method, params } => {
                let signals = self.relay.signals(Some(id.clone()));
                self.relay.open.lock().insert(id.clone(), signals.clone());
                let call = Call::request(method, params).with_signals(signals).with_extension(DeferReceipt);
                tokio::spawn(Arc::clone(&self.relay).answer(id, call));
                None
            }
            Message::Notification { method, params } if method == CANCELLED => {
                self.relay.open.lock().remove(params.get("requestId")?)?.cancel();
                None
            }
            Message::Notification { method, .. } if method == INITIALIZED => {
                self.listener.spawn(Arc::clone(&self.relay).listen());
                None
            }
            Message::Notification { method, params } => Some(Call::notification(method, params)),
            Message::Response { id, answer } => Some(Call::response(id, answer)),
        }
    }
}

impl Relay {
    /// Signals that pass on the server's messages about the client's `request`.
    fn signals(self: &Arc<Self>, request: Option<Json>) -> Signals {
        let relay = Arc::downgrade(self);
        Signals::to(Arc::new(move |mut message| {
            let Some(relay) = relay.upgrade() else { return };
            if let Message::Notification { method, params } = &mut message {
                if method == TOOLS_CHANGED {
                    relay.server.tools_changed();
                }
                request.iter().for_each(|id| name_subscription(params, id));
            }
            _ = relay.outbox.send((message, None));
        }))
    }

    async fn answer(self: Arc<Self>, id: Json, call: Call) {
        let reply = self.server.send(call.clone()).await;
        let (mut answer, receipt) = match call.tool_name() {
            Some(tool) => self.server.answer(&tool, reply),
            None => (plain_answer(reply), None),
        };
        if let (Ok(result), Some(LISTEN)) = (&mut answer, call.method()) {
            name_subscription(result, &id);
        }
        _ = self.outbox.send((Message::Response { id, answer }, receipt));
    }

    async fn listen(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let verdict = self.server.send(Call::listen().with_signals(self.signals(None))).await.verdict;
            if matches!(verdict.http_status, Some(404 | 405)) {
                return;
            }
            pause = if verdict.is_success() { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            tokio::time::sleep(pause).await;
        }
    }
}

/// A subscription goes by the id of the request that opened it, and the server knows that by another id.
fn name_subscription(message: &mut Object, id: &Json) {
    if message.get("_meta").and_then(|meta| meta.get(SUBSCRIPTION)).is_some() {
        message.update("_meta", |meta| meta.set(SUBSCRIPTION, id.clone()));
    }
}

/// The answer to a request that is not a tool call.
fn plain_answer(Reply { verdict, body, .. }: Reply) -> Answer {
    match body {
        Body::Result(result) => Ok(result),
        Body::Error(error) => Err(error),
        body => {
            let words = format!("[surecall] {verdict} {}", crate::outcome::said(&body));
            let data = serde_json::json!({meta::VERDICT: verdict});
            Err(RpcError(RpcError::new(RpcError::INTERNAL_ERROR, words.trim_end()).0.with("data", data)))
        }
    }
}

fn for_rmcp(message: &Message) -> Option<ServerJsonRpcMessage> {
    Json::parse(message.to_line()).ok()?.decode().ok()
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transport").field(&self.relay.server).finish()
    }
}
