//! The way to one origin: TCP, the system's proxy and TLS.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Uri, uri::Scheme};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt, service_fn};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub(super) struct Route {
    origin: Uri,
    tcp: HttpConnector,
    to_proxy: HttpsConnector<HttpConnector>,
    proxy: Option<Intercept>,
    /// Whether the proxy reads the requests, and so needs the whole URL in each. HTTPS goes through a tunnel.
    pub(super) is_forwarded: bool,
    tls: Arc<ClientConfig>,
}

/// A connection to the server or its proxy.
type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;

impl Route {
    pub(super) fn new(origin: &Uri, is_loopback: bool) -> Result<Self, rustls::Error> {
        // A proxy has another loopback, and would see the token in the clear.
        let proxy = if is_loopback { None } else { Matcher::from_system().intercept(origin) };
        let is_https = |uri: &Uri| uri.scheme() == Some(&Scheme::HTTPS);
        let mut tls = tls(is_https(origin) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri())))?;

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This is shared out between a host's addresses, so that a dead one does not use up all the time.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE));
        tcp.set_keepalive_retries(Some(3));
        let to_proxy = HttpsConnector::from((tcp.clone(), tls.clone()));
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let is_forwarded = proxy.is_some() && !is_https(origin);
        Ok(Self { origin: origin.clone(), tcp, to_proxy, proxy, is_forwarded, tls: Arc::new(tls) })
    }

    pub(super) fn uses_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// For a proxy that forwards plain HTTP, and so wants its credentials on each request.
    pub(super) fn proxy_authorization(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref().filter(|_| self.is_forwarded)?.basic_auth()
    }

    pub(super) async fn connect(&self) -> Result<MaybeHttpsStream<Hop>, BoxError> {
        let first_hop = service_fn(|origin| self.first_hop(origin));
        let connecting = HttpsConnector::from((first_hop, Arc::clone(&self.tls))).call(self.origin.clone());
        let silent = |_| format!("no response in {} s", CONNECT_TIMEOUT.as_secs());
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(silent)?
    }

    fn first_hop(&self, origin: Uri) -> BoxFuture<'static, Result<Hop, BoxError>> {
        match &self.proxy {
            None => self.tcp.clone().oneshot(origin).map_ok(Hop::Http).err_into().boxed(),
            Some(proxy) if self.is_forwarded => self.to_proxy.clone().oneshot(proxy.uri().clone()).boxed(),
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), self.to_proxy.clone());
                let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                tunnel.oneshot(origin).err_into().boxed()
            }
        }
    }
}

/// Reading the system's roots takes tens of milliseconds, so that is left out where TLS is not used.
fn tls(is_used: bool) -> Result<ClientConfig, rustls::Error> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = if is_used {
        config.with_platform_verifier()?
    } else {
        config.with_root_certificates(RootCertStore::empty())
    };
    Ok(config.with_no_client_auth())
}
