//! What the server does with one request in place of a plain answer.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::json;
use surecall_health_core::{Answer, Json, Object, RpcError};

use crate::{Request, tool::text_result};

/// How the server treats one request.
///
/// A constructor picks the ending. Each `after…` method adds a step before it, and the steps run in the
/// order written. Only [`answer`](Self::answer) and [`after_commit`](Self::after_commit) run the tool.
///
/// ```
/// # use std::time::Duration;
/// # use surecall_testkit::Script;
/// # let minute = Duration::from_secs(60);
/// let busy = Script::http(503).header("retry-after", "1");
/// let reply_lost = Script::reset().after_commit();
/// let slow_to_answer = Script::answer().after_commit().after(minute);
/// let commits_late = Script::hang().after(minute).after_commit();
/// ```
#[derive(Clone)]
#[must_use = "hand it to MockServer::once, times or always"]
pub struct Script {
    pub(crate) steps: Vec<Step>,
    pub(crate) ending: Ending,
}

#[derive(Clone)]
pub(crate) enum Step {
    Commit,
    CommitLater(Duration),
    Sleep(Duration),
    Hold,
    Progress(u32),
    Notify(String, Object),
    Ask(String, Object),
    Raw(Bytes),
}

#[derive(Clone)]
pub(crate) enum Ending {
    Answer,
    Pretend,
    Canned(Answer),
    Http(HttpReply),
    Reset,
    Close,
    Hang,
    Decide(Arc<dyn Fn(&Request) -> Script + Send + Sync>),
}

/// An HTTP reply that stands in for the MCP one.
#[derive(Clone, Default)]
pub(crate) struct HttpReply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Script {
    pub(crate) fn ending(ending: Ending) -> Self {
        Self { steps: Vec::new(), ending }
    }

    /// Runs the tool, unless a step has, and answers truthfully.
    pub fn answer() -> Self {
        Self::ending(Ending::Answer)
    }

    /// Gives the tool's usual answer, and changes nothing.
    pub fn pretend() -> Self {
        Self::ending(Ending::Pretend)
    }

    /// Answers with this result, byte for byte. It must be an object.
    pub fn result(result: impl Into<Json>) -> Self {
        Self::ending(Ending::Canned(Ok(object(result))))
    }

    /// Answers with `isError` and this text.
    pub fn tool_error(text: &str) -> Self {
        Self::result(text_result(text).with("isError", json!(true)))
    }

    /// Answers with a JSON-RPC error.
    pub fn rpc_error(code: i64, message: &str) -> Self {
        Self::ending(Ending::Canned(Err(RpcError::new(code, message))))
    }

    /// Replies with this HTTP status. On stdio, or once a stream has begun, it is a [`reset`](Self::reset).
    pub fn http(status: u16) -> Self {
        let status = StatusCode::from_u16(status).expect("an HTTP status has three digits");
        Self::ending(Ending::Http(HttpReply { status, ..HttpReply::default() }))
    }

    /// Drops the connection. On stdio the child exits.
    pub fn reset() -> Self {
        Self::ending(Ending::Reset)
    }

    /// Ends the event stream in good order, with no answer of its own. On stdio it says nothing more.
    pub fn close() -> Self {
        Self::ending(Ending::Close)
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::ending(Ending::Hang)
    }

    /// Lets a closure pick the script when the request comes.
    pub fn with(decide: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self::ending(Ending::Decide(Arc::new(decide)))
    }

    /// Adds a header to an [`http`](Self::http) reply.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a valid header name");
        self.http_reply().headers.append(name, value.parse().expect("a valid header value"));
        self
    }

    /// Sets the body of an [`http`](Self::http) reply.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.http_reply().body = body.into();
        self
    }

    /// First runs the tool.
    pub fn after_commit(self) -> Self {
        self.step(Step::Commit)
    }

    /// Goes on at once, and runs the tool `delay` later, as a queue would.
    pub fn committing_in(self, delay: Duration) -> Self {
        self.step(Step::CommitLater(delay))
    }

    /// First waits.
    pub fn after(self, delay: Duration) -> Self {
        self.step(Step::Sleep(delay))
    }

    /// First waits for [`MockServer::release`](crate::MockServer::release), so that a test needs no timing.
    pub fn after_release(self) -> Self {
        self.step(Step::Hold)
    }

    /// First reports progress `times` times, waiting `pause` after each.
    pub fn after_progress(self, times: u32, pause: Duration) -> Self {
        (1..=times).fold(self, |script, done| script.step(Step::Progress(done)).after(pause))
    }

    /// First sends a notification.
    pub fn after_notifying(self, method: &str, params: impl Into<Json>) -> Self {
        self.step(Step::Notify(method.into(), object(params)))
    }

    /// First sends a request, and waits for the client's [answer](crate::MockServer::answers).
    pub fn after_asking(self, method: &str, params: impl Into<Json>) -> Self {
        self.step(Step::Ask(method.into(), object(params)))
    }

    /// First writes these bytes to the event stream or to stdout. `{id}` stands for the request's id.
    pub fn after_raw(self, part: impl Into<Bytes>) -> Self {
        self.step(Step::Raw(part.into()))
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn http_reply(&mut self) -> &mut HttpReply {
        let Ending::Http(reply) = &mut self.ending else {
            panic!("only Script::http has headers and a body")
        };
        reply
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("steps", &self.steps.len()).finish_non_exhaustive()
    }
}

pub(crate) fn object(json: impl Into<Json>) -> Object {
    json.into().as_object().expect("params and results are JSON objects")
}
