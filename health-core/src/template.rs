//! `{pointer}` templates, which carry a call's values into text, JSON, URLs and commands.
//!
//! A template is checked when it is parsed. A value comes from a model or a server, so each kind of
//! template keeps it in its place: it is never read as a template, a URL's structure or an option.

mod command;
mod json;
mod url;

use std::{borrow::Cow, str::FromStr};

use serde::Deserialize;

pub use self::{command::CommandTemplate, json::JsonTemplate, url::UrlTemplate};
use crate::{Json, Object, Pointer, PointerError};

/// Text with `{pointer}` placeholders, filled from a call's params and its `result`.
///
/// | written | means |
/// |---|---|
/// | `{/arguments/title}` | That value. A step may go into JSON that a string holds. |
/// | `{/arguments/rows/*/id}` | An array of all the values. |
/// | `{/arguments/note?}` | Optional: without it, the member, query pair or argument is left out. |
/// | `{{}` | A `{` that would otherwise start a placeholder. |
///
/// ```
/// # use surecall_health_core::{Call, Template};
/// let template: Template = "order-{/arguments/id}.txt".parse()?;
/// let call = Call::tool("export", serde_json::json!({"id": 7}));
/// assert_eq!(template.render(call.params())?, "order-7.txt");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Slot(Slot),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Slot {
    pointer: Pointer,
    optional: bool,
}

/// Some text is not a usable template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TemplateError {
    /// A placeholder has no `}`.
    #[error("a placeholder is not closed: end it with }}, as in {{/arguments/title}}")]
    Unclosed,
    /// A placeholder is not a pointer.
    #[error(transparent)]
    Pointer(#[from] PointerError),
    /// A placeholder points at nothing that a call has.
    #[error(
        "{{{0}}} points at nothing: start it with /arguments or /result, as in {{/arguments/title}}, \
         or write {{{{}} for a plain brace"
    )]
    UnknownRoot(String),
    /// The start of a URL is not a fixed HTTP origin.
    #[error("a URL must start with http:// or https:// and a fixed host, with placeholders only after it")]
    Origin,
    /// A URL has a `%` that starts no escape, or a control character.
    #[error("a URL cannot hold a control character or a plain %: write % as %25")]
    Unescaped,
    /// A placeholder in a URL's path is optional.
    #[error("{{{0}?}} is in the URL's path, which cannot leave a value out: remove the question mark")]
    OptionalPath(Pointer),
    /// A command is empty, or a value would choose its program.
    #[error("a command must start with a fixed program, as in [\"git\", \"show\", \"{{/arguments/id}}\"]")]
    Program,
    /// A value would be run as code.
    #[error(
        "{{{0}}} is inside a script, where its value would run as code: pass it as an argument of its \
         own, as in [\"sh\", \"-c\", \"test -f \\\"$1\\\"\", \"sh\", \"{{{0}}}\"]"
    )]
    InScript(Pointer),
}

/// A template cannot be filled from this call. It names the placeholder, and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RenderError {
    /// The value is not there.
    #[error("there is no value at {0}")]
    Missing(Pointer),
    /// The value would be more than a value in its place.
    #[error("the value at {0} {1}")]
    Refused(Pointer, &'static str),
}

impl Template {
    /// Fills in the values: strings as their content, all else as JSON. `scope` is a call's params, with
    /// its `result` added if there is one. It is empty if an optional value is missing.
    pub fn render(&self, scope: &Object) -> Result<String, RenderError> {
        Ok(self.fill(scope, |text| text.into())?.unwrap_or_default())
    }

    /// The pointers of its placeholders.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.slots().map(|slot| &slot.pointer)
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.iter().filter_map(|part| match part {
            Part::Slot(slot) => Some(slot),
            Part::Text(_) => None,
        })
    }

    /// The placeholder, if there is nothing else.
    fn lone(&self) -> Option<&Slot> {
        match self.0.as_slice() {
            [Part::Slot(slot)] => Some(slot),
            _ => None,
        }
    }

    /// The text before the first placeholder.
    fn prefix(&self) -> &str {
        match self.0.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }

    /// The text with each value put through `encode`, or `None` if an optional one is missing.
    fn fill(&self, scope: &Object, encode: fn(&str) -> Cow<'_, str>) -> Result<Option<String>, RenderError> {
        let mut filled = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Slot(slot) => match slot.printable(scope)? {
                    Some(value) => filled.push_str(&encode(&as_text(&value))),
                    None => return Ok(None),
                },
            }
        }
        Ok(Some(filled))
    }

    /// One text for each item of a lone array, and else at most one.
    fn fill_each(
        &self,
        scope: &Object,
        encode: fn(&str) -> Cow<'_, str>,
    ) -> Result<Vec<String>, RenderError> {
        match self.lone().and_then(|slot| slot.find(scope)?.as_array()) {
            Some(items) => Ok(items.iter().map(|item| encode(&as_text(item)).into_owned()).collect()),
            None => self.fill(scope, encode).map(Vec::from_iter),
        }
    }
}

impl Slot {
    fn parse(inside: &str) -> Result<Self, TemplateError> {
        let (pointer, optional) = inside.strip_suffix('?').map_or((inside, false), |pointer| (pointer, true));
        if !matches!(
            pointer.split('/').take(2).collect::<Vec<_>>()[..],
            ["", "arguments" | "result" | "item" | "_meta"]
        ) {
            return Err(TemplateError::UnknownRoot(crate::text::one_line(inside)));
        }
        Ok(Self { pointer: pointer.parse()?, optional })
    }

    fn find(&self, scope: &Object) -> Option<Json> {
        let mut values = self.pointer.select(scope);
        let Some(star) = format!("{}/", self.pointer).find("/*/") else { return values.pop() };
        // An empty list has no values, and that is not the same as a missing one.
        let list = || self.pointer.as_str()[..star].parse::<Pointer>().ok()?.select(scope).pop()?.as_array();
        (!values.is_empty() || list()?.is_empty()).then(|| values.into_iter().collect())
    }

    fn require(&self, value: Option<Json>) -> Result<Option<Json>, RenderError> {
        if value.is_none() && !self.optional {
            Err(RenderError::Missing(self.pointer.clone()))
        } else {
            Ok(value)
        }
    }

    /// In text `null` counts as missing: nobody means the file or the record that is named "null".
    fn printable(&self, scope: &Object) -> Result<Option<Json>, RenderError> {
        self.require(self.find(scope).filter(|value| !value.is_null()))
    }

    fn refuse(&self, why: &'static str) -> RenderError {
        RenderError::Refused(self.pointer.clone(), why)
    }
}

fn as_text(value: &Json) -> Cow<'_, str> {
    value.as_text().unwrap_or(value.raw().into())
}

/// Whether the text after a `{` is meant as a placeholder. `{title}` is, so that it gets an error and is
/// not sent as it stands. The braces of JSON text are not.
fn opens_placeholder(after: &str) -> bool {
    let after = after.trim_start_matches(' ');
    let in_name = |char: char| char.is_alphanumeric() || "_-./".contains(char);
    after.starts_with('/')
        || (after.starts_with(char::is_alphabetic) && after.trim_start_matches(in_name).starts_with('}'))
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(mut rest: &str) -> Result<Self, TemplateError> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some((before, after)) = rest.split_once('{') {
            text.push_str(before);
            if opens_placeholder(after) {
                let (inside, after) = after.split_once('}').ok_or(TemplateError::Unclosed)?;
                parts.push(Part::Text(std::mem::take(&mut text)));
                parts.push(Part::Slot(Slot::parse(inside.trim())?));
                rest = after;
            } else {
                text.push('{');
                rest = after.strip_prefix("{}").unwrap_or(after);
            }
        }
        parts.push(Part::Text(text + rest));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts))
    }
}

impl TryFrom<String> for Template {
    type Error = TemplateError;

    fn try_from(text: String) -> Result<Self, TemplateError> {
        text.parse()
    }
}
