//! Client authentication by a signed assertion (RFC 7523).

use std::fmt;

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use oauth2::CsrfToken;
use serde_json::json;

use crate::Error;

const LIFETIME_SECONDS: i64 = 300;

/// The key that a client proves itself with, in place of a secret.
#[derive(Clone)]
pub struct PrivateKey {
    key: EncodingKey,
    header: Header,
}

impl PrivateKey {
    /// Reads an RSA key, or a P-256, P-384 or Ed25519 key in PKCS #8, and signs with RS256, ES256, ES384
    /// or EdDSA to suit.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        let pem = pem.trim_start_matches('\u{feff}').as_bytes();
        let candidates = [
            (EncodingKey::from_rsa_pem(pem), Algorithm::RS256),
            (EncodingKey::from_ec_pem(pem), Algorithm::ES256),
            (EncodingKey::from_ec_pem(pem), Algorithm::ES384),
            (EncodingKey::from_ed_pem(pem), Algorithm::EdDSA),
        ];
        candidates
            .into_iter()
            .filter_map(|(key, algorithm)| Some(Self { key: key.ok()?, header: Header::new(algorithm) }))
            .find(Self::can_sign)
            .ok_or_else(|| {
                Error::settings(
                    "the private key is not an unencrypted RSA, P-256, P-384 or Ed25519 key in PEM; \
                     `openssl pkcs8 -topk8 -nocrypt` converts one",
                )
            })
    }

    /// Signs with another algorithm that suits the key, such as `PS256`.
    pub fn algorithm(mut self, name: &str) -> Result<Self, Error> {
        let unsuited = || Error::settings(format!("the private key cannot sign with {name:?}"));
        self.header.alg = name.parse().map_err(|_| unsuited())?;
        self.can_sign().then_some(self).ok_or_else(unsuited)
    }

    /// Names the key in each assertion's `kid`.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.header.kid = Some(id.into());
        self
    }

    fn can_sign(&self) -> bool {
        self.assertion("", "", Timestamp::UNIX_EPOCH).is_ok()
    }

    pub(crate) fn assertion(&self, client_id: &str, audience: &str, now: Timestamp) -> Result<String, Error> {
        let now = now.as_second();
        let claims = json!({
            "iss": client_id,
            "sub": client_id,
            "aud": audience,
            "iat": now,
            "exp": now + LIFETIME_SECONDS,
            "jti": CsrfToken::new_random(),
        });
        jsonwebtoken::encode(&self.header, &claims, &self.key)
            .map_err(|error| Error::settings(format!("the private key cannot sign: {error}")))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.key.as_bytes()
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey").field("algorithm", &self.header.alg).finish_non_exhaustive()
    }
}
