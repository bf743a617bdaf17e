//! Ids for what the ledger keeps.

use std::hash::{BuildHasher, RandomState};

use surecall_health_core::Timestamp;

/// Crockford's base 32, which leaves out the letters that people misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// A new id: 16 lower-case letters and digits. It is unique, but no secret.
///
/// ```
/// assert_ne!(surecall_ledger::new_id(), surecall_ledger::new_id());
/// ```
pub fn new_id() -> String {
    // The time comes first so that ids made together share a page of the index, and so of a commit.
    let tick = Timestamp::now().as_millisecond().unsigned_abs();
    digits(tick, 7).chain(digits(random(), 9)).collect()
}

/// A number that no other process will come up with, whatever it has seeded its generators with.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn digits(number: u64, count: u32) -> impl Iterator<Item = char> {
    (0..count).rev().map(move |place| char::from(ALPHABET[(number >> (5 * place)) as usize % 32]))
}
