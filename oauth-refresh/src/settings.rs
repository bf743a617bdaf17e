//! How a server's tokens are come by.

mod check;

use std::{fmt, io, sync::Arc};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use jiff::Timestamp;
use oauth2::{AccessToken, ClientSecret, RefreshToken};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::PrivateKey;

pub(crate) type HttpClient =
    Arc<dyn Fn(Request<Vec<u8>>) -> BoxFuture<'static, io::Result<Response<Vec<u8>>>> + Send + Sync>;

/// OAuth settings for one server. With none set, it uses what a sign-in stored.
///
/// ```
/// # use surecall_oauth_refresh::{Flow, OAuth};
/// let machine = OAuth::new()
///     .flow(Flow::ClientCredentials)
///     .issuer("https://auth.example")
///     .client_id("nightly-job")
///     .client_secret("s3cret")
///     .scope("tickets:read");
/// assert!(!format!("{machine:?}").contains("s3cret"));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(crate) flow: Flow,
    pub(crate) issuer: Option<String>,
    pub(crate) authorize_url: Option<Url>,
    pub(crate) token_url: Option<Url>,
    pub(crate) redirect_url: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<ClientSecret>,
    pub(crate) client_auth: Option<ClientAuth>,
    pub(crate) private_key: Option<PrivateKey>,
    pub(crate) client_metadata_url: Option<Url>,
    pub(crate) scope: Option<String>,
    pub(crate) resource: Resource,
    pub(crate) account: Option<String>,
    pub(crate) access_token: Option<AccessToken>,
    pub(crate) refresh_token: Option<RefreshToken>,
    pub(crate) server_headers: HeaderMap,
    pub(crate) http_client: Option<HttpClient>,
    clock: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
    pub(crate) login_name: Option<String>,
    pub(crate) login_config: Option<String>,
}

/// On whose authority tokens are issued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flow {
    /// A person's, who signs in.
    #[default]
    AuthorizationCode,
    /// The client's own.
    ClientCredentials,
}

/// Where a client's secret goes in a token request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClientAuth {
    /// In the `Authorization` header.
    Basic,
    /// In the form.
    Post,
}

/// The resource indicator (RFC 8707), which ties a token to its server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource {
    /// The one in the server's metadata, else the server's URL.
    #[default]
    Discovered,
    /// This one.
    Named(String),
    /// None, for an authorization server that refuses the parameter.
    Omitted,
}

impl OAuth {
    /// Settings that discover everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets on whose authority tokens are issued.
    pub fn flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    /// Trusts this authorization server and no other.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// Where a person signs in. With [`token_url`](Self::token_url), it takes the place of discovery.
    pub fn authorize_url(self, url: Url) -> Self {
        Self { authorize_url: Some(url), ..self }
    }

    /// Asks this endpoint for tokens and no other.
    pub fn token_url(self, url: Url) -> Self {
        Self { token_url: Some(url), ..self }
    }

    /// The redirect that the client is registered with, to the letter. The default is a free port on
    /// 127.0.0.1.
    pub fn redirect_url(self, url: impl Into<String>) -> Self {
        Self { redirect_url: Some(url.into()), ..self }
    }

    /// The id of a client that is registered already.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// That client's secret. It is never stored, and it needs an [`issuer`](Self::issuer) or a
    /// [`token_url`](Self::token_url).
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: Some(ClientSecret::new(secret.into())), ..self }
    }

    /// Where the secret goes. The default follows the metadata, else is [`ClientAuth::Basic`].
    pub fn client_auth(self, auth: ClientAuth) -> Self {
        Self { client_auth: Some(auth), ..self }
    }

    /// The client's key, in place of a secret.
    pub fn private_key(self, key: PrivateKey) -> Self {
        Self { private_key: Some(key), ..self }
    }

    /// A client ID metadata document, used as the client's id wherever those are supported.
    pub fn client_metadata_url(self, url: Url) -> Self {
        Self { client_metadata_url: Some(url), ..self }
    }

    /// The scopes to ask for, separated by spaces, in place of those that the server suggests.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Sets the resource indicator.
    pub fn resource(self, resource: Resource) -> Self {
        Self { resource, ..self }
    }

    /// Any name, to keep this sign-in apart from others to the same server.
    pub fn account(self, account: impl Into<String>) -> Self {
        Self { account: Some(account.into()), ..self }
    }

    /// The first access token. What a refresh returns is stored, and wins until the first tokens change.
    pub fn access_token(self, token: impl Into<String>) -> Self {
        Self { access_token: Some(AccessToken::new(token.into())), ..self }
    }

    /// The first refresh token.
    pub fn refresh_token(self, token: impl Into<String>) -> Self {
        Self { refresh_token: Some(RefreshToken::new(token.into())), ..self }
    }

    /// Headers that a gateway wants on every request. They go to the server's own origin only.
    pub fn server_headers(self, headers: HeaderMap) -> Self {
        Self { server_headers: headers, ..self }
    }

    /// Sends the requests of discovery, sign-in and refresh through `send`: a client with your own
    /// certificates, say, or an endpoint in memory.
    ///
    /// It must send each request once, follow no redirect, bound the reply, and keep secrets out of its
    /// errors. URLs are still checked first, and each request still has 30 seconds.
    ///
    /// ```
    /// # use surecall_oauth_refresh::OAuth;
    /// let oauth = OAuth::new().http_client(|_request| async {
    ///     Ok(http::Response::new(br#"{"access_token": "next"}"#.to_vec()))
    /// });
    /// ```
    pub fn http_client<F>(self, send: impl Fn(Request<Vec<u8>>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Response<Vec<u8>>>> + Send + 'static,
    {
        Self { http_client: Some(Arc::new(move |request| Box::pin(send(request)))), ..self }
    }

    /// Tells the time of day by `now`, so that a test can let tokens expire. Waits are on tokio's clock.
    pub fn clock(self, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(now)), ..self }
    }

    /// The server's name in the `surecall login` command that verdicts print. The default is its URL.
    pub fn login_name(self, name: impl Into<String>) -> Self {
        Self { login_name: Some(name.into()), ..self }
    }

    /// The config file in that command. Verdicts get logged, so keep it relative, or under `~/`.
    pub fn login_config(self, file: impl Into<String>) -> Self {
        Self { login_config: Some(file.into()), ..self }
    }

    /// A digest that changes with the issuer, the client and the account, and not with their tokens.
    pub fn identity(&self) -> String {
        digest(&(&self.issuer, &self.token_url, &self.client_id, &self.account))
    }

    /// Whether `id` is the configured client, and not one that a sign-in registered.
    pub(crate) fn names_client(&self, id: &str) -> bool {
        self.client_id.as_deref().or(self.client_metadata_url.as_ref().map(Url::as_str)) == Some(id)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.as_ref().map_or_else(Timestamp::now, |clock| clock())
    }

    pub(crate) fn has_first_tokens(&self) -> bool {
        self.access_token.is_some() || self.refresh_token.is_some()
    }

    /// The resource indicator to send, given the one that was discovered.
    pub(crate) fn resource_or<'a>(&'a self, discovered: &'a str) -> Option<&'a str> {
        match &self.resource {
            Resource::Discovered => Some(discovered),
            Resource::Named(resource) => Some(resource),
            Resource::Omitted => None,
        }
    }

    /// Names the credentials in the store: one server, issuer, client and account.
    ///
    /// The first tokens count too. New ones thus start afresh, and two processes that were given
    /// different ones never share what follows from them.
    pub(crate) fn key(&self, server: &Url) -> String {
        let digest = digest(&(
            server.as_str().trim_end_matches('/'),
            (&self.issuer, &self.token_url, &self.client_id, &self.account),
            (&self.access_token, &self.refresh_token),
            (self.flow == Flow::ClientCredentials).then_some([self.scope.as_deref(), self.resource_or("")]),
        ));
        format!("oauth-{digest}")
    }

    /// Changes with the settings that a person would correct after a refusal.
    pub(crate) fn fingerprint(&self) -> String {
        let key = self.private_key.as_ref().map(PrivateKey::as_bytes);
        digest(&(&self.client_secret, key, self.client_auth, &self.scope, self.resource_or("")))
    }
}

fn digest(parts: &impl Serialize) -> String {
    let parts = serde_json::to_vec(parts).expect("tuples of strings are JSON");
    blake3::hash(&parts).to_hex()[..40].to_owned()
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut oauth = f.debug_struct("OAuth");
        oauth.field("flow", &self.flow).field("issuer", &self.issuer).field("scope", &self.scope);
        oauth.finish_non_exhaustive()
    }
}
