//! Human approvals.

use std::sync::Arc;

use surecall_health_core::Verdict;
use tower::layer::util::Identity;

use crate::{
    Catalog, Error,
    builder::Policy,
    client::{Server, Session},
};

/// The builder's rules.
#[derive(Default)]
pub(crate) struct Gate {}

/// The rules, applied to one listing of the tools.
pub(crate) struct BoundGate {}

impl Gate {
    pub(crate) fn is_empty(&self) -> bool {
        true
    }

    /// Finds what is wrong without asking the server.
    pub(crate) fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl BoundGate {
    /// The error shuts the gate: every call gets it.
    pub(crate) async fn new(_server: &Server, _policy: &Policy, _catalog: &Catalog) -> Result<Self, Verdict> {
        Ok(Self {})
    }

    pub(crate) fn covers(&self, _tool: &str) -> bool {
        false
    }

    /// The session owns the stacks, so the layer may hold it only weakly.
    pub(crate) fn layer(&self, _session: &Arc<Session>, _tool: &str) -> Option<Identity> {
        None
    }
}
