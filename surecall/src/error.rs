//! What can go wrong before any call is made.

use surecall_health_core::Verdict;

/// Setting up failed. A call itself never gives an error: it gives an [`Outcome`](crate::Outcome).
///
/// ```
/// # use surecall::{Error, Ledger, Surecall, Tool};
/// let builder = Surecall::http("https://desk.example/mcp", Ledger::memory());
/// let built = builder.tool("refund", Tool::write().identity(["order"])).build();
/// assert!(matches!(built, Err(Error::Config(problem)) if problem.contains("/order")));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong. The text names it, and the fix.
    #[error("{0}")]
    Config(String),
    /// The server's tools could not be listed.
    #[error("the server's tools could not be listed: {}", .0.cause.as_deref().unwrap_or_default())]
    Connect(Box<Verdict>),
    /// The ledger could not be used.
    #[error(transparent)]
    Ledger(#[from] surecall_ledger::LedgerError),
}

impl Error {
    pub(crate) fn config(problem: impl ToString) -> Self {
        Self::Config(problem.to_string())
    }
}

/// "; did you mean …?" with the candidate nearest to `name`, or nothing if none is like it.
pub(crate) fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |candidate: &&str| strsim::jaro_winkler(&name.to_lowercase(), &candidate.to_lowercase());
    let nearest = candidates
        .into_iter()
        .filter(|it| likeness(it) > 0.5)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest
        .map(|it| format!("; did you mean `{}`?", surecall_health_core::text::one_line(it)))
        .unwrap_or_default()
}
