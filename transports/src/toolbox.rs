//! Tools that are not MCP, behind the face of an MCP server.

mod command;
mod function;
mod output;
mod rest;
mod settings;
mod tool;

use std::sync::Arc;

use serde_json::json;
use surecall_health_core::{Attempt, Call, Code, Evidence, Fault, Json, Kind, Message, Object, RpcError};
use url::Url;

pub use self::{
    command::Command,
    function::{Function, Interrupted},
    rest::Rest,
    tool::{Action, LocalTool},
};
use crate::{
    always_ready,
    error::{SEVERAL_HOSTS, cancelled, closed},
    mcp::{
        Scope,
        era::{self, Era, Spoken},
    },
};

/// REST endpoints, local commands and async functions, served as the tools of one MCP server.
///
/// ```
/// use serde_json::json;
/// use surecall_health_core::{Call, Delivery};
/// use surecall_transports::{Command, Function, LocalTool, Rest, Toolbox};
/// use tower::ServiceExt;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let ticket = Rest::new("GET", "https://desk.example/tickets/{/arguments/id}")?;
/// let show = Command::new(["git", "show", "{/arguments/commit}"])?;
/// let now = Function::new(|_: serde_json::Value| async { std::io::Result::Ok("noon") });
/// let tools = Toolbox::from_iter([
///     LocalTool::new("get_ticket", ticket).description("Reads one ticket."),
///     LocalTool::new("show_commit", show),
///     LocalTool::new("time", now),
/// ]);
/// assert_eq!(tools.oneshot(Call::tool("time", json!({}))).await?.delivery, Delivery::Answered);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Toolbox {
    tools: Arc<[LocalTool]>,
    scope: Arc<Scope>,
}

/// Of two tools with one name, the later is kept.
impl FromIterator<LocalTool> for Toolbox {
    fn from_iter<I: IntoIterator<Item = LocalTool>>(tools: I) -> Self {
        let mut tools: Vec<_> = tools.into_iter().collect();
        tools.reverse();
        tools.sort_by(|one, other| one.name().cmp(other.name()));
        tools.dedup_by(|later, earlier| later.name() == earlier.name());
        Self { tools: tools.into(), scope: Arc::default() }
    }
}

impl Toolbox {
    /// The tools, by name.
    pub fn tools(&self) -> &[LocalTool] {
        &self.tools
    }

    /// The origin of the REST tools, if they all have the same. Only then do they take a token.
    pub fn origin(&self) -> Option<&Url> {
        let mut origins = self.tools.iter().filter_map(LocalTool::origin);
        origins.next().filter(|first| origins.all(|other| other == *first))
    }

    /// The same tools, which closing `self` leaves running.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self { tools: Arc::clone(&self.tools), scope: Arc::default() }
    }

    async fn serve(&self, call: &Call) -> Attempt {
        let method = match call.kind() {
            Kind::Request(method) => method,
            Kind::Notification(_) | Kind::Response(..) => return Attempt::accepted(),
            Kind::Listen => return self.stay_silent(call).await,
            Kind::Close => {
                self.scope.close().await;
                return Attempt::accepted();
            }
        };
        let mut attempt = match &**method {
            era::TOOLS_CALL => self.run(call).await,
            era::TOOLS_LIST => {
                let tools: Json = self.tools.iter().map(|tool| tool.definition().to_json()).collect();
                Attempt::answered(Ok(Object::new().with("tools", tools)))
            }
            era::PING => Attempt::accepted(),
            era::INITIALIZE => Attempt::answered(Ok(introduction(call))),
            era::DISCOVER => Attempt::answered(Ok(era::discover_result(&introduction(call)))),
            era::LISTEN => {
                let meta = Object::new().with(era::SUBSCRIPTION, self.scope.next_id());
                let params = Object::new().with("notifications", Json::EMPTY_OBJECT).with("_meta", meta);
                call.signals().hear(Message::Notification { method: era::ACKNOWLEDGED.into(), params });
                self.stay_silent(call).await
            }
            _ => Attempt::answered(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found"))),
        };
        if let (Evidence::Answer(Ok(result)), Era::Modern) =
            (&mut attempt.evidence, Spoken::of(method, call.params()).era)
        {
            era::modernize(result, method, &introduction(call));
        }
        attempt
    }

    async fn run(&self, call: &Call) -> Attempt {
        let name = call.tool_name().unwrap_or_default();
        let Ok(found) = self.tools.binary_search_by(|tool| tool.name().cmp(&name)) else {
            return Attempt::answered(Err(RpcError::new(RpcError::INVALID_PARAMS, "Unknown tool")));
        };
        let tool = &self.tools[found];
        if self.scope.closed.is_cancelled() {
            Attempt::not_sent(closed())
        } else if call.signals().is_cancelled() {
            Attempt::not_sent(cancelled())
        } else if call.token().is_some() && tool.origin().is_some() && self.origin().is_none() {
            Attempt::not_sent(Fault::new(Code::InvalidRequest, SEVERAL_HOSTS))
        } else {
            tool.run(call, &self.scope).await
        }
    }

    /// The tools never change, so a listener has nothing to hear.
    async fn stay_silent(&self, call: &Call) -> Attempt {
        tokio::select! {
            () = call.signals().cancelled() => Attempt::lost(cancelled()),
            () = self.scope.closed.cancelled() => Attempt::lost(closed()),
        }
    }
}

fn introduction(call: &Call) -> Object {
    Object::new()
        .with("protocolVersion", era::legacy_version(call.params().text("protocolVersion").as_deref()))
        .with("capabilities", json!({"tools": {}}))
        .with("serverInfo", era::own_info())
}

always_ready!(Toolbox, |this, call| {
    let toolbox = this.clone();
    Box::pin(async move { Ok(toolbox.serve(&call).await) })
});

impl std::fmt::Debug for Toolbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Toolbox").field(&self.tools).finish()
    }
}
