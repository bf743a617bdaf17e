//! The mock server's state, and the ways to set it up.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fmt,
    sync::Arc,
    time::Duration,
};

use surecall_health_core::{Answer, Json, Message};

use crate::{
    MockOAuth, MockTool, Request, Script,
    http::Port,
    patience::Watched,
    play::{Outlet, Part},
    script::object,
    tool,
    truth::Record,
};

/// An MCP server that does as it is told and keeps count. Clones share one server.
///
/// It speaks revision 2025-11-25, with sessions and JSON replies, until told otherwise. Scripts and
/// counters go by a *name*: a tool's, or a method such as `tools/list` or `notifications/cancelled`.
///
/// ```
/// # use surecall_testkit::{MockServer, Script};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let desk = MockServer::help_desk().with_event_streams();
/// desk.times(2, "echo", Script::http(502));
/// let url = desk.listen().await;
/// # assert!(url.ends_with("/mcp"));
/// # }
/// ```
#[derive(Clone, Default)]
pub struct MockServer {
    pub(crate) state: Arc<Watched<State>>,
    pub(crate) port: Arc<tokio::sync::Mutex<Port>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) tools: Vec<MockTool>,
    pub(crate) revision: Option<String>,
    pub(crate) event_streams: bool,
    pub(crate) page_size: Option<usize>,
    pub(crate) oauth: Option<MockOAuth>,
    pub(crate) lag: Duration,
    pub(crate) queued: HashMap<String, VecDeque<Script>>,
    pub(crate) standing: HashMap<String, Script>,
    pub(crate) releases: usize,
    pub(crate) requests: Vec<Request>,
    pub(crate) answers: Vec<(Json, Answer)>,
    pub(crate) records: Vec<Record>,
    pub(crate) sessions: HashSet<String>,
    pub(crate) sessions_opened: usize,
    pub(crate) listeners: Vec<Outlet>,
}

impl MockServer {
    /// A server with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// A small help desk.
    ///
    /// | tool | arguments | what it is |
    /// |---|---|---|
    /// | `echo` | any | a read that returns its arguments |
    /// | `count_tickets` | none | a read with an `outputSchema` |
    /// | `find_ticket` | `title`, `request_id` or `id` | a [lookup](MockTool::lookup) of tickets |
    /// | `create_ticket` | `title`, `request_id` | a write; `request_id` is an optional idempotency key |
    /// | `refund` | `order`, `amount` | a destructive write |
    pub fn help_desk() -> Self {
        tool::help_desk().into_iter().fold(Self::new(), Self::with_tool)
    }

    /// Adds a tool, in place of any with its name.
    #[must_use]
    pub fn with_tool(self, tool: MockTool) -> Self {
        self.set_tool(tool);
        self
    }

    /// Speaks only this MCP revision. From 2026-07-28 on there is no handshake and no session.
    #[must_use]
    pub fn with_revision(self, revision: &str) -> Self {
        self.set(|state| state.revision = Some(revision.into()))
    }

    /// Replies over HTTP with event streams instead of JSON.
    #[must_use]
    pub fn with_event_streams(self) -> Self {
        self.set(|state| state.event_streams = true)
    }

    /// Lists this many tools a page.
    #[must_use]
    pub fn with_page_size(self, tools: usize) -> Self {
        self.set(|state| state.page_size = Some(tools.max(1)))
    }

    /// Wants a token from `oauth`, over HTTP and in memory.
    #[must_use]
    pub fn protected_by(self, oauth: &MockOAuth) -> Self {
        self.set(|state| state.oauth = Some(oauth.clone()))
    }

    fn set(self, change: impl FnOnce(&mut State)) -> Self {
        self.state.change(change);
        self
    }

    /// The tool with this name, to change and hand to [`set_tool`](Self::set_tool).
    pub fn tool(&self, name: &str) -> Option<MockTool> {
        self.state.read(|state| state.tools.iter().find(|tool| tool.name == name).cloned())
    }

    /// Adds or replaces a tool. Clients are not told until [`tools_changed`](Self::tools_changed).
    pub fn set_tool(&self, tool: MockTool) {
        self.state.change(|state| match state.tools.iter_mut().find(|old| old.name == tool.name) {
            Some(old) => *old = tool,
            None => state.tools.push(tool),
        });
    }

    /// Takes a tool away.
    pub fn remove_tool(&self, name: &str) {
        self.state.change(|state| state.tools.retain(|tool| tool.name != name));
    }

    /// Tells the clients that listen that the tool list has changed.
    pub fn tools_changed(&self) {
        self.notify("notifications/tools/list_changed", Json::EMPTY_OBJECT);
    }

    /// Sends a notification to the clients that [listen](Self::listeners).
    pub fn notify(&self, method: &str, params: impl Into<Json>) {
        let message = Message::Notification { method: method.into(), params: object(params) };
        self.state
            .change(|state| state.listeners.retain(|to| to.send(Part::Message(message.clone())).is_ok()));
    }

    /// Plays `script` for the next request by this name that has none yet.
    pub fn once(&self, name: &str, script: Script) {
        self.times(1, name, script);
    }

    /// Plays `script` for the next `times` requests by this name that have none yet.
    pub fn times(&self, times: usize, name: &str, script: Script) {
        let scripts = std::iter::repeat_n(script, times);
        self.state.change(|state| state.queued.entry(name.into()).or_default().extend(scripts));
    }

    /// Plays `script` for every request by this name that has no other.
    pub fn always(&self, name: &str, script: Script) {
        self.state.change(|state| state.standing.insert(name.into(), script));
    }

    /// Forgets every script.
    pub fn heal(&self) {
        self.state.change(|state| {
            state.queued.clear();
            state.standing.clear();
        });
    }

    /// Lets every request that has arrived pass its [`Script::after_release`].
    pub fn release(&self) {
        self.state.change(|state| state.releases += 1);
    }

    /// Hides each new write from lookups for this long.
    pub fn set_lag(&self, lag: Duration) {
        self.state.change(|state| state.lag = lag);
    }

    /// Forgets every session, so that the next request in one gets a 404.
    pub fn expire_sessions(&self) {
        self.state.change(|state| state.sessions.clear());
    }
}

impl fmt::Debug for MockServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockServer").finish_non_exhaustive()
    }
}
