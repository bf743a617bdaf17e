//! What the gate learns afresh for each call that may need approval.

use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use surecall_health_core::{Call, Code, Delivery, Layer, Reply, Verdict, text::one_line};
use surecall_tower_layers::{Lookout, Sighting};
use tokio::time::Instant;
use tower::ServiceExt;

use crate::{
    builder::Policy,
    error::suggest,
    session::Session,
    stack::{self, Stack},
};

pub(super) struct SessionLookout {
    /// Weak, because the session owns the stacks that hold this.
    session: Weak<Session>,
    policy: Weak<Policy>,
    lookups: Stack,
}

impl SessionLookout {
    pub(super) fn new(session: &Arc<Session>) -> Self {
        Self {
            session: Arc::downgrade(session),
            policy: Arc::downgrade(&session.server.policy.load()),
            lookups: stack::lookups(session),
        }
    }

    /// Lists the tools again, because a server may change one and tell nobody. The listing is bound to the
    /// newest settings, so a reload counts for a call that was held across it.
    async fn sight(&self, name: &str) -> Result<Sighting, Box<Verdict>> {
        let stop = |code, cause: String| Box::new(Verdict::not_sent(code, cause));
        let session =
            self.session.upgrade().ok_or_else(|| stop(Code::Unavailable, "the session is closed".into()))?;
        let routes =
            session.router.list(&session, Some(Instant::now())).await.map_err(|it| unlisted(it.verdict))?;
        if routes.policy.tool(name).disabled {
            return Err(stop(Code::ToolDisabled, "this tool is disabled for this agent".into()));
        }
        let gate = routes.gate_for(name).map_err(|shut| Box::new(shut.clone()))?;
        let definition = routes.catalog.get(name).ok_or_else(|| {
            let hint = suggest(name, routes.catalog.names());
            stop(
                Code::InvalidParams,
                format!("the server lists no tool `{}` to approve{hint}", one_line(name)),
            )
        })?;
        Ok(Sighting { policy: gate.policy(name), definition: definition.json().clone() })
    }
}

/// A fault of the network or the token is told as that. The call itself has not left in any case.
fn unlisted(mut listing: Verdict) -> Verdict {
    if listing.code == Some(Code::SignInPending)
        || matches!(listing.layer, Some(Layer::Transport | Layer::Authorization))
    {
        (listing.delivery, listing.attempts) = (Delivery::NotSent, 0);
        return listing;
    }
    let why = listing.cause.unwrap_or_default();
    Verdict::not_sent(
        Code::GateUnavailable,
        format!("the approval rules need the server's list of tools, and {why}"),
    )
}

impl Lookout for SessionLookout {
    fn tool<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Sighting, Box<Verdict>>> {
        Box::pin(self.sight(name))
    }

    fn read(&self, call: Call) -> BoxFuture<'_, Reply> {
        let sent = self.lookups.clone().oneshot(call);
        Box::pin(async move {
            let Ok(reply) = sent.await;
            reply
        })
    }

    fn is_outdated(&self) -> bool {
        self.session
            .upgrade()
            .is_none_or(|session| !self.policy.ptr_eq(&Arc::downgrade(&session.server.policy.load())))
    }

    fn announce(&self) -> BoxFuture<'_, ()> {
        let policy = self.session.upgrade().and_then(|session| Some(session.router.last()?.policy.clone()));
        Box::pin(async move {
            if let Some(announcer) = policy.as_ref().and_then(|policy| policy.gate.announcer.get()) {
                announcer.announce().await;
            }
        })
    }
}
