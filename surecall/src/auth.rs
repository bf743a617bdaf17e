//! Credentials and sign-in.
//!
//! A server on HTTP uses what a sign-in stored in the ledger, unless [`Builder::oauth`] or
//! [`Builder::bearer_token`] says otherwise.
//!
//! ```no_run
//! use surecall::{Ledger, Surecall, auth::SignIn};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let desk = Surecall::http("https://desk.example/mcp", Ledger::open("state")?).build()?;
//! let pending = desk.sign_in(SignIn::new()).await?;
//! println!("Open {}", pending.url());
//! let redirect = pending.redirected().await;
//! pending.finish(&redirect).await?;
//! # Ok(()) }
//! ```

use std::sync::Arc;

use surecall_ledger::Ledger;
pub use surecall_oauth_refresh::{
    ClientAuth, CredentialStore, Credentials, Error as AuthError, ExposeSecret, Flow, OAuth, PendingSignIn,
    PrivateKey, Refusal, Resource, SecretString, SignIn, SignedIn, SignedOut, StoreError, StoreFuture,
    StoreLock,
};
use surecall_tower_layers::RefreshLayer;
use tower::{
    layer::util::Identity,
    util::{Either, option_layer},
};

use crate::{Builder, Error, Surecall, endpoint::Endpoint};

/// The builder's settings.
#[derive(Default)]
pub(crate) struct Auth {
    source: Source,
    /// The server's name in the config file, for the `surecall login` command in verdicts.
    pub(crate) login_name: Option<String>,
    /// That file, for the same.
    pub(crate) login_config: Option<String>,
}

#[derive(Default)]
enum Source {
    #[default]
    Stored,
    OAuth(Box<OAuth>),
    Bearer(SecretString),
    Given(Credentials),
}

/// The credentials of one server. One that is not on HTTP has none.
pub(crate) struct Authorizer(Option<RefreshLayer>);

impl Builder {
    /// Gets tokens by these OAuth settings, and keeps them in the ledger.
    pub fn oauth(self, oauth: OAuth) -> Self {
        self.authorized_by(Source::OAuth(oauth.into()))
    }

    /// Sends this token with every request. It is never refreshed.
    pub fn bearer_token(self, token: impl Into<String>) -> Self {
        self.authorized_by(Source::Bearer(token.into().into()))
    }

    /// Takes tokens from credentials that you made, such as with a [`CredentialStore`] of your own.
    pub fn credentials(self, credentials: Credentials) -> Self {
        self.authorized_by(Source::Given(credentials))
    }

    fn authorized_by(mut self, source: Source) -> Self {
        self.auth.source = source;
        self
    }
}

impl Surecall {
    /// Begins a sign-in. Until it ends, calls that the server turns away are `waiting`.
    pub async fn sign_in(&self, request: SignIn) -> Result<PendingSignIn, AuthError> {
        self.credentials()?.sign_in(request).await
    }

    /// Forgets the tokens, for every process on the ledger, and asks their issuer to revoke them.
    pub async fn sign_out(&self) -> Result<SignedOut, AuthError> {
        self.credentials()?.sign_out().await
    }

    fn credentials(&self) -> Result<&Credentials, AuthError> {
        let none = || AuthError::Settings("this server has no sign-in: it takes no OAuth token".into());
        self.session.server.auth.0.as_ref().map(RefreshLayer::credentials).ok_or_else(none)
    }
}

impl Auth {
    /// What tells the account that calls run as from another. It may be a secret, so it is for digests only.
    pub(crate) fn account(&self) -> String {
        match &self.source {
            Source::Bearer(token) => token.expose_secret().into(),
            Source::OAuth(settings) => settings.identity(),
            Source::Stored | Source::Given(_) => String::new(),
        }
    }

    pub(crate) fn build(self, name: &str, endpoint: &Endpoint, ledger: &Ledger) -> Result<Authorizer, Error> {
        let Self { source, login_name, login_config } = self;
        let headers = endpoint.headers();
        let has_own_token = headers.contains_key(http::header::AUTHORIZATION);
        let oauth = |url, settings: OAuth| {
            let mut settings = settings.server_headers(headers);
            settings = login_name.into_iter().fold(settings, OAuth::login_name);
            settings = login_config.into_iter().fold(settings, OAuth::login_config);
            Credentials::oauth(url, settings, Arc::new(ledger.clone()))
        };
        let credentials = match (source, endpoint.url().map(|url| url.trim().parse())) {
            (Source::Stored, _) if has_own_token => return Ok(Authorizer(None)),
            _ if has_own_token => {
                Err(AuthError::Settings("give it a token or an Authorization header, not both".into()))
            }
            (Source::Given(credentials), _) => Ok(credentials),
            // The transport says what is wrong with a URL.
            (Source::Stored, None) | (_, Some(Err(_))) => return Ok(Authorizer(None)),
            (_, None) => Err(AuthError::Settings("only a server with one URL can be sent a token".into())),
            (Source::Stored, Some(Ok(url))) => oauth(url, OAuth::new()),
            (Source::OAuth(settings), Some(Ok(url))) => oauth(url, *settings),
            (Source::Bearer(token), Some(Ok(url))) => Credentials::bearer(&url, token.expose_secret()),
        };
        credentials
            .map(|credentials| Authorizer(Some(RefreshLayer::new(credentials))))
            .map_err(|error| Error::config(format!("server `{name}`: {error}")))
    }
}

impl Authorizer {
    pub(crate) fn layer(&self) -> Either<RefreshLayer, Identity> {
        option_layer(self.0.clone())
    }

    /// Waits until a rotated token is saved.
    pub(crate) async fn finish(&self) {
        if let Some(layer) = &self.0
            && let Err(error) = layer.credentials().settle().await
        {
            tracing::warn!(%error, "the newest token is not saved, so the next start may need a sign-in");
        }
    }
}
