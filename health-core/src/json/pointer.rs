//! JSON pointers (RFC 6901) over raw JSON.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Json, Object};

/// A JSON pointer, such as `/arguments/title`.
///
/// ```
/// # use surecall_health_core::{Json, Pointer};
/// let pointer: Pointer = "/rows/1".parse()?;
/// assert_eq!(pointer.find(&r#"{"rows": [3, 5]}"#.parse()?), Some(Json::from(5)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(String);

/// Some text is not a JSON pointer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PointerError {
    /// It does not start with `/`.
    #[error("{0:?} is not a JSON pointer: start it with a slash, as in \"/{fixed}\"", fixed = .0.replace('.', "/"))]
    NoSlash(String),
    /// It has a `~` that is not `~0` or `~1`.
    #[error("{0:?} is not a JSON pointer: write a tilde as ~0, and a slash inside a key as ~1")]
    BadEscape(String),
}

impl Pointer {
    /// The pointer as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The keys and indexes on the way to the value.
    pub fn steps(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let decode = |step: &str| step.replace("~1", "/").replace("~0", "~");
        self.0
            .split('/')
            .skip(1)
            .map(move |step| if step.contains('~') { decode(step).into() } else { step.into() })
    }

    /// The value that this points at in `root`.
    pub fn find(&self, root: &Json) -> Option<Json> {
        self.steps().try_fold(root.clone(), |parent, step| child(&parent, &step))
    }

    /// The same, in an object that is split already.
    pub fn find_in(&self, root: &Object) -> Option<Json> {
        let mut steps = self.steps();
        let Some(first) = steps.next() else { return Some(root.to_json()) };
        steps.try_fold(root.get(&first)?.clone(), |parent, step| child(&parent, &step))
    }

    /// Every value that this points at in a tool's result, with two additions to RFC 6901: a step goes
    /// into a string that holds JSON, as in `/content/0/text/id`, and `*` is every item of an array.
    pub fn select(&self, root: &Object) -> Vec<Json> {
        let mut steps = self.steps();
        let Some(first) = steps.next() else { return vec![root.to_json()] };
        steps.fold(root.get(&first).cloned().into_iter().collect(), |parents, step| {
            let open = |parent: Json| parent.as_text().and_then(|text| text.parse().ok()).unwrap_or(parent);
            let children = |parent: Json| match (step == "*").then(|| parent.as_array()) {
                Some(Some(items)) => items,
                _ => child(&parent, &step).into_iter().collect(),
            };
            parents.into_iter().map(open).flat_map(children).collect()
        })
    }

    /// Sets the value that this points at, and makes the objects on the way. Returns `false`, with
    /// nothing changed, if something else is in the way.
    #[must_use]
    pub fn insert(&self, root: &mut Object, value: Json) -> bool {
        fn insert(parent: &mut Object, steps: &[Cow<'_, str>], mut value: Json) -> Option<()> {
            let (step, rest) = steps.split_first()?;
            if !rest.is_empty() {
                let present = parent.get(step).filter(|inner| !inner.is_null());
                let mut inner = present.map_or(Some(Object::new()), Json::as_object)?;
                insert(&mut inner, rest, value)?;
                value = inner.into();
            }
            parent.set(step, value);
            Some(())
        }
        insert(root, &self.steps().collect::<Vec<_>>(), value).is_some()
    }
}

fn child(parent: &Json, step: &str) -> Option<Json> {
    if parent.is_object() {
        return parent.get(step);
    }
    let index = step.parse::<usize>().ok().filter(|index| index.to_string() == step)?;
    parent.as_array()?.into_iter().nth(index)
}

impl TryFrom<String> for Pointer {
    type Error = PointerError;

    fn try_from(text: String) -> Result<Self, PointerError> {
        if !text.is_empty() && !text.starts_with('/') {
            Err(PointerError::NoSlash(text))
        } else if text.split('~').skip(1).any(|after| !after.starts_with(['0', '1'])) {
            Err(PointerError::BadEscape(text))
        } else {
            Ok(Self(text))
        }
    }
}

impl FromStr for Pointer {
    type Err = PointerError;

    fn from_str(text: &str) -> Result<Self, PointerError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
