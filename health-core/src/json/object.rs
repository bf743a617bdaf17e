//! An object split into its members, so that one can be read or replaced without touching the others.

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use bytestring::ByteString;

use super::{Json, JsonError, scan::Scanner, string, utf8};

/// The top level of a JSON object, in its order. The values stay raw.
///
/// ```
/// # use surecall_health_core::Object;
/// let mut result = Object::parse(r#"{"id": 18446744073709551617}"#)?;
/// result.set("note", "kept");
/// assert_eq!(result.to_json().raw(), r#"{"id":18446744073709551617,"note":"kept"}"#);
/// # Ok::<(), surecall_health_core::JsonError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object {
    /// Each key is as it was written, without its quotes.
    members: Vec<(ByteString, Json)>,
}

impl Object {
    /// An object with no members.
    pub const fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// An object whose keys are known to be plain and distinct.
    pub(crate) fn of<const N: usize>(members: [(&'static str, Json); N]) -> Self {
        Self { members: members.map(|(key, value)| (ByteString::from_static(key), value)).into() }
    }

    /// Checks and splits `bytes` in one pass, without copying them.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, JsonError> {
        let text = utf8(bytes.into())?;
        let mut scanner = Scanner::new(&text);
        let object = Self::scan(&text, &mut scanner)?;
        scanner.end().map(|()| object)
    }

    pub(crate) fn scan(text: &ByteString, scanner: &mut Scanner<'_>) -> Result<Self, JsonError> {
        let mut members = Vec::new();
        scanner.object(|scanner, key| {
            members.push((text.slice(key), Json::at(text, scanner.value()?)));
            Ok(())
        })?;
        Ok(Self { members })
    }

    /// The value of `key`. Of duplicates it is the last, as most parsers have it.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.members.iter().rev().find(|(name, _)| string::reads_as(name, key)).map(|(_, value)| value)
    }

    /// The content of the string at `key`.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_text()
    }

    /// The object at `key`.
    pub fn object(&self, key: &str) -> Option<Self> {
        self.get(key)?.as_object()
    }

    /// Sets `key`, in place of any value that it had.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        self.remove(key);
        self.members.push(((&*string::escape(key)).into(), value.into()));
    }

    /// [`set`](Self::set), for chaining.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Changes the object at `key`. If there is none, it starts empty.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut Self)) {
        let mut inner = self.object(key).unwrap_or_default();
        change(&mut inner);
        self.set(key, inner);
    }

    /// Takes `key` out.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let removed = self.members.extract_if(.., |(name, _)| string::reads_as(name, key));
        removed.last().map(|(_, value)| value)
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, &Json)> {
        self.members.iter().map(|(key, value)| (string::unescape(key), value))
    }

    pub(crate) fn largest_mut(&mut self) -> Option<&mut Json> {
        self.members.iter_mut().map(|(_, value)| value).max_by_key(|value| value.raw().len())
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// At least as many bytes as [`write`](Self::write) adds.
    pub fn size(&self) -> usize {
        self.members.iter().map(|(key, value)| key.len() + value.raw().len() + 4).sum::<usize>() + 2
    }

    /// Appends the JSON text to `out`.
    pub fn write(&self, out: &mut String) {
        out.push('{');
        for (index, (key, value)) in self.members.iter().enumerate() {
            out.extend([if index == 0 { "\"" } else { ",\"" }, key, "\":", value.raw()]);
        }
        out.push('}');
    }

    /// The object as one value.
    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
        self.write(&mut text);
        Json(text.into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        object.to_json()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({} members)", self.members.len())
    }
}
