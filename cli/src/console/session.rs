//! Signed cookies. The console keeps no sessions itself, so any replica can serve any request.

use std::time::Duration;

use http::{HeaderMap, header::COOKIE};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use oauth2::CsrfToken;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use super::view::Problem;

/// What a cookie can hold. One kind never passes for another.
pub(super) trait Sealed: Serialize + DeserializeOwned {
    const KIND: &str;
    const LIFE: Duration;
}

/// A person who has signed in.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) name: String,
    /// Those of their groups that the config mentions.
    pub(super) groups: Vec<String>,
    /// Every form sends this back.
    pub(super) csrf: String,
}

impl Sealed for Session {
    const KIND: &str = "session";
    const LIFE: Duration = Duration::from_secs(8 * 60 * 60);
}

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: u64,
    held: T,
}

pub(super) struct Cookies {
    keys: (EncodingKey, DecodingKey),
    prefix: String,
    attributes: String,
}

impl Cookies {
    pub(super) fn new(secret: &str, url: &Url) -> jsonwebtoken::errors::Result<Self> {
        let (prefix, secure) = match url.scheme() {
            "https" => ("__Host-surecall".into(), "; Secure"),
            // Browsers share cookies among the ports of a host.
            _ => (format!("surecall-{}", url.port().unwrap_or(80)), ""),
        };
        let attributes = format!("Path={}; HttpOnly; SameSite=Lax{secure}", url.path());
        let keys =
            (EncodingKey::from_secret(secret.as_bytes())?, DecodingKey::from_secret(secret.as_bytes())?);
        Ok(Self { keys, prefix, attributes })
    }

    /// The `Set-Cookie` that stores `held`.
    pub(super) fn set<T: Sealed>(&self, held: T) -> Result<String, Problem> {
        let (aud, life) = (self.name::<T>(), T::LIFE.as_secs());
        let claims = Claims { aud, exp: jsonwebtoken::get_current_timestamp() + life, held };
        let value = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.keys.0);
        Ok(format!(
            "{}={}; Max-Age={life}; {}",
            claims.aud,
            value.map_err(Problem::internal)?,
            self.attributes
        ))
    }

    /// The `Set-Cookie` that removes a `T`.
    pub(super) fn clear<T: Sealed>(&self) -> String {
        format!("{}=; Max-Age=0; {}", self.name::<T>(), self.attributes)
    }

    /// The `T` that a request carries, if this console sealed it and it has not expired.
    pub(super) fn get<T: Sealed>(&self, headers: &HeaderMap) -> Option<T> {
        let (name, mut rules) = (self.name::<T>(), Validation::new(Algorithm::HS256));
        rules.set_required_spec_claims(&["exp", "aud"]);
        rules.set_audience(&[&name]);
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let mut values = cookies.filter(|(found, _)| *found == name).map(|(_, value)| value);
        let token =
            values.find_map(|value| jsonwebtoken::decode::<Claims<T>>(value, &self.keys.1, &rules).ok());
        Some(token?.claims.held)
    }

    fn name<T: Sealed>(&self) -> String {
        format!("{}-{}", self.prefix, T::KIND)
    }
}

/// 256 random bits, fit for a URL.
pub(super) fn random() -> String {
    CsrfToken::new_random_len(32).into_secret()
}

/// Compares secrets in constant time.
pub(super) fn same(one: &str, other: &str) -> bool {
    blake3::hash(one.as_bytes()) == blake3::hash(other.as_bytes())
}
