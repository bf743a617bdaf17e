//! The handle that calls take their tokens from.

use std::{fmt, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use surecall_health_core::{Code, Token};
use url::Url;

use crate::{CredentialStore, Denial, Error, OAuth, denial::Remedy, keeper::Keeper, reach::require_secure};

/// A token that is rejected later than this after its refresh may simply have been revoked.
const FRESH_FOR: SignedDuration = SignedDuration::from_secs(30);

/// The credentials for one server. Clones share them, and one refresh serves all.
///
/// ```
/// # use surecall_oauth_refresh::Credentials;
/// let credentials = Credentials::bearer(&"https://desk.example/mcp".parse()?, "api-key")?;
/// let lease = credentials.ready().expect("a fixed token is always ready");
/// assert_eq!(lease.token().unwrap().header(), "Bearer api-key");
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Credentials(pub(crate) Source);

#[derive(Clone)]
pub(crate) enum Source {
    Fixed(Token),
    OAuth(Arc<Keeper>),
}

/// The token for one attempt, and which issue of the credentials it is from.
#[derive(Clone, Debug)]
pub struct Lease {
    token: Option<Token>,
    grant: u64,
    /// When the token was issued, if this call waited for it.
    renewed_at: Option<Timestamp>,
}

impl Lease {
    pub(crate) fn new(token: Option<Token>, grant: u64) -> Self {
        Self { token, grant, renewed_at: None }
    }

    pub(crate) fn renewed_at(self, renewed_at: Option<Timestamp>) -> Self {
        Self { renewed_at, ..self }
    }

    fn is_fresh(&self, keeper: &Keeper) -> bool {
        self.renewed_at.is_some_and(|at| keeper.settings.now().duration_since(at).abs() <= FRESH_FOR)
    }

    /// The token. There is none before a sign-in, which the server may never ask for.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }
}

impl Credentials {
    /// A fixed bearer token for `server`.
    pub fn bearer(server: &Url, token: &str) -> Result<Self, Error> {
        require_secure(server)?;
        let unfit = || Error::settings("the bearer token has characters that a header cannot carry");
        Ok(Self(Source::Fixed(Token::bearer(token).ok_or_else(unfit)?)))
    }

    /// OAuth credentials for `server`, kept in `store`. Nothing is read or sent until they are used.
    pub fn oauth(server: Url, settings: OAuth, store: Arc<dyn CredentialStore>) -> Result<Self, Error> {
        settings.check(&server)?;
        Ok(Self(Source::OAuth(Arc::new(Keeper::new(server, settings, store)))))
    }

    /// The token to send, if nothing must be read or refreshed first. It takes no lock and does no I/O.
    pub fn ready(&self) -> Option<Lease> {
        match &self.0 {
            Source::Fixed(token) => Some(Lease::new(Some(token.clone()), 0)),
            Source::OAuth(keeper) => keeper.ready(),
        }
    }

    /// The token to send, refreshed first if it is known to be near its end.
    pub async fn lease(&self) -> Result<Lease, Denial> {
        match &self.0 {
            Source::Fixed(token) => Ok(Lease::new(Some(token.clone()), 0)),
            Source::OAuth(keeper) => keeper.lease().await,
        }
    }

    /// A token in place of one that the server rejected.
    ///
    /// However many tasks and processes ask, there is one refresh, and it is finished and saved even if
    /// this future is dropped. A token that was itself just refreshed is not replaced.
    pub async fn renew(&self, rejected: &Lease) -> Result<Lease, Denial> {
        match &self.0 {
            Source::OAuth(keeper) if !rejected.is_fresh(keeper) => keeper.renew(rejected.grant).await,
            _ => Err(self.give_up(rejected).await),
        }
    }

    /// Notes that the server rejected even a renewed token, which pauses refreshes for a minute.
    pub async fn give_up(&self, rejected: &Lease) -> Denial {
        let Source::OAuth(keeper) = &self.0 else {
            return Remedy::ReplaceToken.for_token(Code::InvalidToken, "the server rejects the token");
        };
        let problem = "the server rejects even a new token";
        if rejected.is_fresh(keeper) {
            keeper.distrust(rejected.grant, problem).await;
        }
        keeper.unless_signing_in(keeper.remedy.for_token(Code::InvalidToken, problem)).await
    }

    /// Says how a person can grant a missing scope. Nothing is asked of the authorization server.
    pub async fn lacking(&self, scope: Option<&str>) -> Denial {
        let Source::OAuth(keeper) = &self.0 else { return Remedy::ReplaceToken.for_scope(scope) };
        keeper.expect_sign_in();
        keeper.unless_signing_in(keeper.remedy.for_scope(scope)).await
    }

    /// Adds to the cause of a redirect what to do if it was for a sign-in. Nothing is refreshed.
    pub fn redirected(&self, cause: &str) -> Denial {
        match &self.0 {
            Source::Fixed(_) => Remedy::ReplaceToken.for_token(Code::Redirected, cause),
            Source::OAuth(keeper) => keeper.remedy.for_token(Code::Redirected, cause),
        }
    }

    /// Waits until a refresh under way is finished and saved. Call it before the process ends.
    ///
    /// An error means that a new token is in memory only.
    pub async fn settle(&self) -> Result<(), Error> {
        match &self.0 {
            Source::Fixed(_) => Ok(()),
            Source::OAuth(keeper) => keeper.settle().await,
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Fixed(_) => f.write_str("Credentials(bearer)"),
            Source::OAuth(keeper) => f.debug_tuple("Credentials").field(&keeper.settings).finish(),
        }
    }
}
