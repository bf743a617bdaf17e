//! The loopback listener that the browser comes back to (RFC 8252).

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use http::{Request, Response, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use oauth2::{CsrfToken, RedirectUrl};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use url::{Host, Url};

use crate::{Error, reach::is_loopback};

/// Browsers open connections ahead and may never use them.
const IDLE: Duration = Duration::from_secs(30);

pub(crate) struct Callback {
    pub(crate) url: Url,
    /// As it is sent. Issuers compare it as text, and a `Url` adds a slash to an empty path.
    pub(crate) redirect_uri: RedirectUrl,
    /// None if the redirect leads elsewhere, and must be handed in.
    listener: Option<TcpListener>,
}

impl Callback {
    pub(crate) async fn open(configured: Option<&str>) -> Result<Self, Error> {
        let mut redirect_uri = RedirectUrl::new(configured.unwrap_or("http://127.0.0.1/callback").into())
            .map_err(|error| Error::settings(format!("`redirect_url` is not a URL: {error}")))?;
        let mut url = redirect_uri.url().clone();
        if url.scheme() != "http" || !is_loopback(&url) {
            return Ok(Self { url, redirect_uri, listener: None });
        }
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let listener = TcpListener::bind((address, url.port().unwrap_or(0))).await.map_err(Error::Listen)?;
        let port = listener.local_addr().map_err(Error::Listen)?.port();
        if url.port() != Some(port) {
            url.set_port(Some(port)).expect("an HTTP URL takes a port");
            redirect_uri = RedirectUrl::from_url(url.clone());
        }
        Ok(Self { url, redirect_uri, listener: Some(listener) })
    }

    /// The first request that carries `state`. Any other is turned away, and ends nothing.
    pub(crate) async fn visited(&self, state: &CsrfToken) -> Url {
        let Some(listener) = &self.listener else { return std::future::pending().await };
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(visits.spawn(serve(stream, self.url.clone(), state.clone()))),
                    // Such as too many open files, which passes.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
                Some(visit) = visits.join_next() => if let Ok(Some(url)) = visit {
                    return url;
                },
            }
        }
    }
}

/// Every value of a parameter. One with no value counts as left out (RFC 6749, 3.1).
pub(crate) fn values(url: &Url, name: &str) -> impl Iterator<Item = String> {
    let pairs = url.query_pairs().filter(move |(key, value)| key == name && !value.is_empty());
    pairs.map(|(_, value)| value.into_owned())
}

pub(crate) fn parameter(url: &Url, name: &str) -> Option<String> {
    values(url, name).next()
}

pub(crate) fn carries(url: &Url, state: &CsrfToken) -> bool {
    // Digests compare in constant time.
    parameter(url, "state")
        .is_some_and(|it| blake3::hash(it.as_bytes()) == blake3::hash(state.secret().as_bytes()))
}

async fn serve(stream: TcpStream, base: Url, state: CsrfToken) -> Option<Url> {
    let answer = Mutex::new(None);
    let respond = service_fn(|request: Request<Incoming>| {
        let mut url = base.clone();
        url.set_query(request.uri().query());
        let (status, text) = if request.uri().path() == base.path() && carries(&url, &state) {
            *answer.lock() = Some(url);
            (
                StatusCode::OK,
                "surecall has the answer. Close this tab, and go back to see how the sign-in ended.",
            )
        } else {
            (StatusCode::NOT_FOUND, "This is not the sign-in that surecall is waiting for.")
        };
        let response = Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, "text/plain; charset=utf-8")
            .header(header::CACHE_CONTROL, "no-store")
            .body(text.to_owned());
        std::future::ready(Ok::<_, Infallible>(response.expect("the headers are valid")))
    });
    // The answer counts even if the browser leaves before the page is written.
    let _ = timeout(
        IDLE,
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), respond),
    )
    .await;
    answer.into_inner()
}
