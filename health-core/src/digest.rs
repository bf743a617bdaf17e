//! Keyed digests, which let the ledger recognise arguments that it does not keep.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, ser::Error};

/// The secret that a ledger's digests are made with. Without it, short arguments cannot be guessed.
///
/// ```
/// # use surecall_health_core::DigestKey;
/// let key = DigestKey::new([7; 32]);
/// assert_ne!(key.digest(["ab", "c"]), key.digest(["a", "bc"]));
/// ```
#[derive(Clone)]
pub struct DigestKey([u8; 32]);

impl DigestKey {
    /// A key from random bytes.
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The digest of a sequence of parts. Where one part ends and the next begins counts.
    pub fn digest(&self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        for part in parts {
            let part = part.as_ref();
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Digest(hasher.finalize().into())
    }
}

impl fmt::Debug for DigestKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DigestKey(..)")
    }
}

/// A BLAKE3 digest, written as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(serialize_with = "as_hex", deserialize_with = "hex::deserialize")] pub [u8; 32]);

/// Unlike `hex::serialize`, this allocates nothing.
fn as_hex<S: serde::Serializer>(bytes: &[u8; 32], serializer: S) -> Result<S::Ok, S::Error> {
    let mut digits = [0; 64];
    hex::encode_to_slice(bytes, &mut digits).map_err(S::Error::custom)?;
    serializer.serialize_str(str::from_utf8(&digits).map_err(S::Error::custom)?)
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
