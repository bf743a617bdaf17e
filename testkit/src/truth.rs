//! What really happened at the server.

use std::time::Duration;

use http::HeaderMap;
use surecall_health_core::{Answer, Json, Object, Timestamp};
use tokio::time::Instant;

use crate::{MockServer, patience::patiently};

/// A request or notification, as it arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The id, which a notification lacks.
    pub id: Option<Json>,
    /// The method.
    pub method: String,
    /// The params, byte for byte.
    pub params: Object,
    /// The HTTP headers. A call in memory has only `authorization`, and one on stdio has none.
    pub headers: HeaderMap,
    /// When it came, on tokio's clock.
    pub at: Instant,
}

impl Request {
    /// The tool of a `tools/call`, and else the method: the name that scripts and counters go by.
    pub fn name(&self) -> String {
        let tool = self.params.text("name").filter(|_| self.method == "tools/call");
        tool.map_or_else(|| self.method.clone(), Into::into)
    }

    /// The tool's arguments, byte for byte.
    pub fn arguments(&self) -> Json {
        self.params.get("arguments").cloned().unwrap_or(Json::EMPTY_OBJECT)
    }

    /// One HTTP header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// What a write left at the destination.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) id: usize,
    pub(crate) tool: String,
    pub(crate) arguments: Json,
    pub(crate) created_at: Timestamp,
    visible_at: Instant,
    seeded: bool,
}

impl Record {
    pub(crate) fn new(id: usize, tool: &str, arguments: Json, lag: Duration) -> Self {
        let (created_at, visible_at) = (Timestamp::now(), Instant::now() + lag);
        Self { id, tool: tool.into(), arguments, created_at, visible_at, seeded: false }
    }

    fn matches(&self, query: &Object) -> bool {
        query.iter().all(|(key, wanted)| match self.arguments.get(&key) {
            Some(value) => value.same_value(wanted),
            None => key == "id" && wanted.raw().trim_matches('"') == self.id.to_string(),
        })
    }
}

impl MockServer {
    /// How many messages arrived for this tool or method, those that were turned away included.
    pub fn calls(&self, name: &str) -> usize {
        self.requests(name).len()
    }

    /// The requests or notifications that arrived for this tool or method, oldest first.
    pub fn requests(&self, name: &str) -> Vec<Request> {
        self.state.read(|state| state.requests.iter().filter(|it| it.name() == name).cloned().collect())
    }

    /// Every request and notification that arrived, oldest first.
    pub fn log(&self) -> Vec<Request> {
        self.state.read(|state| state.requests.clone())
    }

    /// The client's answers to the server's own requests, oldest first.
    pub fn answers(&self) -> Vec<Answer> {
        self.state.read(|state| state.answers.iter().map(|(_, answer)| answer.clone()).collect())
    }

    /// How many times this write took effect.
    pub fn effects(&self, tool: &str) -> usize {
        self.written(tool).len()
    }

    /// The arguments of each effect of this write, oldest first.
    pub fn written(&self, tool: &str) -> Vec<Json> {
        self.state.read(|state| {
            let effects = state.records.iter().filter(|record| record.tool == tool && !record.seeded);
            effects.map(|record| record.arguments.clone()).collect()
        })
    }

    /// How many sessions have been opened.
    pub fn sessions(&self) -> usize {
        self.state.read(|state| state.sessions_opened)
    }

    /// How many sessions are still open.
    pub fn open_sessions(&self) -> usize {
        self.state.read(|state| state.sessions.len())
    }

    /// How many clients [`notify`](Self::notify) would reach now.
    pub fn listeners(&self) -> usize {
        self.state.read(|state| state.listeners.iter().filter(|it| !it.is_closed()).count())
    }

    /// Puts in a record as if `tool` had written it `age` ago. Lookups find it, and it is no effect.
    pub fn seed(&self, tool: &str, arguments: impl Into<Json>, age: Duration) {
        self.state.change(|state| {
            let record = Record::new(state.records.len() + 1, tool, arguments.into(), Duration::ZERO);
            state.records.push(Record { created_at: record.created_at - age, seeded: true, ..record });
        });
    }

    /// Waits until `holds` is true of the server. Panics after 30 seconds of real time.
    ///
    /// ```
    /// # async fn test(desk: surecall_testkit::MockServer) {
    /// desk.until(|desk| desk.effects("create_ticket") == 1).await;
    /// # }
    /// ```
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        patiently("a condition on the mock server", self.state.until(|| holds(self).then_some(()))).await;
    }

    /// The records of `tool` that a lookup for `query` can see by now.
    pub(crate) fn visible(&self, tool: &str, query: &Json) -> Vec<Record> {
        let (query, now) = (query.as_object().unwrap_or_default(), Instant::now());
        let wanted =
            |record: &&Record| record.tool == tool && record.visible_at <= now && record.matches(&query);
        self.state.read(|state| state.records.iter().filter(wanted).cloned().collect())
    }
}
