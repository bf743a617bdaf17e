//! What the stacks of one server, and of one session with it, are built from.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use surecall_ledger::Ledger;
use surecall_tower_layers::{Budget, Journal};

use crate::{
    Builder, Error,
    auth::Authorizer,
    builder::Policy,
    endpoint::{Connector, Transport},
    gate,
    routes::Router,
    watch::Watcher,
};

/// What every session with a server shares.
pub(crate) struct Server {
    pub(crate) name: Arc<str>,
    /// The URL or command, which repeats are held by. It may hold a secret, so only a digest is stored.
    pub(crate) address: String,
    /// What grants are bound to: see [`gate::destination`]. It is as secret.
    pub(crate) destination: String,
    pub(crate) agent: Arc<str>,
    pub(crate) max_message_size: usize,
    pub(crate) ledger: Ledger,
    pub(crate) journal: Journal,
    pub(crate) budget: Budget,
    pub(crate) auth: Authorizer,
    pub(crate) watch: Watcher,
    /// The newest settings.
    pub(crate) policy: ArcSwap<Policy>,
    /// The newest settings whose rules have fitted the server's tools.
    pub(crate) last_good: ArcSwapOption<Policy>,
    connector: Connector,
}

/// One MCP session, or one child process.
pub(crate) struct Session {
    pub(crate) server: Arc<Server>,
    pub(crate) transport: Transport,
    pub(crate) router: Router,
}

impl Server {
    pub(crate) fn new(builder: Builder) -> Result<Self, Error> {
        let Builder { endpoint, ledger, name, agent, max_message_size, auth, watch, policy } = builder;
        let name = name.unwrap_or_else(|| endpoint.default_name());
        Ok(Self {
            address: endpoint.address(),
            destination: gate::destination(&endpoint, &auth),
            agent: agent.or_else(|| whoami::username().ok()).unwrap_or_else(|| "agent".into()).into(),
            max_message_size,
            journal: Journal::new(ledger.clone()),
            budget: Budget::default(),
            auth: auth.build(&name, &endpoint, &ledger)?,
            watch: watch.build(&ledger)?,
            policy: ArcSwap::from_pointee(policy),
            last_good: ArcSwapOption::empty(),
            connector: endpoint.build(max_message_size)?,
            name: name.into(),
            ledger,
        })
    }
}

impl Session {
    pub(crate) fn new(server: Arc<Server>) -> Self {
        Self { transport: server.connector.connect(), server, router: Router::default() }
    }
}
