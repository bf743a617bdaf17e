//! The connection pool of one origin: TCP, the system's proxy and TLS.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Uri, uri::Scheme};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            Client,
            connect::{Connected, Connection, HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::body::Outbound;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the keep-alive of common servers: a write on a connection that is closing ends in doubt.
const POOL_IDLE: Duration = Duration::from_millis(1500);
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub(super) struct Pool {
    pub(super) client: Client<Connector, Outbound>,
    pub(super) uses_proxy: bool,
    /// For a proxy that forwards plain HTTP, and so wants its credentials on each request.
    pub(super) proxy_authorization: Option<HeaderValue>,
}

impl Pool {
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

        let forwarder = proxy.as_ref().filter(|_| !is_https(origin));
        let (is_forwarded, uses_proxy) = (forwarder.is_some(), proxy.is_some());
        let proxy_authorization = forwarder.and_then(Intercept::basic_auth).cloned();
        let route = Route { tcp, to_proxy, proxy, is_forwarded, tls: Arc::new(tls) };
        // hyper moves a request to another connection only if it has not begun to write it.
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE)
            .build(Connector(Arc::new(route)));
        Ok(Self { client, uses_proxy, proxy_authorization })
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

/// The client clones this twice for each request.
#[derive(Clone)]
pub(super) struct Connector(Arc<Route>);

struct Route {
    tcp: HttpConnector,
    to_proxy: HttpsConnector<HttpConnector>,
    proxy: Option<Intercept>,
    /// Whether the proxy reads the requests. HTTPS goes through a tunnel instead.
    is_forwarded: bool,
    tls: Arc<ClientConfig>,
}

/// A connection to the server or its proxy.
type Hop = MaybeHttpsStream<TokioIo<TcpStream>>;

impl Route {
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

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        let (route, is_forwarded) = (&*self.0, self.0.is_forwarded);
        let first_hop = service_fn(|origin| route.first_hop(origin));
        let connecting = HttpsConnector::from((first_hop, Arc::clone(&route.tls))).call(origin);
        Box::pin(async move {
            let silent = |_| format!("no response in {} s", CONNECT_TIMEOUT.as_secs());
            let io = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(silent)??;
            Ok(Stream { io, is_forwarded })
        })
    }
}

/// Tells hyper when the other end is a proxy, which needs the whole URL in each request.
pub(super) struct Stream {
    io: MaybeHttpsStream<Hop>,
    is_forwarded: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, into)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
