//! The rules, applied to one listing of the tools.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::BoxFuture;
use surecall_approvals::{Danger, RuleError, Rules};
use surecall_health_core::{Call, Code, Delivery, EffectClass, Layer, Reply, Verdict, text::one_line};
use surecall_tower_layers::{ApproveLayer, AskUser, Gating, Lookout, Sighting};
use tokio::time::Instant;
use tower::ServiceExt;

use super::announce::Announcer;
use crate::{
    Catalog, Definition,
    builder::Policy,
    client::{Server, Session},
    error::suggest,
    stack::{self, Stack},
};

pub(crate) struct BoundGate {
    rules: Arc<Rules>,
    /// The listed tools that are not destructive. Any other is.
    harmless: HashSet<String>,
    wait: Option<Duration>,
    ask_user: Option<AskUser>,
}

impl BoundGate {
    /// The error shuts the gate: every call gets it.
    pub(crate) async fn new(server: &Server, policy: &Policy, catalog: &Catalog) -> Result<Self, Verdict> {
        let gate = &policy.gate;
        let invalid = |error: RuleError| Verdict::not_sent(Code::InvalidConfig, error.to_string());
        let rules = gate.rules().map_err(invalid)?;
        let mut bound =
            Self { rules, harmless: HashSet::new(), wait: gate.wait, ask_user: gate.ask_user.clone() };
        if gate.is_empty() {
            return Ok(bound);
        }
        let listed = catalog.iter().map(|tool| (tool.name().to_owned(), tool.json().clone())).collect();
        bound.rules.check(&listed).map_err(invalid)?;
        bound.harmless = harmless(server, policy, catalog).await.map_err(|error| {
            Verdict::not_sent(
                Code::GateUnavailable,
                format!("the approval rules need the state, and {error}"),
            )
        })?;
        bound.check_state_reads(policy, catalog).map_err(invalid)?;
        gate.announcer.get_or_init(|| Announcer::start(server, gate.console.clone()));
        Ok(bound)
    }

    pub(crate) fn covers(&self, tool: &str) -> bool {
        self.policy(tool).is_gated()
    }

    /// The session owns the stacks, so the layer may hold it only weakly.
    pub(crate) fn layer(&self, session: &Arc<Session>, tool: &str) -> Option<ApproveLayer> {
        let (server, policy) = (&session.server, self.policy(tool));
        (policy.is_gated() || self.wait.is_some()).then(|| {
            let mut gating = Gating::new(&*server.agent, &*server.name, policy);
            gating.address.clone_from(&server.address);
            gating.wait = self.wait;
            gating.ask_user.clone_from(&self.ask_user);
            let lookout = SessionLookout {
                session: Arc::downgrade(session),
                policy: Arc::downgrade(&server.policy.load()),
                lookups: stack::lookups(session),
            };
            ApproveLayer::new(server.ledger.clone(), gating, lookout)
        })
    }

    fn policy(&self, tool: &str) -> surecall_approvals::Policy {
        self.rules
            .for_tool(tool, if self.harmless.contains(tool) { Danger::Harmless } else { Danger::Destructive })
    }

    /// A state read is sent with no approval, so it must need none.
    fn check_state_reads(&self, policy: &Policy, catalog: &Catalog) -> Result<(), RuleError> {
        for (rule, read) in self.rules.iter().filter_map(|rule| Some((rule, rule.state_read()?.tool()))) {
            if policy.class(read, catalog.get(read)) != EffectClass::Read || self.covers(read) {
                let problem =
                    format!("reads its state with `{read}`, which must be a read that no rule covers");
                return Err(RuleError::new(rule, problem));
            }
        }
        Ok(())
    }
}

/// The tools that are not destructive now, and have not been since a person last accepted them.
async fn harmless(
    server: &Server,
    policy: &Policy,
    catalog: &Catalog,
) -> Result<HashSet<String>, surecall_ledger::LedgerError> {
    let tools: Vec<_> = catalog
        .iter()
        .map(|tool| (tool.name().to_owned(), tool.json().clone(), danger(policy, tool)))
        .collect();
    let stored = server.ledger.approvals().destructive_tools(&server.name, tools.clone()).await;
    let mut known = policy.gate.destructive.lock();
    // An outage stops gated calls in the journal. It need not stop the others.
    let mut destructive = stored.or_else(|error| known.take().ok_or(error))?;
    destructive.extend(tools.iter().filter(|tool| tool.2 == Danger::Destructive).map(|tool| tool.0.clone()));
    let destructive = known.insert(destructive);
    let harmless = tools
        .into_iter()
        .filter(|(name, _, danger)| *danger == Danger::Harmless && !destructive.contains(name));
    Ok(harmless.map(|(name, ..)| name).collect())
}

/// The config decides; else the annotations, if they are trusted.
fn danger(policy: &Policy, tool: &Definition) -> Danger {
    let class = policy.class(tool.name(), Some(tool));
    if policy.tools.get(tool.name()).is_some_and(|set| set.class == Some(EffectClass::Read)) {
        Danger::Harmless
    } else if policy.ignore_annotations
        || (class != EffectClass::Read && tool.hint("destructiveHint") != Some(false))
    {
        Danger::Destructive
    } else {
        Danger::hinted_by(tool.json())
    }
}

struct SessionLookout {
    session: Weak<Session>,
    policy: Weak<Policy>,
    lookups: Stack,
}

impl SessionLookout {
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
        let gate = routes.gate.as_ref().map_err(|shut| Box::new(shut.clone()))?;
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
        let policy = self.session.upgrade().map(|session| session.server.policy.load_full());
        Box::pin(async move {
            if let Some(announcer) = policy.as_ref().and_then(|policy| policy.gate.announcer.get()) {
                announcer.announce().await;
            }
        })
    }
}
