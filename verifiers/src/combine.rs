//! Verifiers made of other verifiers.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use surecall_health_core::{Baseline, Finding, Pointer, TemplateError, Verification};

use crate::{Anchor, Probe, Source, Verifier, verifier::skipped};

/// Every member must see its part of the outcome. If only some do, the outcome is partial.
///
/// ```
/// # use surecall_verifiers::{All, File};
/// let moved = All::of(File::new("notes", "{/arguments/source}")?.gone())
///     .and(File::new("notes", "{/arguments/destination}")?.any_age());
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct All(Members);

/// One member that sees the outcome is enough. They are asked in order, so put the cheapest first.
///
/// ```
/// # use surecall_verifiers::{Any, File, Human};
/// let filed = Any::of(File::new("outbox", "{/arguments/name}")?).or(Human);
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Any(Members);

impl All {
    /// Starts with `first`.
    pub fn of(first: impl Verifier) -> Self {
        Self(Members(vec![Arc::new(first)]))
    }

    /// Adds `next`.
    #[must_use]
    pub fn and(mut self, next: impl Verifier) -> Self {
        self.0.0.push(Arc::new(next));
        self
    }
}

impl Any {
    /// Starts with `first`.
    pub fn of(first: impl Verifier) -> Self {
        Self(Members(vec![Arc::new(first)]))
    }

    /// Adds `next`.
    #[must_use]
    pub fn or(mut self, next: impl Verifier) -> Self {
        self.0.0.push(Arc::new(next));
        self
    }
}

#[derive(Clone)]
struct Members(Vec<Arc<dyn Verifier>>);

impl Members {
    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.0.iter().map(|member| member.anchor(key)).min().unwrap_or(Anchor::None)
    }

    async fn baselines(&self, probe: &Probe, key: Option<&Pointer>) -> Vec<Baseline> {
        join_all(self.0.iter().map(|member| member.baseline(probe, key))).await
    }

    /// The longest that a member asks for. One that asks for none does not cut the others' usual time.
    fn settle(&self) -> Option<Duration> {
        let longest = self.0.iter().filter_map(Verifier::settle).max()?;
        (!longest.is_zero() || self.0.iter().all(|member| member.settle().is_some())).then_some(longest)
    }

    fn tools(&self) -> Vec<&str> {
        self.0.iter().flat_map(Verifier::tools).collect()
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} members", self.0.len())
    }
}

fn all_of(findings: Vec<Finding>) -> Finding {
    let (mut present, mut plausible, mut absent, mut partial) = (Vec::new(), None, 0, None);
    for finding in findings {
        match finding {
            Finding::Present(seen) => present.push(seen),
            Finding::Plausible(seen) => plausible = Some(seen),
            Finding::Absent => absent += 1,
            Finding::Partial(what) => partial = Some(what),
            doubt => return doubt,
        }
    }
    let methods: Vec<_> = present.iter().map(|seen| seen.method.as_str()).collect();
    match (partial, present.iter().min_by_key(|seen| seen.confidence)) {
        (Some(what), _) => Finding::Partial(what),
        (None, Some(_)) if absent > 0 => {
            Finding::Partial(format!("{absent} of {} verifiers found nothing", absent + present.len()))
        }
        (None, Some(weakest)) => {
            Finding::Present(Verification::new(methods.join("+"), weakest.confidence, weakest.evidence_time))
        }
        (None, None) => plausible.filter(|_| absent == 0).map_or(Finding::Absent, Finding::Plausible),
    }
}

impl Verifier for All {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        Box::pin(async { all_of(join_all(self.0.0.iter().map(|member| member.look(probe))).await) })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.0.anchor(key)
    }

    fn baseline<'a>(&'a self, probe: &'a Probe, key: Option<&'a Pointer>) -> BoxFuture<'a, Baseline> {
        Box::pin(async move {
            let baselines = self.0.baselines(probe, key).await;
            let worst = baselines.iter().copied().max().unwrap_or(Baseline::Unknown);
            // If one part was seen to be lacking, the whole is this call's work.
            let lacking = |(member, before): (&Arc<dyn Verifier>, &Baseline)| {
                member.anchor(key) == Anchor::None && *before <= Baseline::PartlyThere
            };
            if self.0.0.iter().zip(&baselines).any(lacking) {
                worst.min(Baseline::PartlyThere)
            } else {
                worst
            }
        })
    }

    fn settle(&self) -> Option<Duration> {
        self.0.settle()
    }

    fn tools(&self) -> Vec<&str> {
        self.0.tools()
    }
}

impl Verifier for Any {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        // Nothing is found only if every member says so, and the tool's own word outweighs no member.
        let weight = |finding: &Finding| match finding {
            Finding::Plausible(_) => 0,
            Finding::Absent => 1,
            Finding::Partial(_) => 2,
            _ => 3,
        };
        Box::pin(async move {
            let mut findings = Vec::new();
            for member in &self.0.0 {
                match member.look(probe).await {
                    present @ Finding::Present(_) => return present,
                    other => findings.push(other),
                }
            }
            findings.into_iter().max_by_key(weight).expect("there is a first member")
        })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.0.anchor(key)
    }

    fn baseline<'a>(&'a self, probe: &'a Probe, key: Option<&'a Pointer>) -> BoxFuture<'a, Baseline> {
        Box::pin(
            async move { self.0.baselines(probe, key).await.into_iter().max().unwrap_or(Baseline::Unknown) },
        )
    }

    fn settle(&self) -> Option<Duration> {
        self.0.settle()
    }

    fn tools(&self) -> Vec<&str> {
        self.0.tools()
    }
}

/// Skips a verifier for calls that promise no outcome, such as dry runs. They stay `unverified`.
///
/// ```
/// # use surecall_verifiers::{File, Unless};
/// let edited = Unless::new("/arguments/dryRun", File::new("notes", "{/arguments/path}")?)?;
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Unless<V> {
    flag: Pointer,
    inner: V,
}

impl<V> Unless<V> {
    /// Asks `inner`, unless the call's params have `true` at `flag`.
    pub fn new(flag: impl Source<Pointer>, inner: V) -> Result<Self, TemplateError> {
        Ok(Self { flag: flag.checked()?, inner })
    }

    fn skips(&self, probe: &Probe) -> bool {
        self.flag.find_in(probe.call.params()).and_then(|flag| flag.as_bool()) == Some(true)
    }
}

impl<V: Verifier> Verifier for Unless<V> {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        match (self.skips(probe), &probe.result) {
            (false, _) => self.inner.look(probe),
            (true, Some(_)) => Box::pin(async { skipped() }),
            (true, None) => Box::pin(async { Finding::Absent }),
        }
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.inner.anchor(key)
    }

    fn baseline<'a>(&'a self, probe: &'a Probe, key: Option<&'a Pointer>) -> BoxFuture<'a, Baseline> {
        if self.skips(probe) { Box::pin(async { Baseline::Clear }) } else { self.inner.baseline(probe, key) }
    }

    fn settle(&self) -> Option<Duration> {
        self.inner.settle()
    }

    fn tools(&self) -> Vec<&str> {
        self.inner.tools()
    }
}
