//! MCP over Streamable HTTP.

mod events;
mod expiry;
mod link;
mod reply;

use std::{fmt, sync::Arc};

use surecall_health_core::Fault;

use self::link::HttpLink;
use crate::{
    SetupError, always_ready,
    mcp::{Client, Connect, Scope},
    web::Origin,
    wire::Mirror,
};

/// An MCP server at a URL, of any revision from 2024-11-05 to 2026-07-28.
///
/// The first call makes the handshake. Clones share the session.
///
/// ```
/// # use surecall_transports::Http;
/// let desk = Http::new("https://desk.example/mcp")?.header("X-Team", "support")?.max_message_size(1 << 20);
/// assert_eq!(format!("{desk:?}"), r#"Http("desk.example")"#);
/// # Ok::<(), surecall_transports::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Http(Arc<Client<Endpoint>>);

#[derive(Clone)]
struct Endpoint {
    origin: Origin,
    mirror: Arc<Mirror>,
}

impl Http {
    /// The server at `url`. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        Ok(Self(Client::new(Endpoint { origin: Origin::new(url)?, mirror: Arc::default() })))
    }

    /// Sends this header with every request. It is taken for a secret, so the URL must be HTTPS or loopback.
    pub fn header(self, name: &str, value: &str) -> Result<Self, SetupError> {
        let mut endpoint = self.0.connector().clone();
        endpoint.origin.add_header(name, value)?;
        Ok(Self(Client::new(endpoint)))
    }

    /// Refuses a message from the server of more than `bytes`. The default is 64 MiB.
    #[must_use]
    pub fn max_message_size(self, bytes: usize) -> Self {
        let mut endpoint = self.0.connector().clone();
        endpoint.origin.max_message_size = bytes;
        Self(Client::new(endpoint))
    }

    /// The same server with a session of its own. The connection pool is shared.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self(Client::new(self.0.connector().clone()))
    }
}

always_ready!(Http, |this, call| this.0.call(call));

impl Connect for Endpoint {
    type Link = HttpLink;

    async fn connect(&self, scope: &Arc<Scope>) -> Result<HttpLink, Fault> {
        Ok(HttpLink::new(self.clone(), Arc::clone(scope)))
    }
}

/// Leaves out the path and query, which may hold a key.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.0.connector().origin.authority()).finish()
    }
}
