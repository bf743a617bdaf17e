//! A mock authorization server.

mod routes;

use std::{
    collections::HashMap,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    http::bind_loopback,
    patience::{Watched, patiently},
};

/// An OAuth server on loopback that is as strict as the strictest real ones. Clones share one server.
///
/// Refresh tokens rotate, and using one twice revokes every token. It serves its metadata, dynamic
/// registration, an `/authorize` that demands PKCE and consents at once, and the `authorization_code`,
/// `refresh_token` and `client_credentials` grants. It takes any client id.
///
/// ```
/// # use surecall_testkit::{MockOAuth, MockServer};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let oauth = MockOAuth::start().await;
/// let desk = MockServer::help_desk().protected_by(&oauth);
/// let tokens = oauth.issue("tickets");
/// oauth.expire_access_tokens(); // The next call with `tokens.access` gets a 401.
/// assert_eq!(oauth.refreshes(), 0);
/// # }
/// ```
#[derive(Clone)]
pub struct MockOAuth {
    issuer: Arc<str>,
    state: Arc<Watched<State>>,
}

/// A pair of tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tokens {
    /// For the MCP server.
    pub access: String,
    /// For the token endpoint, once.
    pub refresh: String,
}

type Form = HashMap<String, String>;

#[derive(Default)]
struct State {
    /// The scope and birth of each live access token.
    access: HashMap<String, (String, Instant)>,
    /// The scope of each live refresh token.
    refresh: HashMap<String, String>,
    spent: Vec<String>,
    /// The authorization request behind each unused code.
    codes: HashMap<String, Form>,
    issued: Vec<Tokens>,
    lifetime: Option<Duration>,
    delay: Duration,
    outage: Option<u16>,
    rejecting: bool,
    reuses: usize,
    token_requests: Vec<Form>,
    authorizations: Vec<Form>,
    registrations: Vec<Value>,
}

impl State {
    fn issue(&mut self, scope: &str) -> Tokens {
        let tokens = Tokens { access: secret("access"), refresh: secret("refresh") };
        self.access.insert(tokens.access.clone(), (scope.into(), Instant::now()));
        self.refresh.insert(tokens.refresh.clone(), scope.into());
        self.issued.push(tokens.clone());
        tokens
    }

    fn revoke(&mut self) {
        self.access.clear();
        self.refresh.clear();
    }
}

fn secret(kind: &str) -> String {
    format!("mock-{kind}-{:016x}", fastrand::u64(..))
}

impl MockOAuth {
    /// Starts a server, which runs until the current runtime ends.
    pub async fn start() -> Self {
        let listener = bind_loopback().await;
        let address = listener.local_addr().expect("a bound socket has an address");
        let oauth = Self { issuer: format!("http://{address}").into(), state: Arc::default() };
        tokio::spawn(axum::serve(listener, routes::router(oauth.clone())).into_future());
        oauth
    }

    /// The issuer's URL.
    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// The token endpoint's URL.
    pub fn token_url(&self) -> String {
        format!("{}/token", self.issuer)
    }

    /// Tokens for these scopes, separated by spaces, as if someone had signed in.
    pub fn issue(&self, scope: &str) -> Tokens {
        self.state.change(|state| state.issue(scope))
    }

    /// Ends every access token issued so far. Refresh tokens still work.
    pub fn expire_access_tokens(&self) {
        self.state.change(|state| state.access.clear());
    }

    /// Ends every token, so that a refresh gets `invalid_grant`.
    pub fn revoke(&self) {
        self.state.change(State::revoke);
    }

    /// Has the MCP server reject every access token, however fresh.
    pub fn set_rejecting(&self, rejecting: bool) {
        self.state.change(|state| state.rejecting = rejecting);
    }

    /// Lets access tokens live this long in real time, and says so in `expires_in`. By default they never end.
    pub fn set_lifetime(&self, lifetime: Duration) {
        self.state.change(|state| state.lifetime = Some(lifetime));
    }

    /// Has the token endpoint wait this long between rotating a token and answering.
    pub fn set_delay(&self, delay: Duration) {
        self.state.change(|state| state.delay = delay);
    }

    /// Has the token endpoint fail with this HTTP status, or with `None` work again.
    pub fn set_outage(&self, status: Option<u16>) {
        self.state.change(|state| state.outage = status);
    }

    /// How many refreshes were asked for, whether or not they succeeded.
    pub fn refreshes(&self) -> usize {
        let is_refresh = |form: &&Form| form.get("grant_type").is_some_and(|it| it == "refresh_token");
        self.state.read(|state| state.token_requests.iter().filter(is_refresh).count())
    }

    /// How many times a spent refresh token came back.
    pub fn reuses(&self) -> usize {
        self.state.read(|state| state.reuses)
    }

    /// Every pair of tokens issued, oldest first.
    pub fn issued(&self) -> Vec<Tokens> {
        self.state.read(|state| state.issued.clone())
    }

    /// The form of each request to the token endpoint, with any `authorization` header as one more field.
    pub fn token_requests(&self) -> Vec<HashMap<String, String>> {
        self.state.read(|state| state.token_requests.clone())
    }

    /// The query of each request to `/authorize`.
    pub fn authorizations(&self) -> Vec<HashMap<String, String>> {
        self.state.read(|state| state.authorizations.clone())
    }

    /// The body of each dynamic registration.
    pub fn registrations(&self) -> Vec<Value> {
        self.state.read(|state| state.registrations.clone())
    }

    /// Waits until `holds` is true of the server. Panics after 30 seconds of real time.
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        patiently("a condition on the OAuth server", self.state.until(|| holds(self).then_some(()))).await;
    }

    /// The scopes of an access token that is good now.
    pub(crate) fn scopes_of(&self, token: &str) -> Option<String> {
        self.state.read(|state| {
            let (scope, born) = state.access.get(token).filter(|_| !state.rejecting)?;
            state.lifetime.is_none_or(|lifetime| born.elapsed() < lifetime).then(|| scope.clone())
        })
    }
}

impl fmt::Debug for MockOAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockOAuth").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}
