//! Checks a JWT against its issuer's keys.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Validation,
    jwk::{Jwk, PublicKeyUse},
};
use serde_json::Value;
use surecall::config::listen::Jwt;
use tokio::{sync::Mutex, time::Instant};

use super::response::Refusal;

/// A key that the issuer has withdrawn stops working after this long.
const SHELF_LIFE: Duration = Duration::from_secs(5 * 60);
/// Anyone can make up a key id, so the issuer is asked no more often than this.
const COOL_DOWN: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const DOCUMENT_SIZE: usize = 1 << 20;
/// Allowed for clocks that differ, in seconds.
const LEEWAY: u64 = 30;

pub(crate) struct Issuer {
    settings: Jwt,
    keys: ArcSwapOption<Keys>,
    last_asked: Mutex<Option<Instant>>,
}

struct Keys {
    keys: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

impl Keys {
    fn named<'a>(&'a self, id: Option<&'a str>) -> impl Iterator<Item = &'a DecodingKey> {
        self.keys.iter().filter(move |(name, _)| id.is_none() || name.as_deref() == id).map(|(_, key)| key)
    }
}

impl Issuer {
    pub(crate) fn new(settings: Jwt) -> Self {
        Self { settings, keys: ArcSwapOption::empty(), last_asked: Mutex::default() }
    }

    /// Whether `settings` accept the same tokens, for the same agents.
    pub(super) fn is(&self, settings: &Jwt) -> bool {
        let (ours, theirs) = (&self.settings, settings);
        (&ours.issuer, &ours.audience, &ours.jwks_url, &ours.agent_claim)
            == (&theirs.issuer, &theirs.audience, &theirs.jwks_url, &theirs.agent_claim)
    }

    /// The agent that `token` names, if it is valid.
    pub(super) async fn agent(&self, token: &str) -> Result<Option<Arc<str>>, Refusal> {
        let claims = self.claims(token).await.unwrap_or_default();
        match claims[self.settings.agent_claim.as_deref().unwrap_or("sub")].as_str() {
            Some(name) if !name.is_empty() => Ok(Some(name.into())),
            _ if self.keys.load().is_none() && jsonwebtoken::decode_header(token).is_ok() => {
                Err(Refusal::busy("the issuer's keys cannot be read"))
            }
            _ => Ok(None),
        }
    }

    /// The claims of `token`, if the issuer signed it for this audience and its time has not run out.
    pub(crate) async fn claims(&self, token: &str) -> Option<Value> {
        let id = jsonwebtoken::decode_header(token).ok()?.kid;
        let keys = self.keys(id.as_deref()).await?;
        keys.named(id.as_deref()).find_map(|key| {
            let mut rules = Validation::new_for_family(key.family());
            rules.set_required_spec_claims(&["exp", "iss", "aud"]);
            rules.set_issuer(&[&self.settings.issuer]);
            rules.set_audience(&[&self.settings.audience]);
            (rules.validate_nbf, rules.leeway) = (true, LEEWAY);
            Some(jsonwebtoken::decode(token, key, &rules).ok()?.claims)
        })
    }

    /// While the issuer is away, the keys that it last gave stay in use.
    async fn keys(&self, id: Option<&str>) -> Option<Arc<Keys>> {
        let known = self.keys.load_full().filter(|keys| keys.named(id).next().is_some());
        let mut last_asked = match (known, self.last_asked.try_lock()) {
            (Some(keys), asking) if keys.fetched.elapsed() < SHELF_LIFE || asking.is_err() => {
                return Some(keys);
            }
            (_, Ok(last_asked)) => last_asked,
            (_, Err(_)) => self.last_asked.lock().await,
        };
        if last_asked.is_none_or(|asked| asked.elapsed() >= COOL_DOWN) {
            *last_asked = Some(Instant::now());
            match self.fetch().await {
                Ok(keys) => self.keys.store(Some(keys.into())),
                Err(error) => tracing::warn!("the issuer's keys cannot be read: {error}"),
            }
            *last_asked = Some(Instant::now());
        }
        self.keys.load_full()
    }

    async fn fetch(&self) -> Result<Keys, tower::BoxError> {
        let url = match &self.settings.jwks_url {
            Some(url) => url.clone(),
            None => {
                let issuer = self.settings.issuer.trim_end_matches('/');
                let metadata = document(&format!("{issuer}/.well-known/openid-configuration")).await?;
                let url = metadata["jwks_uri"].as_str().filter(|url| Jwt::is_safe_source(url));
                url.ok_or("the issuer names no https `jwks_uri`; set `jwks_url`")?.to_owned()
            }
        };
        let set = document(&url).await?;
        let keys = set["keys"].as_array().ok_or("the document is not a key set")?.iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            // A secret key that is published lets anyone sign.
            let usable =
                DecodingKey::from_jwk(&key).ok().filter(|it| it.family() != AlgorithmFamily::Hmac)?;
            (key.common.public_key_use != Some(PublicKeyUse::Encryption))
                .then_some((key.common.key_id, usable))
        });
        Ok(Keys { keys: keys.collect(), fetched: Instant::now() })
    }
}

/// A small JSON document of an issuer.
pub(crate) async fn document(url: &str) -> Result<Value, tower::BoxError> {
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
    let client = if url.starts_with("http:") { client.no_proxy() } else { client };
    let request = client.user_agent(concat!("surecall/", env!("CARGO_PKG_VERSION"))).build()?.get(url);
    let response = request.send().await.and_then(reqwest::Response::error_for_status);
    let body = reqwest::Body::from(response.map_err(reqwest::Error::without_url)?);
    Ok(serde_json::from_slice(&Limited::new(body, DOCUMENT_SIZE).collect().await?.to_bytes())?)
}
