//! Finds the stack for a tool. Each is built once, from the settings and the server's definition.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use surecall_health_core::{Code, Delivery, EffectClass, Layer, Reply, Status, Verdict, text};
use tokio::{sync::Mutex, time::Instant};
use tower::Layer as _;

use crate::{
    Catalog,
    builder::Policy,
    error::suggest,
    gate::{self, BoundGate},
    session::Session,
    stack::{self, Route, Stack},
};

/// A server may change its tools and tell nobody, so no list is trusted for longer than this.
const SHELF_LIFE: Duration = Duration::from_secs(5 * 60);
/// The same, where the list says which tools need approval. A write then looks at a new list each time.
const GATING_SHELF_LIFE: Duration = Duration::from_secs(30);

/// One version of the settings, applied to one listing of the tools.
pub(crate) struct Routes {
    pub(crate) policy: Arc<Policy>,
    pub(crate) catalog: Arc<Catalog>,
    /// The error is why no call may be sent.
    pub(crate) gate: Result<BoundGate, Verdict>,
    /// The settings that these were made for. They are `policy`, unless there is a `misfit`.
    newest: Arc<Policy>,
    /// Why the rules in `newest` do not fit the tools, if the last good settings stand in for them.
    misfit: Option<Verdict>,
    stacks: HashMap<String, Stacks>,
    good_until: Instant,
    stale: AtomicBool,
}

#[derive(Default)]
struct Stacks {
    call: OnceLock<Route>,
    lookup: OnceLock<Stack>,
}

/// The current routes of a session, and the one listing that all its callers share.
#[derive(Default)]
pub(crate) struct Router {
    current: ArcSwapOption<Routes>,
    listing: Mutex<Option<Listed>>,
}

type Listing = Result<Arc<Routes>, Box<Reply>>;

struct Listed {
    began: Instant,
    ended: Instant,
    listing: Listing,
}

impl Router {
    /// The route of a listed tool, if it can be had without asking the server.
    pub(crate) fn known(&self, session: &Arc<Session>, tool: &str) -> Option<Route> {
        let current = self.current.load();
        let routes = current.as_ref().filter(|routes| routes.is_current(session))?;
        routes.stacks.contains_key(tool).then(|| routes.route(session, tool))
    }

    /// The route of any tool, after a new listing.
    pub(crate) async fn find(&self, session: &Arc<Session>, tool: &str) -> Route {
        let policy = session.server.policy.load_full();
        let routes = match self.list(session, None).await {
            Ok(routes) => routes,
            Err(failure) if stops_calls(&failure.verdict) => {
                return stack::unsent(session, &policy, tool, *failure);
            }
            Err(failure) if !policy.gate.is_empty() => {
                let why = failure.verdict.cause.as_deref().unwrap_or_default();
                let cause = format!("the approval rules need the server's list of tools, and {why}");
                return stack::unsent(session, &policy, tool, Reply::not_sent(Code::GateUnavailable, cause));
            }
            // A server that cannot list its tools may still run them. What is known of them stays in use.
            Err(failure) => {
                let routes = self.install(session, self.catalog().unwrap_or_default()).await;
                self.invalidate();
                // With no list, a verifier's lookup only seems to be missing.
                if routes.catalog.get(tool).is_none() && routes.refusal(tool).is_some() {
                    return stack::unsent(session, &policy, tool, *failure);
                }
                routes
            }
        };
        routes.route(session, tool)
    }

    /// Lists the tools. Callers that wait together share one listing, if it began after `not_before`.
    pub(crate) async fn list(&self, session: &Session, not_before: Option<Instant>) -> Listing {
        let asked = Instant::now();
        let mut last = self.listing.lock().await;
        let usable = |last: &&Listed| {
            last.ended > asked
                && Some(last.began) >= not_before
                && last.listing.as_ref().map_or(true, |routes| routes.is_current(session))
        };
        if let Some(last) = last.as_ref().filter(usable) {
            return last.listing.clone();
        }
        let began = Instant::now();
        let requests = stack::requests(session, &session.server.policy.load().defaults);
        let requests = Stack::new(session.server.watch.listing_breaker().layer(requests));
        let listing = match Catalog::fetch(&requests, session.server.max_message_size).await {
            Ok(catalog) => Ok(self.install(session, catalog.into()).await),
            Err(failure) => Err(failure),
        };
        *last = Some(Listed { began, ended: Instant::now(), listing: listing.clone() });
        listing
    }

    /// Takes a whole, new listing into use.
    pub(crate) async fn install(&self, session: &Session, catalog: Arc<Catalog>) -> Arc<Routes> {
        let routes = Arc::new(Routes::new(session, catalog).await);
        let before = self.current.swap(Some(routes.clone()));
        if let Some(misfit) = &routes.misfit
            && before.as_ref().is_none_or(|before| before.misfit != routes.misfit)
        {
            let cause = misfit.cause.as_deref().unwrap_or_default();
            tracing::error!("the last good config stays in use: {cause}");
        }
        if before.is_none() {
            for name in routes.policy.tools.keys().filter(|name| routes.catalog.get(name).is_none()) {
                let nearest = suggest(name, routes.catalog.names());
                tracing::warn!("there are settings for `{name}`, which the server does not list{nearest}");
            }
        }
        routes
    }

    /// The routes as they were last made, however long ago.
    pub(crate) fn last(&self) -> Option<Arc<Routes>> {
        self.current.load_full()
    }

    /// The tools as they were last listed.
    pub(crate) fn catalog(&self) -> Option<Arc<Catalog>> {
        Some(self.current.load().as_ref()?.catalog.clone())
    }

    /// Makes the next call list the tools again.
    pub(crate) fn invalidate(&self) {
        if let Some(routes) = &*self.current.load() {
            routes.stale.store(true, Relaxed);
        }
    }
}

/// Whether a call would meet the same fault as the listing did, and so is not worth sending blind.
fn stops_calls(listing: &Verdict) -> bool {
    listing.status == Status::Waiting
        || (listing.delivery == Delivery::NotSent && listing.code != Some(Code::TooLarge))
        || (listing.layer == Some(Layer::Transport) && listing.delivery == Delivery::Refused)
        || matches!(listing.code, Some(Code::Timeout | Code::InvalidToken | Code::RefreshUnavailable))
}

impl Routes {
    async fn new(session: &Session, catalog: Arc<Catalog>) -> Self {
        let server = &session.server;
        let newest = server.policy.load_full();
        let (mut policy, mut misfit) = (newest.clone(), None);
        let mut gate = BoundGate::new(server, &newest, &catalog).await;
        if gate.is_ok() {
            server.last_good.store(Some(newest.clone()));
        } else if gate.as_ref().is_err_and(|shut| shut.code == Some(Code::InvalidConfig))
            && let Some(good) = server.last_good.load_full()
            && let Ok(good_gate) = BoundGate::new(server, &good, &catalog).await
        {
            // Each listing tries the newest again, so a rule that came before its tool holds from the start.
            (policy, misfit) = (good, std::mem::replace(&mut gate, Ok(good_gate)).err());
        }
        let stacks = catalog.names().map(|name| (name.to_owned(), Stacks::default())).collect();
        let life =
            if gate.as_ref().is_ok_and(BoundGate::heeds_hints) { GATING_SHELF_LIFE } else { SHELF_LIFE };
        // A gate that is shut may be mended at any moment.
        let stale = gate.is_err().into();
        Self { policy, catalog, gate, newest, misfit, stacks, good_until: Instant::now() + life, stale }
    }

    fn is_current(&self, session: &Session) -> bool {
        !self.stale.load(Relaxed)
            && Arc::ptr_eq(&self.newest, &session.server.policy.load())
            && Instant::now() < self.good_until
    }

    fn route(&self, session: &Arc<Session>, tool: &str) -> Route {
        let build = || stack::tool(session, self, tool);
        self.stacks.get(tool).map_or_else(build, |stacks| stacks.call.get_or_init(build).clone())
    }

    /// The stack that sends `tool` as a lookup.
    pub(crate) fn lookup(&self, session: &Session, tool: &str) -> Stack {
        let build = || stack::lookup(session, self, tool);
        self.stacks.get(tool).map_or_else(build, |stacks| stacks.lookup.get_or_init(build).clone())
    }

    /// The first thing that is wrong with the newest settings.
    pub(crate) fn first_problem(&self) -> Option<Verdict> {
        let of_rules = self.gate.as_ref().err().or(self.misfit.as_ref()).cloned();
        of_rules.or_else(|| self.catalog.names().find_map(|tool| self.refusal(tool)))
    }

    /// The gate, or why `tool` may not come to it.
    pub(crate) fn gate_for(&self, tool: &str) -> Result<&BoundGate, &Verdict> {
        let gate = self.gate.as_ref()?;
        // The last good settings must not let through what the newest were written to stop.
        let is_newly_stopped = || {
            self.newest.tool(tool).disabled
                || gate::is_newly_ruled(&self.newest, &self.policy, tool, self.catalog.get(tool))
        };
        self.misfit.as_ref().filter(|_| is_newly_stopped()).map_or(Ok(gate), Err)
    }

    /// Why `tool` may not be called under these settings, if there is a reason.
    pub(crate) fn refusal(&self, tool: &str) -> Option<Verdict> {
        if let Err(shut) = self.gate_for(tool) {
            return Some(shut.clone());
        }
        let verifier = self.policy.tools.get(tool)?.verifier.as_ref()?;
        let problem = verifier.tools().into_iter().find_map(|lookup| self.unfit_for_lookup(lookup))?;
        Some(Verdict::not_sent(
            Code::InvalidConfig,
            format!("the verifier of `{tool}` cannot work: {problem}"),
        ))
    }

    /// Lookups are neither journaled nor gated, so only an ungated read may serve as one.
    pub(crate) fn unfit_for_lookup(&self, tool: &str) -> Option<String> {
        let (definition, name) = (self.catalog.get(tool), text::one_line(tool));
        if self.policy.class(tool, definition) != EffectClass::Read {
            Some(match definition {
                Some(_) => {
                    format!("`{name}` is not known to be a read; if it is one, set its `effect` to \"read\"")
                }
                None => format!("the server does not list `{name}`{}", suggest(tool, self.catalog.names())),
            })
        } else if self.gate_for(tool).map_or(true, |gate| gate.covers(tool)) {
            Some(format!("`{name}` needs approval itself; look up with a tool that no rule covers"))
        } else if self.policy.tools.get(tool).is_some_and(|tool| tool.disabled) {
            Some(format!("`{name}` is not enabled"))
        } else {
            None
        }
    }
}
