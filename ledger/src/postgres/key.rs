//! Encrypts credentials, so that the database and its backups hold no usable token.

use std::{env, fmt, str::FromStr};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use secrecy::{ExposeSecret, SecretString};

use crate::error::{LedgerError, Result};

const MALFORMED: LedgerError =
    LedgerError::Setting("SURECALL_STATE_KEY must be 64 hex digits; `openssl rand -hex 32` makes them");

/// The AES-256-GCM key for the credentials in a Postgres state, written as 64 hex digits.
///
/// ```
/// # use surecall_ledger::StateKey;
/// assert!("5f".repeat(32).parse::<StateKey>().is_ok());
/// assert!("hunter2".parse::<StateKey>().is_err());
/// ```
pub struct StateKey(RandomizedNonceKey);

impl StateKey {
    /// The key in `SURECALL_STATE_KEY`, if that is set.
    pub fn from_env() -> Result<Option<Self>> {
        let text = env::var_os("SURECALL_STATE_KEY").filter(|text| !text.is_empty());
        text.map(|text| text.to_string_lossy().parse()).transpose()
    }

    /// The ciphertext, then its nonce. The name is bound in, so a row cannot be moved to another server's.
    pub(crate) fn seal(&self, name: &str, secret: &SecretString) -> Result<Vec<u8>> {
        let mut sealed = secret.expose_secret().as_bytes().to_vec();
        let nonce = self.0.seal_in_place_append_tag(Aad::from(name), &mut sealed);
        sealed.extend(
            nonce.map_err(|_| LedgerError::Setting("the credentials could not be encrypted"))?.as_ref(),
        );
        Ok(sealed)
    }

    pub(crate) fn open(&self, name: &str, mut sealed: Vec<u8>) -> Result<SecretString> {
        let opened = sealed.split_last_chunk_mut::<NONCE_LEN>().and_then(|(ciphertext, nonce)| {
            let text = self.0.open_in_place(Nonce::from(&*nonce), Aad::from(name), ciphertext).ok()?;
            str::from_utf8(text).ok().map(SecretString::from)
        });
        opened.ok_or(LedgerError::Setting(
            "the stored credentials were encrypted under another SURECALL_STATE_KEY; set that one, or sign \
             in again",
        ))
    }
}

impl FromStr for StateKey {
    type Err = LedgerError;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = hex::decode(text.trim_start_matches('\u{feff}').trim()).map_err(|_| MALFORMED)?;
        RandomizedNonceKey::new(&AES_256_GCM, &bytes).map(Self).map_err(|_| MALFORMED)
    }
}

impl fmt::Debug for StateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StateKey(..)")
    }
}
