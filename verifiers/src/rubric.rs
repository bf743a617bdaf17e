//! Verifying by a judge's opinion of the result.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use surecall_health_core::{Confidence, Finding, Json, Object, Pointer};

use crate::{
    Anchor, Probe, Program, Verifier,
    verifier::{Doubt, finding, seen},
};

/// What a judge is asked to score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Submission {
    /// The tool that was called.
    pub tool: String,
    /// Its arguments.
    pub arguments: Json,
    /// Its result.
    pub result: Object,
    /// What the result is held to.
    pub criteria: Vec<String>,
}

/// Scores a result: a model, a test suite, anything. Async functions and [`Program`]s are judges.
pub trait RubricJudge: Send + Sync + 'static {
    /// A score from 0 to 1 for each criterion, in order. An error's text goes into the verdict.
    fn score(&self, submission: Submission) -> BoxFuture<'_, Result<Vec<f64>, String>>;
}

impl<F, Fut, E> RubricJudge for F
where
    F: Fn(Submission) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Vec<f64>, E>> + Send + 'static,
{
    fn score(&self, submission: Submission) -> BoxFuture<'_, Result<Vec<f64>, String>> {
        // The function's own error may quote the result.
        self(submission).map(|scores| scores.map_err(|_| "its judge returned an error".into())).boxed()
    }
}

/// Reads the submission as one JSON object on its input, and prints an array of scores.
impl RubricJudge for Program {
    fn score(&self, submission: Submission) -> BoxFuture<'_, Result<Vec<f64>, String>> {
        let Submission { tool, arguments, result, criteria } = submission;
        let criteria: Json = criteria.iter().map(|criterion| Json::from(criterion.as_str())).collect();
        let input = Object::new().with("tool", tool.as_str()).with("arguments", arguments);
        let input = input.with("result", result).with("criteria", criteria);
        Box::pin(async move {
            match self.run(&input, input.to_json().raw().as_bytes()).await {
                Ok(Some(scores)) => {
                    scores.decode().map_err(|_| "its judge printed no JSON array of numbers".into())
                }
                Ok(None) => Err("its command exited with code 1".into()),
                Err(Doubt(why)) => Err(why),
            }
        })
    }
}

/// Has a judge score the result against criteria. It is an opinion, so its confidence is medium, and a
/// score below the bar means that it cannot tell, not that the call failed.
///
/// ```
/// # use surecall_verifiers::{Rubric, Submission};
/// let polite = Rubric::new(["The reply greets the customer"], |it: Submission| async move {
///     Ok::<_, std::io::Error>(vec![if it.result.to_json().raw().contains("Dear") { 1.0 } else { 0.0 }])
/// });
/// ```
#[derive(Clone)]
pub struct Rubric {
    criteria: Vec<String>,
    judge: Arc<dyn RubricJudge>,
    bar: f64,
}

impl Rubric {
    /// Every one of `criteria` must score at least 0.8.
    pub fn new(criteria: impl IntoIterator<Item = impl Into<String>>, judge: impl RubricJudge) -> Self {
        Self { criteria: criteria.into_iter().map(Into::into).collect(), judge: Arc::new(judge), bar: 0.8 }
    }

    /// The score that every criterion must reach.
    #[must_use]
    pub fn bar(self, bar: f64) -> Self {
        Self { bar, ..self }
    }
}

impl Verifier for Rubric {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(async {
            let submission = Submission {
                tool: probe.call.tool_name().unwrap_or_default().into_owned(),
                arguments: probe.call.arguments(),
                result: probe.result.clone().ok_or(Doubt::new("there is no result to judge"))?,
                criteria: self.criteria.clone(),
            };
            let scores = self.judge.score(submission).await.map_err(Doubt)?;
            let in_range = scores.iter().all(|score| (0.0..=1.0).contains(score));
            if scores.is_empty() || scores.len() != self.criteria.len() || !in_range {
                return Err(Doubt::new("its judge did not give one score from 0 to 1 for each criterion"));
            }
            let passes = |score: f64| score >= self.bar;
            match scores.iter().zip(&self.criteria).find(|(score, _)| !passes(**score)) {
                Some((score, criterion)) => {
                    Err(Doubt(format!("{criterion:?} scored {score}, below {}", self.bar)))
                }
                None => Ok(Finding::Present(seen("rubric", Confidence::Medium))),
            }
        })
    }

    fn anchor(&self, _: Option<&Pointer>) -> Anchor {
        Anchor::Call
    }

    /// The result does not change, and a judge that is asked often enough will say yes.
    fn settle(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

impl fmt::Debug for Rubric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rubric")
            .field("criteria", &self.criteria)
            .field("bar", &self.bar)
            .finish_non_exhaustive()
    }
}
