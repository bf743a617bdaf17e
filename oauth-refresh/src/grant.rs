//! The record that is stored for one server: its tokens, and where they came from.

use std::time::Duration;

use jiff::Timestamp;
use oauth2::{AccessToken, RefreshToken, TokenResponse, basic::BasicTokenResponse};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{OAuth, discovery::Discovered, reach::Reach, registration::Client};

/// How long before its expiry a token is renewed, at most.
const MARGIN: Duration = Duration::from_secs(60);
/// No token is renewed by the clock sooner than this, or an `expires_in` of 0 would loop.
const SHORTEST_USE: Duration = Duration::from_secs(2);
/// How long refreshes stop after a refusal.
const COOL_DOWN: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// Differs for each issue of tokens, even if the server hands out the same ones again.
    pub(crate) id: u64,
    pub(crate) access: Option<AccessToken>,
    pub(crate) refresh: Option<RefreshToken>,
    pub(crate) issued_at: Option<Timestamp>,
    pub(crate) renew_at: Option<Timestamp>,
    pub(crate) expires_at: Option<Timestamp>,
    /// The scopes that were asked for.
    pub(crate) asked: Option<String>,
    /// The scopes that were granted.
    pub(crate) scope: Option<String>,
    pub(crate) issuer: Option<Issuer>,
    pub(crate) pause: Option<Pause>,
}

/// Who issued a grant. Its tokens go back there only, whatever the server's metadata says later.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Issuer {
    pub(crate) name: Option<String>,
    pub(crate) token_url: Url,
    pub(crate) revocation_url: Option<Url>,
    pub(crate) reach: Reach,
    pub(crate) resource: String,
    pub(crate) client: Client,
}

/// Stops every process from refreshing for a while.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) cause: String,
    until: Timestamp,
    /// Corrected settings deserve a try at once.
    settings: String,
}

impl Grant {
    /// The grant before anything is stored.
    pub(crate) fn first(settings: &OAuth) -> Self {
        let (access, refresh) = (settings.access_token.clone(), settings.refresh_token.clone());
        Self { access, refresh, ..Self::default() }
    }

    /// This grant with the tokens of `reply`. What the reply leaves out is kept.
    pub(crate) fn renewed(self, reply: &BasicTokenResponse, now: Timestamp) -> Self {
        let after = |wait: Duration| now.checked_add(wait).ok();
        let life = reply.expires_in();
        let scope =
            reply.scopes().map(|scopes| scopes.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" "));
        Self {
            id: fastrand::u64(1..),
            access: Some(reply.access_token().clone()),
            refresh: reply.refresh_token().cloned().or(self.refresh),
            issued_at: Some(now),
            renew_at: life.and_then(|life| after((life - MARGIN.min(life / 4)).max(SHORTEST_USE))),
            expires_at: life.and_then(after),
            scope: scope.or(self.scope),
            pause: None,
            ..self
        }
    }

    pub(crate) fn paused(self, cause: String, settings: &OAuth) -> Self {
        let pause = Pause { cause, until: settings.now() + COOL_DOWN, settings: settings.fingerprint() };
        Self { pause: Some(pause), ..self }
    }

    pub(crate) fn pause(&self, settings: &OAuth) -> Option<&Pause> {
        let now = settings.now();
        // A pause that ends too far ahead was made before the clock was set back.
        let lasts = |pause: &&Pause| now < pause.until && pause.until <= now + COOL_DOWN;
        self.pause.as_ref().filter(lasts).filter(|pause| pause.settings == settings.fingerprint())
    }

    /// Whether the access token is missing, or near its end.
    pub(crate) fn is_due(&self, settings: &OAuth) -> bool {
        self.access.is_none() || self.renew_at.is_some_and(|at| at <= settings.now())
    }

    pub(crate) fn is_expired(&self, settings: &OAuth) -> bool {
        self.access.is_none() || self.expires_at.is_some_and(|at| at <= settings.now())
    }
}

impl Issuer {
    pub(crate) fn new(discovered: Discovered, client: Client) -> Self {
        let Discovered { metadata, reach, resource, .. } = discovered;
        let (name, token_url) = (metadata.issuer, metadata.token_endpoint);
        Self { name, token_url, revocation_url: metadata.revocation_endpoint, reach, resource, client }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn renewal_comes_ahead_of_expiry_and_never_at_once() {
        for (expires_in, renew_at, expires_at) in [
            (json!(3600), Some(3540), Some(3600)),
            (json!(20), Some(15), Some(20)),
            (json!(0), Some(2), Some(0)),
            (json!(null), None, None),
            (json!(u64::MAX), None, None),
        ] {
            let reply = json!({"access_token": "a", "token_type": "bearer", "expires_in": expires_in});
            let grant =
                Grant::default().renewed(&serde_json::from_value(reply).unwrap(), Timestamp::UNIX_EPOCH);
            let seconds = [grant.renew_at, grant.expires_at].map(|at| at.map(Timestamp::as_second));
            assert_eq!(seconds, [renew_at, expires_at], "expires_in {expires_in}");
        }
    }
}
