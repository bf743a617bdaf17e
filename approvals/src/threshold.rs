//! Conditions that limit a rule to the risky calls.

use std::{cmp::Ordering, fmt};

use regex::Regex;
use serde::Serialize;
use surecall_health_core::{Json, Pointer};

use crate::argument::{Argument, same_name};

/// A test of one argument. A value that is missing, of another type or ambiguous meets every threshold.
///
/// ```
/// # use surecall_approvals::Threshold;
/// let large = Threshold::above("/amount".parse()?, 100);
/// assert!(!large.is_met(&r#"{"amount": 100}"#.parse()?));
/// assert!(large.is_met(&r#"{"amount": "5"}"#.parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Threshold {
    pub(crate) argument: Pointer,
    test: Test,
}

#[derive(Clone, Debug, Serialize)]
enum Test {
    Above(Json),
    Equals(Json),
    Matches(#[serde(serialize_with = "pattern")] Regex),
}

fn pattern<S: serde::Serializer>(regex: &Regex, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(regex.as_str())
}

impl Threshold {
    /// The argument is a number greater than `limit`. The comparison is exact.
    pub fn above(argument: Pointer, limit: impl Into<Json>) -> Self {
        Self { argument, test: Test::Above(limit.into()) }
    }

    /// The argument means the same as `value`. In text, case, spaces, `_` and `-` do not count, and in a
    /// number, nor do digits that a float cannot hold.
    pub fn equals(argument: Pointer, value: impl Into<Json>) -> Self {
        Self { argument, test: Test::Equals(value.into()) }
    }

    /// The argument is text in which `pattern` is found.
    pub fn matches(argument: Pointer, pattern: Regex) -> Self {
        Self { argument, test: Test::Matches(pattern) }
    }

    /// Whether a call with these arguments is gated.
    pub fn is_met(&self, arguments: &Json) -> bool {
        let Argument::Found(value) = Argument::at(&self.argument, arguments) else { return true };
        match &self.test {
            Test::Above(limit) => value.compare_number(limit).is_none_or(Ordering::is_gt),
            Test::Equals(expected) => may_equal(&value, expected),
            Test::Matches(pattern) => value.as_text().is_none_or(|text| pattern.is_match(&text)),
        }
    }

    /// Whether it is met as the call is written, and not only as some server might read it.
    pub(crate) fn is_surely_met(&self, arguments: &Json) -> bool {
        let Argument::Found(value) = Argument::at(&self.argument, arguments) else { return false };
        match &self.test {
            Test::Above(limit) => value.compare_number(limit).is_some_and(Ordering::is_gt),
            Test::Equals(expected) => value.same_value(expected),
            Test::Matches(pattern) => value.as_text().is_some_and(|text| pattern.is_match(&text)),
        }
    }

    pub(crate) fn limit(&self) -> Option<&Json> {
        match &self.test {
            Test::Above(limit) => Some(limit),
            _ => None,
        }
    }
}

/// Whether some server could take `value` for `expected`.
fn may_equal(value: &Json, expected: &Json) -> bool {
    let float = |json: &Json| json.raw().parse::<f64>().ok();
    if let Some((text, expected)) = value.as_text().zip(expected.as_text()) {
        same_name(&text, &expected)
    } else if let Some((number, expected)) = float(value).zip(float(expected)) {
        // Many servers round, and read 1.00000000000000001 as 1.
        number == expected
    } else {
        kind(value) != kind(expected) || value.canonical().is_err() || value.same_value(expected)
    }
}

/// One character for each JSON type but numbers.
fn kind(value: &Json) -> Option<char> {
    match value.raw().chars().next() {
        Some('t' | 'f') => Some('t'),
        first => first,
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            Test::Above(limit) => write!(f, "{} > {limit}", self.argument),
            Test::Equals(value) => write!(f, "{} = {value}", self.argument),
            Test::Matches(pattern) => write!(f, "{} ~ {pattern}", self.argument),
        }
    }
}
