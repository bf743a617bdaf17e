//! What every verifier is asked, and must answer.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use surecall_health_core::{
    Baseline, Call, Confidence, Finding, Object, Pointer, RenderError, Timestamp, Verification,
};

/// Looks at the destination of a call, once. The verify layer does the settling and the deciding.
pub trait Verifier: Send + Sync + 'static {
    /// Takes one look. It must change nothing.
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding>;

    /// What ties its evidence to one call. `key` is where the call holds its idempotency key, if anywhere.
    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        let _ = key;
        Anchor::None
    }

    /// Before the write: whether what a later look finds can be put down to it.
    fn baseline<'a>(&'a self, probe: &'a Probe, key: Option<&'a Pointer>) -> BoxFuture<'a, Baseline> {
        match self.anchor(key) {
            Anchor::Call => std::future::ready(Baseline::Clear).boxed(),
            anchor => Box::pin(async move {
                let before = Baseline::from_look(&self.look(probe).await);
                if before == Baseline::Unknown { anchor.unseen_baseline() } else { before }
            }),
        }
    }

    /// How long to keep looking if the user does not say, where the usual time would be wrong.
    fn settle(&self) -> Option<Duration> {
        None
    }

    /// The tools that it calls on the same server. Each must be a listed read that needs no approval.
    fn tools(&self) -> Vec<&str> {
        Vec::new()
    }
}

impl Verifier for Arc<dyn Verifier> {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        (**self).look(probe)
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        (**self).anchor(key)
    }

    fn baseline<'a>(&'a self, probe: &'a Probe, key: Option<&'a Pointer>) -> BoxFuture<'a, Baseline> {
        (**self).baseline(probe, key)
    }

    fn settle(&self) -> Option<Duration> {
        (**self).settle()
    }

    fn tools(&self) -> Vec<&str> {
        (**self).tools()
    }
}

/// Whether a verifier can tell this call's record from an older one, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Anchor {
    /// It cannot, so the verify layer also looks before the write.
    None,
    /// By the record's time. Clocks differ, so the verify layer also looks for one from just before the write.
    Time,
    /// It can: by the call's result or its idempotency key.
    Call,
}

impl Anchor {
    /// The baseline when no look before the write could tell. A record's time still can.
    pub fn unseen_baseline(self) -> Baseline {
        if self == Self::None { Baseline::Unknown } else { Baseline::Clear }
    }

    /// The anchor of a lookup whose templates use `pointers`.
    pub(crate) fn of<'a>(mut pointers: impl Iterator<Item = &'a Pointer>, key: Option<&Pointer>) -> Self {
        let ties = |pointer: &Pointer| Some(pointer) == key || is_into_result(pointer);
        if pointers.any(ties) { Self::Call } else { Self::None }
    }
}

fn is_into_result(pointer: &Pointer) -> bool {
    pointer.steps().next().is_some_and(|root| root == "result")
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

    /// What templates are filled from: the call's `arguments` and `_meta`, and its `result`.
    pub fn scope(&self) -> Object {
        let mut scope = Object::new().with("arguments", self.call.arguments());
        if let Some(meta) = self.call.params().get("_meta") {
            scope.set("_meta", meta.clone());
        }
        if let Some(result) = &self.result {
            scope.set("result", result.to_json());
        }
        scope
    }

    /// The scope for a lookup that uses `pointers`. One that goes by the result needs that value even if
    /// it is marked optional: without it, nothing would tie the evidence to this call.
    pub(crate) fn scope_for<'a>(&self, pointers: impl Iterator<Item = &'a Pointer>) -> Result<Object, Doubt> {
        let scope = self.scope();
        let ties: Vec<_> = pointers.filter(|pointer| is_into_result(pointer)).collect();
        match ties.first() {
            Some(_) if self.result.is_none() => {
                Err(Doubt::new("it goes by the tool's result, and there is none"))
            }
            Some(&first) if ties.iter().all(|tie| tie.select(&scope).iter().all(|value| value.is_null())) => {
                Err(RenderError::Missing(first.clone()).into())
            }
            _ => Ok(scope),
        }
    }
}

/// Why a look cannot tell, so that `?` can end it.
#[derive(Debug)]
pub(crate) struct Doubt(pub(crate) String);

impl Doubt {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }
}

impl From<RenderError> for Doubt {
    fn from(error: RenderError) -> Self {
        Self(error.to_string())
    }
}

/// Boxes a look that may end in doubt.
pub(crate) fn finding<'a>(
    look: impl Future<Output = Result<Finding, Doubt>> + Send + 'a,
) -> BoxFuture<'a, Finding> {
    look.map(|looked| looked.unwrap_or_else(|Doubt(why)| Finding::CannotTell(why))).boxed()
}

/// Evidence that `method` has just seen.
pub(crate) fn seen(method: &str, confidence: Confidence) -> Verification {
    Verification::new(method, confidence, Timestamp::now())
}

/// The destination itself has just shown the outcome to `method`.
pub(crate) fn present(method: &str) -> Finding {
    Finding::Present(seen(method, Confidence::High))
}

/// The call promises nothing to look for.
pub(crate) fn skipped() -> Finding {
    Finding::Plausible(seen("skipped", Confidence::Low))
}
