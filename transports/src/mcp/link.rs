//! What the client needs from a way of reaching a server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use http::HeaderValue;
use surecall_health_core::{Attempt, Fault, Json, Message, Object, Token};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Ear, Era, inbox::Inbox};

/// Makes a [`Link`] for each session.
pub(crate) trait Connect: Send + Sync + 'static {
    type Link: Link;

    /// How long a handshake may take. Calls that overlap would otherwise keep a hung one alive for ever.
    const HANDSHAKE_LIMIT: Duration = Duration::from_secs(60);

    fn connect(&self, scope: &Arc<Scope>) -> impl Future<Output = Result<Self::Link, Fault>> + Send;
}

/// Carries the messages of one session.
pub(crate) trait Link: Send + Sync + 'static {
    /// Whether each request has a stream of its own, which the modern era closes to cancel it.
    const STREAM_PER_REQUEST: bool;

    /// Sends a request and waits for its answer. The link keeps the caller's `unsent` signal true.
    fn request(&self, request: Request<'_>) -> impl Future<Output = Attempt> + Send;

    /// Sends a notification or a response.
    fn send(&self, message: &Message, head: &Head) -> impl Future<Output = Attempt> + Send;

    /// Sends a notification or a response in the background, whatever comes of it.
    fn send_detached(&self, message: &Message, head: &Head);

    /// Feeds the inbox with the messages that belong to no request, until their stream ends.
    fn listen(&self, head: &Head) -> impl Future<Output = Attempt> + Send;

    /// Starts to end the session. [`Scope::close`] waits for that.
    fn hang_up(&self, head: &Head);

    /// Fires once the link takes no more requests.
    fn ended(&self) -> &CancellationToken;
}

/// What goes with a message, outside its body.
#[derive(Clone)]
pub(crate) struct Head {
    pub(crate) era: Era,
    /// There is none until `initialize` has been answered.
    pub(crate) version: Option<HeaderValue>,
    pub(crate) token: Option<Token>,
}

pub(crate) struct Request<'a> {
    pub(crate) id: i64,
    pub(crate) method: &'a str,
    pub(crate) params: &'a Object,
    pub(crate) head: &'a Head,
    pub(crate) ear: &'a Ear,
}

impl Request<'_> {
    pub(crate) fn line(&self) -> String {
        Message::request_line(Some(&self.id.into()), self.method, self.params)
    }
}

/// An id of ours, also when the server echoes it as a string.
pub(crate) fn own_id(echo: &Json) -> Option<i64> {
    // A server that reads every number as a float writes 2 as 2.0.
    let from_float = || echo.raw().strip_suffix(".0")?.parse().ok();
    echo.as_i64().or_else(|| echo.as_text()?.parse().ok()).or_else(from_float)
}

/// What all the sessions of one client share.
#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) inbox: Inbox,
    pub(crate) closed: CancellationToken,
    tasks: TaskTracker,
    last_id: AtomicI64,
}

impl Scope {
    /// Starts at 1, because some servers take 0 for no id.
    pub(crate) fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// Runs `task` in the background. Destructors call this, so the runtime may be gone.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            self.tasks.spawn_on(task, &runtime);
        }
    }

    /// Makes [`close`](Self::close) wait for `work` too.
    pub(crate) async fn track<T>(&self, work: impl Future<Output = T>) -> T {
        self.tasks.track_future(work).await
    }

    /// Ends every link, and gives what runs in the background a moment to finish.
    pub(crate) async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        _ = tokio::time::timeout(Duration::from_secs(3), self.tasks.wait()).await;
    }
}
