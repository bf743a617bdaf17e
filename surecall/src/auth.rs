//! Credentials and sign-in.

use surecall_ledger::Ledger;
use tower::layer::util::Identity;

use crate::{Error, endpoint::Endpoint};

/// The builder's settings.
#[derive(Default)]
pub(crate) struct Auth {}

/// The credentials of one server.
pub(crate) struct Authorizer {}

impl Auth {
    pub(crate) fn build(
        self,
        _name: &str,
        _endpoint: &Endpoint,
        _ledger: &Ledger,
    ) -> Result<Authorizer, Error> {
        Ok(Authorizer {})
    }
}

impl Authorizer {
    pub(crate) fn layer(&self) -> Identity {
        Identity::new()
    }

    /// Waits until a rotated token is saved.
    pub(crate) async fn finish(&self) {}
}
