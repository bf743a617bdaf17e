//! Verifying a record over HTTP.

use std::{sync::LazyLock, time::Duration};

use futures_util::future::BoxFuture;
use reqwest::{
    Client, ClientBuilder, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use surecall_health_core::{Finding, Json, Object, Pointer, TemplateError, UrlTemplate};

use crate::{
    Anchor, Expect, MAX_EVIDENCE, Probe, Source, Verifier,
    expect::as_answer,
    verifier::{Doubt, finding},
};

const METHOD: &str = "http";

static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| client().build());
/// A proxy has another loopback, and would see the headers in the clear.
static LOOPBACK_CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| client().no_proxy().build());

/// Follows no redirect: it would let an answer steer the verifier, and its headers, to another host.
fn client() -> ClientBuilder {
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("surecall/", env!("CARGO_PKG_VERSION")))
        .pool_idle_timeout(Duration::from_secs(4))
}

/// Fetches a record with `GET`. A 404 or 410 means that it is not there.
///
/// ```
/// # use surecall_verifiers::{Expect, Http};
/// let saved = Http::get("https://desk.example/tickets/{/result/structuredContent/id}")?
///     .expect(Expect::new().stored("/title", "{/arguments/title}")?);
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Http {
    pub(crate) url: UrlTemplate,
    /// Whether the URL's query depends on the call.
    is_search: bool,
    headers: HeaderMap,
    pub(crate) expect: Expect,
}

impl Http {
    /// The record at `url`. It needs [conditions](Self::expect) if it is an HTML page or a search:
    /// a sign-in page, and a search that finds nothing, are successes too.
    pub fn get(url: impl Source<UrlTemplate>) -> Result<Self, TemplateError> {
        let headers = [(header::ACCEPT, "application/json, */*;q=0.1"), (header::CACHE_CONTROL, "no-cache")];
        let headers =
            headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        let url = url.checked()?;
        Ok(Self { is_search: is_search(&url), url, headers, expect: Expect::new() })
    }

    /// Sends a header. It is taken for a secret: it never shows in `Debug`, and the URL must be HTTPS or loopback.
    #[must_use]
    pub fn header(mut self, name: HeaderName, mut value: HeaderValue) -> Self {
        value.set_sensitive(true);
        self.headers.insert(name, value);
        self
    }

    /// What the body must hold. A body that is not JSON is one string, at the pointer `""`.
    #[must_use]
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }

    /// Whether a header, or a login in the URL, would cross the network in the clear. It then never looks.
    pub fn would_expose_secrets(&self) -> bool {
        let origin = self.url.origin();
        let has_login = !origin.username().is_empty() || origin.password().is_some();
        let has_secrets = has_login || self.headers.values().any(HeaderValue::is_sensitive);
        has_secrets && origin.scheme() != "https" && !self.is_loopback()
    }

    /// Whether it is a search with no condition, whose success would prove nothing.
    pub fn needs_condition(&self) -> bool {
        self.expect.is_empty() && !self.expect.is_gone() && self.is_search
    }

    fn is_loopback(&self) -> bool {
        self.url.origin().host().is_some_and(surecall_health_core::is_loopback)
    }

    pub(crate) async fn fetch(&self, scope: &Object) -> Result<Fetched, Doubt> {
        if self.would_expose_secrets() {
            return Err(Doubt::new("its headers and login go only over HTTPS or to loopback"));
        }
        let client = if self.is_loopback() { &LOOPBACK_CLIENT } else { &CLIENT };
        let client = client.as_ref().map_err(|_| Doubt::new("no HTTP client could be set up"))?;
        // reqwest's own text has the URL in it, and so the arguments.
        let failed = |error: reqwest::Error| {
            Doubt::new(if error.is_connect() { "its URL cannot be reached" } else { "its request broke off" })
        };
        let request = client.get(self.url.render(scope)?).headers(self.headers.clone());
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_EVIDENCE {
                return Err(Doubt(format!("the answer is over {} MiB", MAX_EVIDENCE >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        let has = |name, part: &str| {
            let mut values = response.headers().get_all(name).iter().filter_map(|it| it.to_str().ok());
            values.any(|value| value.replace([' ', '"'], "").to_ascii_lowercase().contains(part))
        };
        Ok(Fetched {
            status: response.status(),
            is_html: has(header::CONTENT_TYPE, "html"),
            has_next_page: has(header::LINK, "rel=next"),
            body: as_answer(&body),
        })
    }

    async fn inspect(&self, probe: &Probe) -> Result<Finding, Doubt> {
        let scope = probe.scope_for(self.url.pointers().chain(self.expect.pointers()))?;
        let Fetched { status, body, is_html, has_next_page } = self.fetch(&scope).await?;
        match status {
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(self.expect.not_found(METHOD)),
            _ if !is_whole(status) => Err(unexpected(status)),
            _ if self.expect.is_empty() && (is_html || self.is_search) => Err(Doubt::new(
                "its URL is a web page or a search, which answers with or without the record: give it `expect`",
            )),
            _ => {
                self.expect.can_read(&body)?;
                let found = self.expect.judge(METHOD, body, scope, probe.since)?;
                if has_next_page { self.expect.on_one_page(found) } else { Ok(found) }
            }
        }
    }
}

fn is_search(url: &UrlTemplate) -> bool {
    let query = |value: &str| {
        let mut scope = Object::new();
        url.pointers().for_each(|at| _ = at.insert(&mut scope, value.into()));
        url.render(&scope).map(|url| url.query().map(String::from))
    };
    query("a") != query("b")
}

/// The answer to a `GET`.
pub(crate) struct Fetched {
    pub(crate) status: StatusCode,
    pub(crate) body: Json,
    is_html: bool,
    has_next_page: bool,
}

/// Whether `status` comes with the whole of a record that exists now.
pub(crate) fn is_whole(status: StatusCode) -> bool {
    status.is_success() && !matches!(status, StatusCode::ACCEPTED | StatusCode::PARTIAL_CONTENT)
}

pub(crate) fn unexpected(status: StatusCode) -> Doubt {
    let redirect = if status.is_redirection() { ", and redirects are not followed" } else { "" };
    Doubt(format!("its URL answered HTTP {}{redirect}", status.as_u16()))
}

impl Verifier for Http {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(self.inspect(probe))
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.expect.anchor(self.url.pointers(), key)
    }
}
