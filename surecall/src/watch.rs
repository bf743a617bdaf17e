//! Events, incidents and who is told of them.

use surecall_health_core::EffectClass;
use surecall_ledger::Ledger;
use tower::layer::util::Identity;

use crate::{Error, client::Server};

/// The builder's settings.
#[derive(Default)]
pub(crate) struct Watch {}

/// What watches one server.
pub(crate) struct Watcher {}

impl Watch {
    pub(crate) fn build(self, _ledger: &Ledger) -> Result<Watcher, Error> {
        Ok(Watcher {})
    }
}

impl Watcher {
    pub(crate) fn record(&self, _server: &Server, _tool: &str, _class: EffectClass) -> Identity {
        Identity::new()
    }

    pub(crate) fn breaker(&self, _tool: &str) -> Identity {
        Identity::new()
    }

    /// Hands on what is still buffered.
    pub(crate) async fn finish(&self) {}
}
