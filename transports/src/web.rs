//! One HTTP exchange with one origin, and what can be known of its delivery.

mod body;
mod status;

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use percent_encoding::percent_decode_str;
use reqwest::Response;
use surecall_health_core::{Attempt, Code, Fault, Signals, Token, text::one_line};
use url::{Host, Url};

use self::body::Gate;
#[cfg(feature = "rmcp")]
pub(crate) use self::status::retry_after;
pub(crate) use self::{
    body::{read_body, without_bom},
    status::{describe, refusal, words},
};
use crate::{DEFAULT_MAX_MESSAGE_SIZE, SetupError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the keep-alive of common servers: a write on a connection that is closing ends in doubt.
const POOL_IDLE: Duration = Duration::from_millis(1500);
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 3;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Where requests go, and what goes with each. Clones share the connection pool.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) url: Url,
    pub(crate) max_message_size: usize,
    headers: HeaderMap,
    is_loopback: bool,
    /// Built on first use, because that reads the system's certificates.
    client: Arc<OnceLock<Result<reqwest::Client, Fault>>>,
}

pub(crate) struct Outgoing<'a> {
    pub(crate) method: Method,
    pub(crate) url: &'a Url,
    pub(crate) body: Option<Bytes>,
    pub(crate) token: Option<&'a Token>,
    /// Told whether the request has left.
    pub(crate) signals: &'a Signals,
}

pub(crate) struct Incoming {
    pub(crate) response: Response,
    /// Where a redirect led.
    pub(crate) moved: Option<Url>,
}

impl Origin {
    pub(crate) fn new(url: &str) -> Result<Self, SetupError> {
        let mut url = Url::parse(url)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(SetupError::Scheme);
        }
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| format!("{}:{}", url.username(), url.password().unwrap_or_default()));
        _ = (url.set_username(""), url.set_password(None));
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let agent = HeaderValue::from_static(concat!("surecall/", env!("CARGO_PKG_VERSION")));
        let headers = HeaderMap::from_iter([(header::USER_AGENT, agent)]);
        let mut origin = Self {
            url,
            max_message_size: DEFAULT_MAX_MESSAGE_SIZE,
            headers,
            is_loopback,
            client: Arc::default(),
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
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    fn keeps_secrets(&self) -> bool {
        self.is_loopback || self.url.scheme() == "https"
    }

    /// Sends one request, which `add_headers` completes. Only a 307 or 308 within the origin is followed:
    /// the server has not run the request, and the credentials stay where they belong.
    pub(crate) async fn send(
        &self,
        outgoing: Outgoing<'_>,
        add_headers: impl Fn(&mut HeaderMap),
    ) -> Result<Incoming, Attempt> {
        if outgoing.token.is_some() && !self.keeps_secrets() {
            let cause = "a token is sent only over https:// or to this machine; use an https:// URL";
            return Err(Attempt::not_sent(Fault::new(Code::InvalidRequest, cause)));
        }
        let client = self.client.get_or_init(|| self.build_client());
        let client = client.as_ref().map_err(|fault| Attempt::not_sent(fault.clone()))?;
        let (mut moved, mut redirects) = (None, 0);
        loop {
            let url = moved.as_ref().unwrap_or(outgoing.url);
            let mut request = reqwest::Request::new(outgoing.method.clone(), url.clone());
            let headers = request.headers_mut();
            headers.reserve(self.headers.len() + 10);
            headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
            add_headers(headers);
            if let Some(token) = outgoing.token {
                headers.insert(header::AUTHORIZATION, token.header().clone());
            }
            let gate = Gate::install(&mut request, outgoing.body.clone(), outgoing.signals);
            let response = match client.execute(request).await {
                Ok(response) => response,
                Err(error) => return Err(self.failure(error, gate.shut())),
            };
            outgoing.signals.set_unsent(false);
            match self.redirect(&response) {
                Some(target) if redirects < MAX_REDIRECTS => {
                    (moved, redirects) = (Some(target), redirects + 1)
                }
                _ => return Ok(Incoming { response, moved }),
            }
        }
    }

    fn redirect(&self, response: &Response) -> Option<Url> {
        if !matches!(response.status().as_u16(), 307 | 308) {
            return None;
        }
        let target = response.url().join(response.headers().get(header::LOCATION)?.to_str().ok()?).ok()?;
        (target.origin() == self.url.origin()).then_some(target)
    }

    fn failure(&self, error: reqwest::Error, held_back: bool) -> Attempt {
        let host = self.authority();
        if error.is_connect() {
            let cause = if error.is_dns() {
                format!("the DNS lookup of {host} failed")
            } else if error.is_timeout() {
                format!("cannot connect to {host}: no response in {} s", CONNECT_TIMEOUT.as_secs())
            } else {
                let route = if error.proxy_url().is_some() { " through the proxy" } else { "" };
                format!("cannot connect to {host}{route}: {}", root_cause(&error))
            };
            Attempt::not_sent(Fault::new(Code::Unreachable, cause).because(error.without_url()))
        } else if held_back {
            Attempt::not_sent(broken(error))
        } else {
            Attempt::lost(broken(error))
        }
    }

    fn build_client(&self) -> Result<reqwest::Client, Fault> {
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE)
            .tcp_keepalive(KEEP_ALIVE);
        if self.is_loopback {
            // A proxy has another loopback, and would see the token in the clear.
            builder = builder.no_proxy();
            if self.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|error| {
            Fault::new(Code::Unreachable, "TLS cannot be set up; check the system's root certificates")
                .because(error)
        })
    }
}

/// The connection failed after it was made.
pub(crate) fn broken(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    Fault::new(Code::ConnectionLost, format!("the connection broke: {}", root_cause(&error))).because(error)
}

/// A redirect was followed, and led to something else than the server.
pub(crate) fn led_astray() -> Fault {
    Fault::new(Code::Redirected, "the server points to a web page, perhaps to sign in")
}

fn root_cause(error: &reqwest::Error) -> String {
    // The outermost error is skipped because it quotes the URL.
    let root = std::iter::successors(error.source(), |&error: &&dyn Error| error.source()).last();
    let text = root.map_or_else(|| "the request failed".into(), |root| one_line(&root.to_string()));
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}
