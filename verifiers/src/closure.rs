//! A verifier from an async function.

use std::fmt;

use futures_util::{FutureExt, future::BoxFuture};
use surecall_health_core::{Finding, Pointer};

use crate::{Anchor, Probe, Verifier, verifier::present};

/// A verifier that asks `look` whether the outcome is there. An error means that it cannot tell.
///
/// The error's text may quote arguments, so it does not reach the verdict. To give a reason, or to report
/// a partial outcome, return a [`Finding`] in place of the `bool`.
///
/// ```
/// # use surecall_verifiers::{Probe, from_fn};
/// let exported = from_fn(|probe: Probe| async move {
///     let id = probe.call.arguments().get("id").and_then(|id| id.as_i64()).ok_or("no id")?;
///     tokio::fs::try_exists(format!("exports/{id}.csv")).await.map_err(|_| "unreadable")
/// });
/// ```
pub fn from_fn<F, Fut, T, E>(look: F) -> FromFn<F>
where
    F: Fn(Probe) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T, E>> + Send + 'static,
    T: sealed::Answer,
{
    FromFn { look, anchor: Anchor::None }
}

/// See [`from_fn`].
#[derive(Clone)]
pub struct FromFn<F> {
    look: F,
    anchor: Anchor,
}

impl<F> FromFn<F> {
    /// Your word that the function finds only what this call did, because it goes by the result or the
    /// idempotency key. It is then not asked before the write.
    #[must_use]
    pub fn anchored(self) -> Self {
        Self { anchor: Anchor::Call, ..self }
    }
}

impl<F, Fut, T, E> Verifier for FromFn<F>
where
    F: Fn(Probe) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T, E>> + Send + 'static,
    T: sealed::Answer,
{
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        let failed = |_| Finding::CannotTell("its function returned an error".into());
        (self.look)(probe.clone()).map(move |answer| answer.map_or_else(failed, T::finding)).boxed()
    }

    fn anchor(&self, _: Option<&Pointer>) -> Anchor {
        self.anchor
    }
}

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").field("anchor", &self.anchor).finish_non_exhaustive()
    }
}

mod sealed {
    use super::{Finding, present};

    /// A `bool` or a [`Finding`].
    pub trait Answer {
        fn finding(self) -> Finding;
    }

    impl Answer for bool {
        fn finding(self) -> Finding {
            if self { present("function") } else { Finding::Absent }
        }
    }

    impl Answer for Finding {
        fn finding(self) -> Finding {
            self
        }
    }
}
