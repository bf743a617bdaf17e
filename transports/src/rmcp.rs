//! A client of the `rmcp` crate as a transport.

mod link;

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::{
    Peer, RoleClient, service::RunningService,
    transport::streamable_http_client::StreamableHttpClientTransportConfig as HttpConfig,
};
use surecall_health_core::{Code, Fault};
use tower::BoxError;

use self::link::{Connected, RmcpLink};
use crate::{
    always_ready,
    mcp::{Client, Connect, Scope},
};

/// A client of the `rmcp` crate, with its own handler, transport and credentials.
///
/// Each attempt is one request to the client's peer, past the rounds of `call_tool` and the response cache.
/// rmcp does not say how far a failed request got, so most failures have an unknown delivery. Progress and
/// the server's requests go to the client's own handler.
///
/// ```no_run
/// use rmcp::{ServiceExt, transport::{StreamableHttpClientTransport as Transport, streamable_http_client::*}};
/// use surecall_transports::Rmcp;
///
/// let config = StreamableHttpClientTransportConfig::with_uri("https://desk.example/mcp");
/// let desk = Rmcp::over_http(config, |config| ().serve(Transport::from_config(config)));
/// ```
#[derive(Clone)]
pub struct Rmcp(Arc<Client<Source>>);

#[derive(Clone)]
struct Source(Arc<dyn Fn() -> BoxFuture<'static, Result<Connected, BoxError>> + Send + Sync>);

impl Rmcp {
    /// Wraps a client that is running, and leaves its life to its owner.
    ///
    /// When a server refuses a call for an expired session, the one resend is then the client's own, and
    /// the layers above neither see it nor add another.
    pub fn new(peer: Peer<RoleClient>) -> Self {
        Self(Client::new(Source(Arc::new(move || {
            std::future::ready(Ok(Connected { peer: peer.clone(), owner: None })).boxed()
        }))))
    }

    /// Starts a client with `connect` on the first call, and again when its session has expired.
    ///
    /// `connect` gets `config` with rmcp's own resend turned off, so the layers above decide on every resend.
    pub fn over_http<Connecting, Handler, Error>(
        config: HttpConfig,
        connect: impl Fn(HttpConfig) -> Connecting + Send + Sync + 'static,
    ) -> Self
    where
        Connecting: Future<Output = Result<RunningService<RoleClient, Handler>, Error>> + Send + 'static,
        Handler: rmcp::Service<RoleClient>,
        Error: Into<BoxError>,
    {
        let config = config.reinit_on_expired_session(false);
        Self(Client::new(Source(Arc::new(move || {
            let connecting = connect(config.clone());
            Box::pin(async move {
                let client = connecting.await.map_err(Into::into)?;
                Ok(Connected { peer: client.peer().clone(), owner: Some(Box::new(client)) })
            })
        }))))
    }

    /// The same server. After [`over_http`](Self::over_http), it has a client of its own.
    #[must_use]
    pub fn fresh(&self) -> Self {
        Self(Client::new(self.0.connector().clone()))
    }
}

impl Connect for Source {
    type Link = RmcpLink;

    async fn connect(&self, scope: &Arc<Scope>) -> Result<RmcpLink, Fault> {
        let connected = self.0().await;
        let failed =
            |error| Fault::new(Code::Unreachable, "the rmcp client could not connect").because(error);
        Ok(RmcpLink::new(connected.map_err(failed)?, Arc::clone(scope)))
    }
}

always_ready!(Rmcp, |this, call| this.0.call(call));

impl fmt::Debug for Rmcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rmcp")
    }
}
