//! The HTTP requests of one sign-in or refresh, each checked before it connects.

mod addresses;
mod client;
#[cfg(test)]
mod tests;

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use tokio::time::timeout;
use url::{Origin, Url};

use self::addresses::Addresses;
use crate::{
    Error, OAuth,
    reach::{Reach, require_secure},
    settings::HttpClient,
};

/// For a request with its look-ups, its redirects and its reply.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("surecall/", env!("CARGO_PKG_VERSION")));
const MOST_REDIRECTS: usize = 4;

pub(crate) struct Network {
    addresses: Addresses,
    server: Origin,
    server_headers: HeaderMap,
    supplied: Option<HttpClient>,
}

/// How much of a reply is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    /// The body may be a stream with no end.
    Head,
    Body,
}

impl Network {
    pub(crate) fn new(server: &Url, settings: &OAuth) -> Self {
        Self {
            addresses: Addresses::default(),
            server: server.origin(),
            server_headers: settings.server_headers.clone(),
            supplied: settings.http_client.clone(),
        }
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
        let mut request = Request::new(Vec::new());
        request.headers_mut().insert(header::ACCEPT, JSON);
        self.send(url, request, reach, Want::Body).await
    }

    /// Sends `request` to `url`, whatever URI it has.
    pub(crate) async fn send(
        &self,
        url: &Url,
        request: Request<Vec<u8>>,
        reach: Reach,
        want: Want,
    ) -> Result<Response<Vec<u8>>, Error> {
        let late = |_| Error::unavailable(format!("{} did not answer in {REQUEST_TIMEOUT:?}", host(url)));
        timeout(REQUEST_TIMEOUT, self.follow(url.clone(), request, reach, want)).await.map_err(late)?
    }

    /// Follows the redirects that are safe: any for a GET, which carries no secret, and otherwise a 307 or
    /// 308 within the origin.
    async fn follow(
        &self,
        mut url: Url,
        request: Request<Vec<u8>>,
        reach: Reach,
        want: Want,
    ) -> Result<Response<Vec<u8>>, Error> {
        for _ in 0..=MOST_REDIRECTS {
            self.vet(&url, reach).await?;
            let hop = self.addressed(request.clone(), &url)?;
            let response = match &self.supplied {
                Some(send) => send(hop)
                    .await
                    .map_err(|error| Error::caused(format!("{} cannot be reached", host(&url)), error))?,
                None => client::send(&self.addresses, &url, hop, want).await?,
            };
            let keeps_method =
                matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            let is_safe = |next: &Url| {
                request.method() == Method::GET || (keeps_method && next.origin() == url.origin())
            };
            match location(&url, &response).filter(is_safe) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::unavailable(format!("{} redirects in a loop", host(&url))))
    }

    fn addressed(&self, request: Request<Vec<u8>>, url: &Url) -> Result<Request<Vec<u8>>, Error> {
        let (mut parts, body) = request.into_parts();
        let unfit = |_| Error::untrusted(format!("a URL at {} is not fit for a request", host(url)));
        parts.uri = url.as_str().parse().map_err(unfit)?;
        let mut headers = HeaderMap::from_iter([(header::USER_AGENT, USER_AGENT)]);
        if url.origin() == self.server {
            headers.extend(self.server_headers.clone());
        }
        headers.extend(parts.headers);
        parts.headers = headers;
        Ok(Request::from_parts(parts, body))
    }
}

pub(crate) fn post_json(body: &serde_json::Value, accept: HeaderValue) -> Request<Vec<u8>> {
    let mut request = Request::new(body.to_string().into_bytes());
    *request.method_mut() = Method::POST;
    *request.headers_mut() = HeaderMap::from_iter([(header::CONTENT_TYPE, JSON), (header::ACCEPT, accept)]);
    request
}

/// Whether the status says only that the endpoint cannot answer now.
pub(crate) fn is_outage(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

fn location(from: &Url, response: &Response<Vec<u8>>) -> Option<Url> {
    let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())?;
    from.join(location.to_str().ok()?).ok()
}
