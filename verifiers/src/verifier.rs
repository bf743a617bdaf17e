//! What every verifier is asked, and must answer.

use futures_util::future::BoxFuture;
use surecall_health_core::{Call, Finding, Object, Timestamp};

/// Looks at the destination of a call, once. The verify layer does the settling and the deciding.
pub trait Verifier: Send + Sync + 'static {
    /// Takes one look. It must change nothing.
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding>;

    /// What ties its evidence to one call. `key` is where the call holds its idempotency key, if anywhere.
    fn anchor(&self, key: Option<&surecall_health_core::Pointer>) -> Anchor {
        let _ = key;
        Anchor::None
    }
}

/// Whether a verifier can tell this call's record from an older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// It cannot, so the verify layer also looks before the write.
    None,
    /// It can: by the record's time, the call's result or its idempotency key.
    Call,
}

/// The call whose outcome is in question.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The call as it was sent, with its idempotency key.
    pub call: Call,
    /// The tool's result, if it reported success.
    pub result: Option<Object>,
    /// When the operation began. Older evidence verifies nothing.
    pub since: Timestamp,
}

impl Probe {
    /// A question about `call`, which began at `since`.
    pub fn new(call: Call, result: Option<Object>, since: Timestamp) -> Self {
        Self { call, result, since }
    }
}
