//! The tools of a mock server, and what running one does.

use std::{fmt, sync::Arc};

use serde_json::{Value, json};
use surecall_health_core::{Json, Object};

use crate::{MockServer, truth::Record};

/// One tool of a [`MockServer`].
///
/// ```
/// # use serde_json::json;
/// # use surecall_testkit::{MockServer, MockTool};
/// let mail = MockServer::new()
///     .with_tool(MockTool::write("send").scope("mail:send"))
///     .with_tool(MockTool::lookup("find_sent", "send"))
///     .with_tool(MockTool::read("quota").returning(|_| json!({"left": 7})));
/// ```
#[derive(Clone)]
#[must_use]
pub struct MockTool {
    pub(crate) name: String,
    pub(crate) definition: Object,
    pub(crate) scope: Option<String>,
    work: Work,
    key: Option<String>,
    output: Option<Output>,
}

type Output = Arc<dyn Fn(&Json) -> Json + Send + Sync>;

#[derive(Clone)]
enum Work {
    Echo,
    Write,
    Lookup(String),
    Count(String),
}

/// Whether a run leaves its effect.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Run {
    Commit,
    Pretend,
}

impl MockTool {
    fn new(name: &str, work: Work) -> Self {
        let definition = Object::new().with("name", name).with("inputSchema", json!({"type": "object"}));
        let read_only = !matches!(work, Work::Write);
        Self { name: name.into(), definition, scope: None, work, key: None, output: None }
            .hint("readOnlyHint", read_only)
            .hint("destructiveHint", false)
    }

    /// A read that returns its arguments.
    pub fn read(name: &str) -> Self {
        Self::new(name, Work::Echo)
    }

    /// A write. Each run is one effect, and returns `{"id": N}`.
    pub fn write(name: &str) -> Self {
        Self::new(name, Work::Write)
    }

    /// A read that finds the effects of the tool `write` whose arguments, or `id`, match its own.
    ///
    /// It returns `found` and `count`, and the `id`, `created_at` and `arguments` of the newest match.
    pub fn lookup(name: &str, write: &str) -> Self {
        Self::new(name, Work::Lookup(write.into()))
    }

    /// A read that returns `{"count": N}` for the tool `write`, and has an `outputSchema` that says so.
    pub fn count(name: &str, write: &str) -> Self {
        let schema =
            json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
        Self::new(name, Work::Count(write.into())).with("outputSchema", schema)
    }

    /// Computes the output from the arguments. A string is sent as text; an object as `structuredContent` too.
    pub fn returning<T: Into<Json>>(self, output: impl Fn(&Json) -> T + Send + Sync + 'static) -> Self {
        Self { output: Some(Arc::new(move |arguments| output(arguments).into())), ..self }
    }

    /// Makes this argument an idempotency key: a second write with the same one has no effect.
    pub fn key(self, argument: &str) -> Self {
        Self { key: Some(argument.into()), ..self }
    }

    /// Requires this scope, on a server that is [protected](MockServer::protected_by).
    pub fn scope(self, scope: &str) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Sets an annotation, such as `destructiveHint` or `idempotentHint`. It changes no behaviour.
    pub fn hint(mut self, hint: &str, value: bool) -> Self {
        self.definition.update("annotations", |hints| hints.set(hint, json!(value)));
        self
    }

    /// Sets a member of the definition, such as `description` or `outputSchema`.
    pub fn with(mut self, member: &str, value: impl Into<Json>) -> Self {
        self.definition.set(member, value);
        self
    }

    fn described(self, description: &str, properties: Value) -> Self {
        self.with("description", description)
            .with("inputSchema", json!({"type": "object", "properties": properties}))
    }

    pub(crate) fn run(&self, server: &MockServer, arguments: &Json, run: Run) -> Object {
        let usual = match &self.work {
            Work::Echo => arguments.clone(),
            Work::Write => json!({"id": self.commit(server, arguments, run)}).into(),
            Work::Lookup(write) => found(&server.visible(write, arguments)),
            Work::Count(write) => json!({"count": server.visible(write, &Json::EMPTY_OBJECT).len()}).into(),
        };
        let output = self.output.as_ref().map_or(usual, |output| output(arguments));
        let result = text_result(&output.as_text().unwrap_or(output.raw().into()));
        if output.is_object() { result.with("structuredContent", output) } else { result }
    }

    fn commit(&self, server: &MockServer, arguments: &Json, run: Run) -> usize {
        let key = |arguments: &Json| arguments.get(self.key.as_ref()?).filter(|key| !key.is_null());
        server.state.change(|state| {
            let same_key = |sent| {
                let mut own = state.records.iter().filter(|record| record.tool == self.name);
                own.find(|record| key(&record.arguments).as_ref() == Some(&sent))
            };
            if let Some(first) = key(arguments).and_then(same_key) {
                return first.id;
            }
            let id = state.records.len() + 1;
            if run == Run::Commit {
                state.records.push(Record::new(id, &self.name, arguments.clone(), state.lag));
            }
            id
        })
    }
}

impl fmt::Debug for MockTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockTool").field("name", &self.name).finish_non_exhaustive()
    }
}

fn found(records: &[Record]) -> Json {
    let mut found =
        Object::new().with("found", json!(!records.is_empty())).with("count", json!(records.len()));
    if let Some(newest) = records.last() {
        found.set("id", json!(newest.id));
        found.set("created_at", json!(newest.created_at));
        found.set("arguments", newest.arguments.clone());
    }
    found.into()
}

pub(crate) fn text_result(text: &str) -> Object {
    Object::new().with("content", json!([{"type": "text", "text": text}]))
}

pub(crate) fn help_desk() -> [MockTool; 5] {
    let text = json!({"type": "string"});
    [
        MockTool::read("echo").with("description", "Returns its arguments."),
        MockTool::count("count_tickets", "create_ticket").with("description", "Counts the tickets."),
        MockTool::lookup("find_ticket", "create_ticket").described("Finds a ticket.", json!({"title": text})),
        MockTool::write("create_ticket")
            .described("Opens a ticket.", json!({"title": text, "request_id": text}))
            .key("request_id"),
        MockTool::write("refund")
            .described("Refunds an order.", json!({"order": {}, "amount": {"type": "number"}}))
            .hint("destructiveHint", true),
    ]
}
