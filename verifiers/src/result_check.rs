//! Checking the tool's own result.

use std::time::Duration;

use futures_util::future::BoxFuture;
use surecall_health_core::{Confidence, Finding, Pointer};

use crate::{
    Anchor, Expect, Probe, Verifier,
    verifier::{Doubt, finding, seen},
};

const METHOD: &str = "result";

/// Holds the tool's result to what was asked. It can catch a false success, but the tool's own word is no
/// evidence, so a call that passes stays `unverified`.
///
/// ```
/// # use surecall_verifiers::{Expect, ResultCheck};
/// let echoed = ResultCheck::new(Expect::new().stored("/structuredContent/state", "{/arguments/state}")?);
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ResultCheck(Expect);

impl ResultCheck {
    /// The result must meet `expect`.
    pub fn new(expect: Expect) -> Self {
        Self(expect)
    }
}

impl Verifier for ResultCheck {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(async {
            let result = probe.result.as_ref().ok_or(Doubt::new("there is no result to check"))?;
            Ok(match self.0.judge(METHOD, result.to_json(), probe.scope(), probe.since)? {
                Finding::Present(_) => Finding::Plausible(seen(METHOD, Confidence::Low)),
                other => other,
            })
        })
    }

    fn anchor(&self, _: Option<&Pointer>) -> Anchor {
        Anchor::Call
    }

    fn settle(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}
