//! Holds a gated call until a person approves it.

mod examine;
mod hold;
mod user;

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{BoxFuture, Either};
use surecall_approvals::Policy;
use surecall_health_core::{Call, Json, Reply, Verdict};
use surecall_ledger::Ledger;
use tower::{Layer, Service};

pub use self::user::AskUser;
use crate::{
    Journaling,
    send::{Inner, take_ready},
};

/// What the gate must learn afresh for each gated call, and again just before a held one runs.
pub trait Lookout: Send + Sync + 'static {
    /// The rules and the definition of a tool as they stand now. The error is why it may not be called.
    fn tool<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Sighting, Box<Verdict>>>;

    /// Makes the read that gives a target's version.
    fn read(&self, call: Call) -> BoxFuture<'_, Reply>;

    /// Whether the settings have changed since the layer was made. A call that waits on a gateway is then
    /// judged again, even if no rule covered it.
    fn is_outdated(&self) -> bool {
        false
    }

    /// A request may have reviewers who are yet to be told of it.
    fn announce(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// A tool as it stands now.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// The rules that cover it.
    pub policy: Policy,
    /// Its whole definition.
    pub definition: Json,
}

/// How the gate treats the calls of a tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gating {
    /// Who asks, unless the call says.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// All that tells this server and account from any other, such as a URL and a key. A grant is bound to
    /// it, and only a keyed digest of it is kept.
    pub address: String,
    /// The rules that may cover the tool. A call that none of them matches passes with no further look.
    pub policy: Policy,
    /// How long a pending call is held, here or by a gateway, unless its rule says.
    pub wait: Option<Duration>,
    /// Asks the user, unless the call has its own [`AskUser`] as an extension.
    pub ask_user: Option<AskUser>,
}

impl Gating {
    /// The defaults, for `agent` on the server of this name.
    pub fn new(agent: impl Into<String>, server: impl Into<String>, policy: Policy) -> Self {
        Self {
            agent: agent.into(),
            server: server.into(),
            address: String::new(),
            policy,
            wait: None,
            ask_user: None,
        }
    }
}

/// Works out which grant a call needs, and does any waiting.
///
/// A grant is consumed in the transaction that records the write, so this layer fits only directly over
/// a [`JournalLayer`](crate::JournalLayer), which must be on the same ledger.
///
/// ```
/// # use futures_util::future::BoxFuture;
/// # use surecall_approvals::{Danger, Policy, Rule, Rules};
/// # use surecall_health_core::{Call, Code, Effect, Json, Reply, Verdict};
/// # use surecall_tower_layers::{ApproveLayer, Gating, Journal, Lookout, Sighting, Writes};
/// # use tower::{ServiceBuilder, ServiceExt};
/// struct Fixed(Policy);
///
/// impl Lookout for Fixed {
///     fn tool<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Sighting, Box<Verdict>>> {
///         Box::pin(async { Ok(Sighting { policy: self.0.clone(), definition: Json::EMPTY_OBJECT }) })
///     }
///     fn read(&self, _: Call) -> BoxFuture<'_, Reply> {
///         Box::pin(async { Reply::not_sent(Code::Unavailable, "no rule here reads a state") })
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let ledger = surecall_ledger::Ledger::memory();
/// let policy = Rules::new([Rule::all()], Default::default())?.for_tool("refund", Danger::Destructive);
/// let service = ServiceBuilder::new()
///     .layer(ApproveLayer::new(ledger.clone(), Gating::new("bot", "desk", policy.clone()), Fixed(policy)))
///     .layer(Journal::new(ledger).layer(Writes::new("bot", "desk")))
///     .service_fn(|_: Call| async { Ok::<Reply, tower::BoxError>(Verdict::reported(Effect::Applied).into()) });
/// let reply = service.oneshot(Call::tool("refund", Json::EMPTY_OBJECT)).await?;
/// assert_eq!(reply.verdict.code, Some(Code::ApprovalPending));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ApproveLayer(Arc<Gate>);

struct Gate {
    ledger: Ledger,
    gating: Gating,
    lookout: Box<dyn Lookout>,
}

impl ApproveLayer {
    /// A gate whose requests are in `ledger`.
    pub fn new(ledger: Ledger, gating: Gating, lookout: impl Lookout) -> Self {
        Self(Arc::new(Gate { ledger, gating, lookout: Box::new(lookout) }))
    }
}

impl fmt::Debug for ApproveLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApproveLayer").field("server", &self.0.gating.server).finish_non_exhaustive()
    }
}

/// Only over a journal, since over anything else a gated call would simply run.
impl<S> Layer<Journaling<S>> for ApproveLayer {
    type Service = Approve<Journaling<S>>;

    fn layer(&self, inner: Journaling<S>) -> Self::Service {
        Approve { inner, layer: self.clone() }
    }
}

/// The service of [`ApproveLayer`].
#[derive(Clone, Debug)]
pub struct Approve<S> {
    inner: S,
    layer: ApproveLayer,
}

impl<S: Inner> Service<Call> for Approve<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Reply, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let gate = &self.layer.0;
        if gate.gating.wait.is_none() && !gate.may_cover(&call) {
            return Either::Left(self.inner.call(call));
        }
        let (gate, inner) = (gate.clone(), take_ready(&mut self.inner));
        Either::Right(Box::pin(async move { Ok(hold::run(&gate, inner, call).await) }))
    }
}
