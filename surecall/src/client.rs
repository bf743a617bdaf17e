//! The handle that calls go through.

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde::Serialize;
use surecall_health_core::{Call, Code, EffectClass, Json, JsonError, Kind, Layer, Reply};
use surecall_ledger::Ledger;
use surecall_tower_layers::Arrived;
use tokio::time::Instant;
use tower::{Service, ServiceExt};

use crate::{
    Builder, Catalog, Error, Outcome,
    screen::{identify, is_harmless, tool_of},
    session::{Server, Session},
    stack,
};

/// One server behind the whole stack. It is `Clone + Send + Sync`, and clones share everything.
///
/// Make one with [`Surecall::http`] or [`Surecall::stdio`]. It is also a [`Service`] of [`Call`]s.
///
/// ```
/// use surecall::{Ledger, Surecall};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let url = surecall_testkit::MockServer::help_desk().listen().await;
///
/// let desk = Surecall::http(url, Ledger::memory()).connect().await?;
/// let done = desk.call("create_ticket", serde_json::json!({"title": "Printer jams"})).await.into_result()?;
/// assert_eq!(done.text(), r#"{"id":1}"#);
/// desk.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Surecall {
    pub(crate) session: Arc<Session>,
}

impl Surecall {
    pub(crate) fn on(server: Arc<Server>) -> Self {
        Self { session: Arc::new(Session::new(server)) }
    }

    /// Calls a tool. `arguments` is anything that serializes to a JSON object.
    pub async fn call(&self, tool: &str, arguments: impl Serialize) -> Outcome {
        let arguments = serde_json::to_vec(&arguments).map(Json::parse);
        let (code, problem) = match arguments {
            Ok(Ok(arguments)) => return self.run(Call::tool(tool, arguments)).await,
            Ok(Err(error @ JsonError::TooDeep)) => (Code::TooLarge, error.to_string()),
            _ => (Code::InvalidRequest, "they cannot be written as JSON".to_owned()),
        };
        let refused = Reply::not_sent(code, format!("the arguments were refused: {problem}"));
        Outcome::new(Call::tool(tool, Json::EMPTY_OBJECT), refused)
    }

    /// Makes a call that was put together by hand, as one with a name, a user or a progress peer.
    ///
    /// ```
    /// # use surecall::{Call, Ledger, Surecall};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = surecall_testkit::MockServer::help_desk();
    /// # let desk = Surecall::service(server.clone(), Ledger::memory()).build()?;
    /// for _ in 0..2 {
    ///     let refund = Call::tool("refund", serde_json::json!({"order": 7})).named("refund-7");
    ///     desk.run(refund).await.into_result()?;
    /// }
    /// assert_eq!(server.effects("refund"), 1);
    /// # Ok(()) }
    /// ```
    pub async fn run(&self, call: Call) -> Outcome {
        let mut reply = self.complete(call.clone()).await;
        if let Some(receipt) = reply.receipt.take() {
            receipt.heard();
        }
        Outcome::new(call, reply)
    }

    /// Like [`send`](Self::send), but if the server starts a task, this waits for its end.
    pub async fn complete(&self, call: Call) -> Reply {
        let mut reply = self.send(call).await;
        match reply.late.take_if(|_| reply.verdict.code == Some(Code::TaskRunning)) {
            Some(task) => task.await,
            None => reply,
        }
    }

    /// Sends anything. A `tools/call` goes through the whole stack; all else shares its token and session.
    pub async fn send(&self, call: Call) -> Reply {
        if call.params().size() > self.session.server.max_message_size {
            let limit = self.session.server.max_message_size;
            return Reply::not_sent(
                Code::TooLarge,
                format!("the request is over the limit of {limit} bytes"),
            );
        }
        if !call.is_tool_call() {
            return Box::pin(self.pass(call)).await;
        }
        let Session { router, .. } = &*self.session;
        let (route, arrived) = match tool_of(&call) {
            Err(problem) => return Reply::not_sent(Code::InvalidRequest, problem),
            Ok(tool) => match router.known(&self.session, &tool) {
                Some(route) => (route, None),
                None => {
                    let arrived = Arrived(Instant::now());
                    (Box::pin(router.find(&self.session, &tool)).await, Some(arrived))
                }
            },
        };
        let call = arrived.into_iter().fold(call, Call::with_extension);
        let Ok(reply) = route.stack.oneshot(identify(call).with_class(route.class)).await;
        if reply.verdict.layer == Some(Layer::Protocol) || reply.verdict.code == Some(Code::InvalidOutput) {
            router.invalidate();
        }
        reply
    }

    /// Ends a `tools/call` with `refusal` and sends nothing, for a caller that has access rules of its own.
    /// It is recorded like any other call.
    pub async fn refuse(&self, call: Call, refusal: Reply) -> Reply {
        let stack = stack::refused(&self.session, &call.tool_name().unwrap_or_default(), refusal);
        let Ok(reply) = stack.oneshot(identify(call)).await;
        reply
    }

    async fn pass(&self, call: Call) -> Reply {
        let mut settings = self.session.server.policy.load().defaults.clone();
        if matches!(call.kind(), Kind::Listen)
            || matches!(call.method(), Some("subscriptions/listen" | "tasks/result"))
        {
            settings = settings.timeout(Duration::MAX).max_time(Duration::MAX);
        }
        let class = if call.method().is_some_and(is_harmless) { EffectClass::Read } else { call.class() };
        let lists_tools =
            call.method() == Some("tools/list") && call.params().get("cursor").is_none_or(Json::is_null);
        let Ok(reply) = stack::requests(&self.session, &settings).oneshot(call.with_class(class)).await;

        // What a client has just been shown is what its calls are judged by.
        if let Some(page) = reply.result().filter(|_| lists_tools && reply.verdict.is_success()) {
            let mut catalog = Catalog::default();
            match catalog.add_page(page) {
                None => drop(self.session.router.install(&self.session, catalog.into()).await),
                Some(_) => self.tools_changed(),
            }
        }
        reply
    }

    /// Lists the server's tools.
    pub async fn tools(&self) -> Result<Arc<Catalog>, Error> {
        let routes = self.session.router.list(&self.session, None).await;
        routes.map(|routes| routes.catalog.clone()).map_err(|failure| Error::Connect(failure.verdict.into()))
    }

    /// Lists the server's tools, and checks the verifiers and approval rules against them.
    pub async fn check(&self) -> Result<Arc<Catalog>, Error> {
        let catalog = self.tools().await?;
        let refusal = self.session.router.last().and_then(|routes| routes.first_problem());
        refusal.map_or(Ok(catalog), |refusal| Err(Error::Config(refusal.cause.unwrap_or_default())))
    }

    /// Says that the server's tools have changed, so that the next call lists them again.
    pub fn tools_changed(&self) {
        self.session.router.invalidate();
    }

    /// Another session with the same server, or another child. Credentials, journal and limits are shared.
    #[must_use]
    pub fn new_session(&self) -> Self {
        Self::on(self.session.server.clone())
    }

    /// Takes the tool settings and approval rules of `builder` into use, in every session. The address,
    /// credentials and ledger stay as they are.
    ///
    /// While the new rules do not fit the server's tools, the last good settings stay in use, and
    /// [`check`](Self::check) says why. A tool that the new ones disable, or put under a new or changed
    /// rule, is refused meanwhile.
    pub fn reconfigure(&self, builder: Builder) -> Result<(), Error> {
        builder.policy.check()?;
        self.session.server.policy.store(builder.policy.into());
        Ok(())
    }

    /// Ends this session, or its child process.
    pub async fn close_session(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        drop(tokio::time::timeout(PATIENCE, self.send(Call::close())).await);
    }

    /// Waits for the writes in flight, in every session, with or without their callers.
    pub async fn drain(&self) {
        self.session.server.journal.drain().await;
    }

    /// Ends this session, and saves what is not saved yet. Call it before the process exits.
    pub async fn close(&self) {
        self.close_session().await;
        let Server { auth, watch, ledger, .. } = &*self.session.server;
        auth.finish().await;
        watch.finish().await;
        ledger.flush().await;
    }

    /// The server's name.
    pub fn name(&self) -> &str {
        &self.session.server.name
    }

    /// The largest message that is taken, in bytes.
    pub fn max_message_size(&self) -> usize {
        self.session.server.max_message_size
    }

    /// Where operations, incidents and approvals are kept, and can be asked for.
    pub fn ledger(&self) -> &Ledger {
        &self.session.server.ledger
    }
}

impl Service<Call> for Surecall {
    type Response = Reply;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Reply, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let this = self.clone();
        async move { Ok(this.send(call).await) }.boxed()
    }
}

impl fmt::Debug for Surecall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Surecall").field("name", &self.name()).finish_non_exhaustive()
    }
}
