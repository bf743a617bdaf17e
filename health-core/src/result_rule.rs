//! Rules for servers that report trouble inside a successful result.

use regex::Regex;

use crate::{Json, Object, Pointer, names::names};

names! {
    /// What a result really says when a [`ResultRule`] matches it.
    #[non_exhaustive]
    Meaning {
        /// The tool failed.
        Failure = "failure",
        /// Some of the work was not done.
        Partial = "partial",
        /// The token was rejected before anything ran, so the call is sent again after a refresh.
        ExpiredToken = "expired_token",
        /// A gateway holds the call for approval.
        Pending = "pending",
    }
}

/// A test of one value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Condition {
    /// It means the same as this.
    Equals(Json),
    /// This is found in its text.
    Matches(Regex),
    /// It is there, and is not `null`, `false`, zero or empty.
    Present,
}

impl Condition {
    fn holds(&self, value: &Json) -> bool {
        match self {
            Self::Equals(expected) => value.same_value(expected),
            Self::Matches(pattern) => pattern.is_match(&value.as_text().unwrap_or(value.raw().into())),
            Self::Present => !value
                .by_value()
                .is_ok_and(|it| matches!(it.raw(), "null" | "false" | "0" | r#""""# | "[]" | "{}")),
        }
    }
}

/// Gives a result another meaning when a value in it meets a condition.
///
/// ```
/// # use surecall_health_core::{Condition, Meaning, Object, ResultRule};
/// let rule = ResultRule::new("/content/0/text/ok".parse()?, Condition::Equals("false".parse()?), Meaning::Failure);
/// assert!(rule.matches(&Object::parse(r#"{"content": [{"text": "{\"ok\": false}"}]}"#)?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ResultRule {
    pub(crate) at: Pointer,
    condition: Condition,
    pub(crate) means: Meaning,
}

impl ResultRule {
    /// A rule on any of the values that [`Pointer::select`] finds `at`.
    pub fn new(at: Pointer, condition: Condition, means: Meaning) -> Self {
        Self { at, condition, means }
    }

    /// Whether the rule applies to `result`.
    pub fn matches(&self, result: &Object) -> bool {
        self.at.select(result).iter().any(|value| self.condition.holds(value))
    }
}
