//! The HTTP requests of one sign-in or refresh, each checked before it connects.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, Method, Response, StatusCode, header};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use surecall_health_core::text::one_line;
use url::{Host, Origin, Url};

use crate::{
    Error, OAuth,
    reach::{Reach, is_loopback, require_secure},
    settings::HttpBuilder,
};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_BODY: usize = 1 << 20;
const MOST_REDIRECTS: usize = 4;

pub(crate) struct Network {
    addresses: Addresses,
    server: Origin,
    server_headers: HeaderMap,
    builder: Option<HttpBuilder>,
}

impl Network {
    pub(crate) fn new(server: &Url, settings: &OAuth) -> Self {
        Self {
            addresses: Addresses::default(),
            server: server.origin(),
            server_headers: settings.server_headers.clone(),
            builder: settings.http.clone(),
        }
    }

    /// Requests are few and go to several hosts, so each has a client of its own.
    fn client(&self, url: &Url) -> Result<reqwest::Client, Error> {
        let mut builder = (self.builder.as_ref().map_or_else(reqwest::Client::builder, |builder| builder()))
            .user_agent(concat!("surecall/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            // A refresh token that is sent twice can end the whole grant.
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT)
            .dns_resolver(self.addresses.clone());
        if is_loopback(url) {
            // A proxy has another loopback, and would see the secrets in the clear.
            builder = builder.no_proxy();
        }
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        builder
            .build()
            .map_err(|error| failed("TLS cannot be set up; check the root certificates".into(), error))
    }

    /// How far in the metadata of this server may point. One that does not resolve counts as public.
    pub(crate) async fn reach_of(&self, server: &Url) -> Reach {
        self.addresses.of(server).await.into_iter().map(Reach::of).min().unwrap_or(Reach::Public)
    }

    /// Refuses a URL that is not secure, or that lies beyond `reach`.
    pub(crate) async fn vet(&self, url: &Url, reach: Reach) -> Result<(), Error> {
        require_secure(url)?;
        let is_users_choice = reach == Reach::Anywhere || url.origin() == self.server;
        if is_users_choice || self.addresses.of(url).await.into_iter().all(|it| Reach::of(it) <= reach) {
            return Ok(());
        }
        Err(Error::untrusted(format!(
            "the metadata points to {}, a more private address than the server's own; if that is right, \
             name it as the `issuer`",
            host(url)
        )))
    }

    pub(crate) async fn get(&self, url: &Url, reach: Reach) -> Result<Response<Vec<u8>>, Error> {
        let headers = HeaderMap::from_iter([(header::ACCEPT, JSON)]);
        read(self.send(Method::GET, url, headers, Vec::new(), reach).await?).await
    }

    /// Sends a request, and follows the redirects that are safe: any for a GET, which carries no secret,
    /// and otherwise a 307 or 308 within the origin.
    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
        reach: Reach,
    ) -> Result<reqwest::Response, Error> {
        let mut url = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            self.vet(&url, reach).await?;
            let mut request = self.client(&url)?.request(method.clone(), url.clone());
            if url.origin() == self.server {
                request = request.headers(self.server_headers.clone());
            }
            let response = request.headers(headers.clone()).body(body.clone()).send().await;
            let response =
                response.map_err(|error| failed(format!("{} cannot be reached", host(&url)), error))?;
            let keeps_method =
                matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            match location(&response) {
                Some(next) if method == Method::GET || (keeps_method && next.origin() == url.origin()) => {
                    url = next
                }
                _ => return Ok(response),
            }
        }
        Err(Error::unavailable(format!("{} redirects in a loop", host(&url))))
    }
}

pub(crate) const JSON: header::HeaderValue = header::HeaderValue::from_static("application/json");

/// The whole of a response, in bounded memory.
pub(crate) async fn read(mut response: reqwest::Response) -> Result<Response<Vec<u8>>, Error> {
    let host = host(response.url()).to_owned();
    let mut whole = Response::new(Vec::new());
    *whole.status_mut() = response.status();
    *whole.headers_mut() = response.headers().clone();
    let broken = |error| failed(format!("the reply from {host} broke off"), error);
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if whole.body().len() + chunk.len() > LARGEST_BODY {
            return Err(Error::unavailable(format!("the reply from {host} is over 1 MiB")));
        }
        whole.body_mut().extend_from_slice(&chunk);
    }
    Ok(whole)
}

pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

fn location(response: &reqwest::Response) -> Option<Url> {
    let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

/// Names the innermost cause too, such as a certificate that is not trusted.
fn failed(problem: String, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| (*cause).source());
    let problem = format!("{problem} ({})", one_line(&causes.last().unwrap_or(&error).to_string()));
    Error::Unavailable { problem, retry_after: None, source: Some(error) }
}

/// Looks each name up once, so that the address that was checked is the one that is connected to.
#[derive(Clone, Default)]
struct Addresses(Arc<Mutex<HashMap<String, Vec<IpAddr>>>>);

impl Addresses {
    async fn of(&self, url: &Url) -> Vec<IpAddr> {
        match url.host() {
            Some(Host::Domain(name)) => self.named(name).await,
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            None => Vec::new(),
        }
    }

    /// A name that does not resolve has no addresses: only a proxy can then reach it.
    async fn named(&self, name: &str) -> Vec<IpAddr> {
        if let Some(known) = self.0.lock().get(name) {
            return known.clone();
        }
        let found =
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|it| it.ip()).collect();
        self.0.lock().entry(name.to_owned()).or_insert(found).clone()
    }
}

impl Resolve for Addresses {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.clone();
        Box::pin(async move {
            let found = addresses.named(name.as_str()).await;
            if found.is_empty() {
                return Err(io::Error::other("the name does not resolve").into());
            }
            Ok(Box::new(found.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests;
