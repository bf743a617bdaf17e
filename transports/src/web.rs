//! One HTTP exchange with one origin, and what can be known of its delivery.

mod body;
mod connect;
mod pool;
mod status;

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use percent_encoding::percent_decode_str;
use surecall_health_core::{Attempt, Code, Fault, Signals, Token, text::one_line};
use url::Url;

use self::{
    body::Gate,
    pool::{Failure, Pool},
};
pub(crate) use self::{
    body::{read_body, uncompressed, without_bom},
    status::{describe, refusal, words},
};
use crate::{DEFAULT_MAX_MESSAGE_SIZE, SetupError};

const MAX_REDIRECTS: usize = 3;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) type Response = http::Response<hyper::body::Incoming>;

/// Where requests go, and what goes with each. Clones share the connection pool.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) home: Arc<Address>,
    pub(crate) max_message_size: usize,
    headers: HeaderMap,
    is_loopback: bool,
    /// Built on first use, because that reads the system's certificates.
    pool: Arc<OnceLock<Result<Arc<Pool>, Fault>>>,
}

/// A URL, and the same as hyper takes it, so that it is not parsed again for each request.
pub(crate) struct Address {
    pub(crate) url: Url,
    uri: Uri,
    /// Without the origin.
    path: Uri,
}

pub(crate) struct Outgoing<'a> {
    pub(crate) method: Method,
    pub(crate) to: &'a Address,
    pub(crate) body: Option<Bytes>,
    pub(crate) token: Option<&'a Token>,
    /// Told whether the request has left.
    pub(crate) signals: &'a Signals,
}

pub(crate) struct Incoming {
    pub(crate) response: Response,
    /// Where a redirect led.
    pub(crate) moved: Option<Arc<Address>>,
}

impl Address {
    /// `None` if HTTP cannot carry the URL. A user name and password are left out.
    pub(crate) fn new(mut url: Url) -> Option<Self> {
        _ = (url.set_username(""), url.set_password(None));
        let uri: Uri = url.as_str().parse().ok()?;
        Some(Self { path: uri.path_and_query()?.clone().into(), uri, url })
    }
}

impl Origin {
    pub(crate) fn new(url: &str) -> Result<Self, SetupError> {
        let url = Url::parse(url)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(SetupError::Scheme);
        }
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| format!("{}:{}", url.username(), url.password().unwrap_or_default()));
        let is_loopback = url.host().is_some_and(surecall_health_core::is_loopback);
        let agent = HeaderValue::from_static(concat!("surecall/", env!("CARGO_PKG_VERSION")));
        // A request that names no encoding accepts them all.
        let plain = HeaderValue::from_static("identity");
        let headers = HeaderMap::from_iter([(header::USER_AGENT, agent), (header::ACCEPT_ENCODING, plain)]);
        let home = Arc::new(Address::new(url).ok_or(SetupError::UnsendableUrl)?);
        let mut origin = Self {
            home,
            max_message_size: DEFAULT_MAX_MESSAGE_SIZE,
            headers,
            is_loopback,
            pool: Arc::default(),
        };
        if let Some(login) = login {
            let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
            origin.add_header("authorization", &format!("Basic {login}"))?;
        }
        Ok(origin)
    }

    pub(crate) fn add_header(&mut self, name: &str, value: &str) -> Result<(), SetupError> {
        if !self.keeps_secrets() {
            return Err(SetupError::Insecure);
        }
        // What follows a colon is a value that was put in the wrong place.
        let invalid = || SetupError::Header(one_line(name.split(':').next().unwrap_or_default()));
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name.trim()).map_err(|_| invalid())?, value);
        Ok(())
    }

    pub(crate) fn has_header(&self, name: &str) -> bool {
        self.headers.get(name.trim()).is_some_and(HeaderValue::is_sensitive)
    }

    /// The host and port, which is all of the URL that a message may show.
    pub(crate) fn authority(&self) -> &str {
        &self.home.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    fn keeps_secrets(&self) -> bool {
        self.is_loopback || self.home.url.scheme() == "https"
    }

    /// The headers that every request starts from.
    pub(crate) fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    /// Sends one request with `headers`. Only a 307 or 308 within the origin is followed: the server has not
    /// run the request, and the credentials stay where they belong.
    pub(crate) async fn send(
        &self,
        outgoing: &Outgoing<'_>,
        headers: &impl Fn() -> HeaderMap,
    ) -> Result<Incoming, Attempt> {
        let pool = self.pool(outgoing).map_err(Attempt::not_sent)?;
        let (mut moved, mut redirects) = (None::<Arc<Address>>, 0);
        loop {
            let to = moved.as_deref().unwrap_or(outgoing.to);
            let (gate, sending) = start(pool, outgoing, to, headers());
            let response = sending.await.map_err(|error| self.failure(error, pool, &gate))?;
            outgoing.signals.set_unsent(false);
            match self.redirect(&response, to) {
                Some(target) if redirects < MAX_REDIRECTS => {
                    (moved, redirects) = (Some(target), redirects + 1);
                    if let Some(wait) =
                        surecall_health_core::retry_after(response.headers(), SystemTime::now())
                    {
                        outgoing.signals.set_unsent(true);
                        Box::pin(tokio::time::sleep(wait)).await;
                    }
                }
                _ => return Ok(Incoming { response, moved }),
            }
        }
    }

    fn pool(&self, outgoing: &Outgoing<'_>) -> Result<&Arc<Pool>, Fault> {
        if outgoing.token.is_some() && !self.keeps_secrets() {
            let cause = "a token is sent only over https:// or to this machine; use an https:// URL";
            return Err(Fault::new(Code::InvalidRequest, cause));
        }
        let pool = self.pool.get_or_init(|| {
            Pool::new(&self.home, self.is_loopback).map_err(|error| {
                Fault::new(Code::Unreachable, "TLS cannot be set up; check the system's root certificates")
                    .because(error)
            })
        });
        pool.as_ref().map_err(Fault::clone)
    }

    fn redirect(&self, response: &Response, from: &Address) -> Option<Arc<Address>> {
        if !matches!(response.status().as_u16(), 307 | 308) {
            return None;
        }
        let target =
            Address::new(from.url.join(response.headers().get(header::LOCATION)?.to_str().ok()?).ok()?)?;
        (target.url.origin() == self.home.url.origin()).then(|| Arc::new(target))
    }

    fn failure(&self, failure: Failure, pool: &Pool, gate: &Gate) -> Attempt {
        let error = match failure {
            Failure::Connecting(error) => error,
            Failure::Sending(error) if gate.shut() => return Attempt::not_sent(broken(error)),
            Failure::Sending(error) => return Attempt::lost(broken(error)),
        };
        let host = self.authority();
        let route = if pool.route.uses_proxy() { " through the proxy" } else { "" };
        // hyper gives this error no public type.
        let is_dns = causes(&*error).any(|cause| cause.to_string() == "dns error");
        let reason = if is_dns { "the DNS lookup failed".into() } else { root_cause(&*error) };
        Attempt::not_sent(
            Fault::new(Code::Unreachable, format!("cannot connect to {host}{route}: {reason}"))
                .because(error),
        )
    }
}

/// Not async, so that the request takes no room in the caller's future.
fn start<'a>(
    pool: &'a Arc<Pool>,
    outgoing: &Outgoing<'_>,
    to: &'a Address,
    mut headers: HeaderMap,
) -> (Gate, BoxFuture<'a, Result<Response, Failure>>) {
    if let Some(token) = outgoing.token {
        headers.insert(header::AUTHORIZATION, token.header().clone());
    }
    if let Some(login) = pool.route.proxy_authorization() {
        headers.insert(header::PROXY_AUTHORIZATION, login.clone());
    }
    let (gate, body) = Gate::new(outgoing.body.clone(), outgoing.signals);
    let mut request = http::Request::new(body);
    *request.method_mut() = outgoing.method.clone();
    *request.headers_mut() = headers;
    (gate, Box::pin(pool.send(request, to)))
}

/// The connection failed after it was made.
pub(crate) fn broken(error: impl Error + Send + Sync + 'static) -> Fault {
    Fault::new(Code::ConnectionLost, format!("the connection broke: {}", root_cause(&error))).because(error)
}

/// A redirect was followed, and led to something else than the server.
pub(crate) fn led_astray() -> Fault {
    Fault::new(Code::Redirected, "the server points to a web page, perhaps to sign in")
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    let text = one_line(&causes(error).last().unwrap_or(error).to_string());
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}
