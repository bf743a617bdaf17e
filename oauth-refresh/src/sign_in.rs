//! A person signs in, by authorization code with PKCE, or signs out.

use std::{collections::HashSet, fmt, sync::Arc};

use jiff::Timestamp;
use oauth2::{
    AuthUrl, AuthorizationCode, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope,
    basic::BasicClient,
};
use surecall_health_core::Challenge;
use url::Url;

use crate::{
    Credentials, Error, Flow, Refusal, StoreLock,
    callback::{Callback, carries, parameter, values},
    credentials::Source,
    discovery::{Discovered, lists, same_issuer},
    exchange::TokenEndpoint,
    grant::{Grant, Issuer},
    keeper::Keeper,
    network::Network,
    reach::require_secure,
    registration::Client,
};

const OFFLINE_ACCESS: &str = "offline_access";

/// What one sign-in asks for.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SignIn {
    scopes: Vec<String>,
    challenge: Option<Challenge>,
}

impl SignIn {
    /// Asks for the scopes of the last sign-in, or else those that the server suggests.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for these scopes too, separated by spaces.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Starts from the challenge of a failed call, which saves asking the server for one.
    pub fn challenge(self, challenge: Option<Challenge>) -> Self {
        Self { challenge, ..self }
    }
}

/// A sign-in that waits for its person. Until it is finished or dropped, calls that the server turns away
/// are `waiting`, in every process on the store.
#[must_use = "dropping this ends the sign-in"]
pub struct PendingSignIn {
    keeper: Arc<Keeper>,
    network: Network,
    issuer: Issuer,
    /// Whether the issuer promised to name itself in the redirect (RFC 9207).
    names_itself: bool,
    scope: Option<String>,
    url: Url,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
    callback: Callback,
    announcement: StoreLock,
}

/// A finished sign-in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SignedIn {
    /// The scopes that were granted, in the authorization server's words.
    pub scope: Option<String>,
    /// When the access token expires, if that is known.
    pub expires_at: Option<Timestamp>,
    /// Whether there is a refresh token, so that the sign-in outlasts the access token.
    pub renews: bool,
}

/// How a sign-out ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignedOut {
    /// There were no tokens.
    Already,
    /// The tokens are forgotten here, and the authorization server did not confirm their end.
    Forgotten,
    /// The tokens are forgotten here and revoked there.
    Revoked,
}

impl Credentials {
    /// Begins a sign-in: finds the authorization server, and registers with it if need be.
    ///
    /// ```no_run
    /// # use surecall_oauth_refresh::{Credentials, Error, SignIn};
    /// # async fn run(credentials: Credentials) -> Result<(), Error> {
    /// let pending = credentials.sign_in(SignIn::new().scope("tickets:write")).await?;
    /// println!("Open {}", pending.url());
    /// let redirect = pending.redirected().await;
    /// pending.finish(&redirect).await?;
    /// # Ok(()) }
    /// ```
    pub async fn sign_in(&self, request: SignIn) -> Result<PendingSignIn, Error> {
        let keeper = self.keeper()?;
        let Keeper { server, settings, .. } = &**keeper;
        if settings.flow == Flow::ClientCredentials {
            return Err(Error::settings(
                "client credentials need no sign-in; for more scope, add to `scope`",
            ));
        }
        require_secure(server)?;
        let announcement = keeper.vault.announce_sign_in().await?;
        let network = Network::new(server, settings);
        let discovered = match Discovered::configured(server, settings) {
            Some(configured) if settings.authorize_url.is_some() => configured,
            _ => Discovered::fetch(&network, server, settings, request.challenge).await?,
        };
        let authorize = authorization_endpoint(&network, &discovered).await?;
        let metadata = &discovered.metadata;

        let before = keeper.vault.load().await.ok().flatten().unwrap_or_default();
        let has_moved = matches!(
            (before.issuer.as_ref().and_then(|it| it.name.as_ref()), &metadata.issuer),
            (Some(old), Some(new)) if !same_issuer(old, new)
        );
        if has_moved && settings.client_id.is_some() {
            return Err(Error::untrusted(
                "the server now names another authorization server than the one that this `client_id` was \
                 used with; if that is right, name it as the `issuer`",
            ));
        }
        let old = before.asked.or(before.scope).filter(|_| !has_moved);
        let base = [old.as_ref(), settings.scope.as_ref().or(discovered.scope.as_ref())];
        let scope = union(base.into_iter().flatten().chain(&request.scopes), &discovered);

        let callback = Callback::open(settings.redirect_url.as_deref()).await?;
        let client = match Client::configured(settings, metadata) {
            Some(client) => client,
            None => Client::register(&network, &discovered, &callback.redirect_uri, scope.as_deref()).await?,
        };
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let oauth = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(authorize))
            .set_redirect_uri(callback.redirect_uri.clone());
        let mut link = oauth.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        if let Some(resource) = settings.resource_or(&discovered.resource) {
            link = link.add_extra_param("resource", resource.to_owned());
        }
        // OpenID Connect ignores `offline_access` without this.
        if scope.as_ref().is_some_and(|it| it.split(' ').any(|scope| scope == OFFLINE_ACCESS)) {
            link = link.add_extra_param("prompt", "consent");
        }
        let (url, state) = link.add_scopes(scope.clone().map(Scope::new)).url();

        let names_itself = metadata.authorization_response_iss_parameter_supported == Some(true);
        let (keeper, issuer) = (keeper.clone(), Issuer::new(discovered, client));
        Ok(PendingSignIn {
            keeper,
            network,
            issuer,
            names_itself,
            scope,
            url,
            state,
            verifier,
            callback,
            announcement,
        })
    }

    /// Forgets the tokens, for every process on the store, and asks their issuer to revoke them.
    pub async fn sign_out(&self) -> Result<SignedOut, Error> {
        let keeper = self.keeper()?;
        let Keeper { server, settings, .. } = &**keeper;
        // With no record at all, the first tokens would come back.
        let empty = settings.has_first_tokens().then(|| Grant { id: fastrand::u64(1..), ..Grant::default() });
        let before = keeper.in_turn(async move |mut turn| turn.replace(empty).await).await?;
        let Some(issuer) = &before.issuer else {
            let had_tokens = before.access.is_some() || before.refresh.is_some();
            return Ok(if had_tokens { SignedOut::Forgotten } else { SignedOut::Already });
        };
        let network = &Network::new(server, settings);
        let revoked = TokenEndpoint { network, issuer, settings }.revoke(&before).await?;
        Ok(if revoked { SignedOut::Revoked } else { SignedOut::Forgotten })
    }

    fn keeper(&self) -> Result<&Arc<Keeper>, Error> {
        match &self.0 {
            Source::OAuth(keeper) => Ok(keeper),
            Source::Fixed(_) => {
                Err(Error::settings("this server has a fixed bearer token, and so no sign-in"))
            }
        }
    }
}

/// Checked before a person is sent anywhere, and with it the endpoint that their code will go to.
async fn authorization_endpoint(network: &Network, discovered: &Discovered) -> Result<Url, Error> {
    let Discovered { metadata, reach, .. } = discovered;
    let Some(endpoint) = &metadata.authorization_endpoint else {
        return Err(Error::settings("the authorization server signs no people in; use client credentials"));
    };
    if !lists(&metadata.code_challenge_methods_supported, "S256") {
        return Err(Error::untrusted(
            "the authorization server does not say that it supports PKCE with S256; if it does, give its \
             `authorize_url` and `token_url`",
        ));
    }
    network.vet(endpoint, *reach).await?;
    network.vet(&metadata.token_endpoint, *reach).await?;
    Ok(endpoint.clone())
}

/// Each scope once, and `offline_access` where that brings a refresh token.
fn union<'a>(scopes: impl Iterator<Item = &'a String>, discovered: &Discovered) -> Option<String> {
    let mut seen = HashSet::new();
    let mut union: Vec<_> =
        scopes.flat_map(|it| it.split_whitespace()).filter(|it| seen.insert(*it)).collect();
    if union.is_empty() {
        // Asking for nothing gets the default scopes, and asking for `offline_access` alone would not.
        return None;
    }
    if lists(&discovered.metadata.scopes_supported, OFFLINE_ACCESS) && seen.insert(OFFLINE_ACCESS) {
        union.push(OFFLINE_ACCESS);
    }
    Some(union.join(" "))
}

impl PendingSignIn {
    /// The page for the person to open.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Waits for the browser to come back to this machine, and returns the URL that it came to.
    ///
    /// This never returns if the browser is elsewhere. The person then copies the URL from it.
    pub async fn redirected(&self) -> Url {
        self.callback.visited(&self.state).await
    }

    /// Whether `redirect` belongs to this sign-in.
    pub fn owns(&self, redirect: &Url) -> bool {
        carries(redirect, &self.state)
    }

    /// Trades the code in `redirect` for tokens, and stores them.
    pub async fn finish(self, redirect: &Url) -> Result<SignedIn, Error> {
        let code = self.code(redirect)?;
        let Self { keeper, network, issuer, scope, verifier, callback, announcement, .. } = self;
        let endpoint = TokenEndpoint { network: &network, issuer: &issuer, settings: &keeper.settings };
        let reply = endpoint.code(code, verifier, callback.redirect_uri.as_str()).await?;
        let grant = Grant { asked: scope.clone(), scope, issuer: Some(issuer), ..Grant::default() };
        let grant = grant.renewed(&reply, keeper.settings.now());
        let signed_in = SignedIn {
            scope: grant.scope.clone(),
            expires_at: grant.expires_at,
            renews: grant.refresh.is_some(),
        };
        keeper.in_turn(async move |mut turn| turn.replace(Some(grant)).await).await?;
        // The tokens are saved. A note that stays behind is removed by the next call that meets it.
        let _ = keeper.vault.end_sign_in(announcement).await;
        Ok(signed_in)
    }

    /// Where no metadata names the issuer, it is whoever serves the page. Taking any name would let a server
    /// that publishes none pass the person on to another issuer, and collect that one's code.
    fn is_issuer(&self, named: &str) -> bool {
        match &self.issuer.name {
            Some(issuer) => named == issuer,
            None => Url::parse(named).is_ok_and(|named| named.origin() == self.url.origin()),
        }
    }

    fn code(&self, redirect: &Url) -> Result<AuthorizationCode, Error> {
        if !self.owns(redirect) {
            return Err(Error::untrusted("the redirect belongs to another sign-in"));
        }
        // Before even an error is believed: it may come from an impostor.
        let is_named = parameter(redirect, "iss").is_some() || !self.names_itself;
        if !is_named || !values(redirect, "iss").all(|named| self.is_issuer(&named)) {
            return Err(Error::untrusted(
                "the redirect does not name the issuer that the sign-in began with; if you gave an \
                 `authorize_url`, give its `issuer` too",
            ));
        }
        if let Some(error) = parameter(redirect, "error") {
            return Err(Refusal::new(&error, parameter(redirect, "error_description").as_deref()).into());
        }
        let code =
            parameter(redirect, "code").ok_or_else(|| Error::untrusted("the redirect holds no code"))?;
        Ok(AuthorizationCode::new(code))
    }
}

impl fmt::Debug for PendingSignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingSignIn").field("scope", &self.scope).finish_non_exhaustive()
    }
}
