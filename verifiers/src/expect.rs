//! What the destination's answer must hold.

mod cut;
mod fresh;
mod judge;
mod records;

use std::time::Duration;

use surecall_health_core::{Json, JsonTemplate, Pointer, Template, TemplateError};

use crate::{Anchor, Source};

/// Conditions on an answer from the destination.
///
/// A pointer may step into JSON that a string holds, as in `/content/0/text/id`. A `*` is any item of a
/// list, and all the conditions on one list must hold for the same item.
///
/// ```
/// # use surecall_verifiers::Expect;
/// let ticket = Expect::new()
///     .equals("/structuredContent/tickets/*/title", "{/arguments/title}")?
///     .stored("/structuredContent/tickets/*/priority", "{/arguments/priority?}")?
///     .fresh("/structuredContent/tickets/*/created_at")?;
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Expect {
    checks: Vec<Check>,
    allowance: Option<Duration>,
    each: Option<Pointer>,
    truncated: Option<Pointer>,
    gone: bool,
}

#[derive(Clone, Debug)]
struct Check {
    at: Pointer,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Equals(JsonTemplate),
    Contains(Template),
    Stored(JsonTemplate),
    Fresh,
}

impl Expect {
    /// No conditions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The record is the one with `value` there. Without it, nothing is found.
    pub fn equals(
        self,
        at: impl Source<Pointer>,
        value: impl Source<JsonTemplate>,
    ) -> Result<Self, TemplateError> {
        self.check(at, Test::Equals(value.checked()?))
    }

    /// The record is the one whose text there contains `text`, whatever its spacing.
    pub fn contains(
        self,
        at: impl Source<Pointer>,
        text: impl Source<Template>,
    ) -> Result<Self, TemplateError> {
        self.check(at, Test::Contains(text.checked()?))
    }

    /// The record must hold the requested `value` there. If it holds another, the outcome is partial.
    pub fn stored(
        self,
        at: impl Source<Pointer>,
        value: impl Source<JsonTemplate>,
    ) -> Result<Self, TemplateError> {
        self.check(at, Test::Stored(value.checked()?))
    }

    /// The record's time is there, in RFC 3339 or as Unix time. One that predates the call is not found.
    pub fn fresh(self, at: impl Source<Pointer>) -> Result<Self, TemplateError> {
        self.check(at, Test::Fresh)
    }

    /// How far the destination's clock may be behind ours. The default is 3 seconds.
    #[must_use]
    pub fn allowance(self, allowance: Duration) -> Self {
        Self { allowance: Some(allowance), ..self }
    }

    /// Wants a record for each item of this list in the call, which templates know as `{/item}`.
    /// A pointer that ends in `/-1` is the last item alone.
    pub fn each(self, list: impl Source<Pointer>) -> Result<Self, TemplateError> {
        Ok(Self { each: Some(list.checked()?), ..self })
    }

    /// Where the answer says that there is more. Common flags such as `has_more` are known already.
    pub fn truncated(self, at: impl Source<Pointer>) -> Result<Self, TemplateError> {
        Ok(Self { truncated: Some(at.checked()?), ..self })
    }

    /// The outcome is that the record is *not* there, as after a delete.
    #[must_use]
    pub fn gone(self) -> Self {
        Self { gone: true, ..self }
    }

    /// Whether it has no condition, so that any answer would do.
    pub(crate) fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.gone
    }

    fn check(mut self, at: impl Source<Pointer>, test: Test) -> Result<Self, TemplateError> {
        self.checks.push(Check { at: at.checked()?, test });
        Ok(self)
    }

    pub(crate) fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        let of_checks = self.checks.iter().flat_map(|check| match &check.test {
            Test::Equals(value) | Test::Stored(value) => value.pointers().collect(),
            Test::Contains(text) => text.pointers().collect(),
            Test::Fresh => Vec::new(),
        });
        of_checks.chain(&self.each)
    }

    /// The anchor of a verifier with these conditions, whose lookup uses the pointers in `lookup`.
    pub(crate) fn anchor<'a>(
        &'a self,
        lookup: impl Iterator<Item = &'a Pointer>,
        key: Option<&Pointer>,
    ) -> Anchor {
        match Anchor::of(lookup.chain(self.pointers()), key) {
            // Nothing ties an absence to the call: a new key, or an id that the tool made up, never had a record.
            _ if self.gone => Anchor::None,
            Anchor::None if self.checks.iter().any(|check| matches!(check.test, Test::Fresh)) => Anchor::Time,
            anchor => anchor,
        }
    }
}

/// `text` with each run of white space as one space.
pub(crate) fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A body or a command's output: its JSON, or else its text as a string.
pub(crate) fn as_answer(bytes: &[u8]) -> Json {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    text.parse().unwrap_or_else(|_| text.into())
}
