//! JSON kept as the text that it arrived in.
//!
//! A tree would round big integers, reject half a surrogate pair and cost an allocation a node. Here a
//! value is a checked slice of a shared buffer, and only the parts that someone asks for are decoded.

mod canonical;
mod number;
mod object;
mod pointer;
pub(crate) mod scan;
mod string;

use std::{borrow::Cow, fmt, ops::Range, str::FromStr};

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

pub use self::{
    object::Object,
    pointer::{Pointer, PointerError},
};
use scan::Scanner;
pub(crate) use string::{escape, unescape};

/// The deepest nesting that a message may have.
pub const MAX_DEPTH: usize = 128;

/// Why some text is not acceptable JSON. It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JsonError {
    /// The bytes are not UTF-8.
    #[error("it is not UTF-8 text")]
    NotUtf8,
    /// The text breaks the JSON grammar.
    #[error("expected {expected} at line {line}, column {column}")]
    Syntax {
        /// What the grammar allows here.
        expected: &'static str,
        /// Counted from 1.
        line: usize,
        /// In bytes, counted from 1.
        column: usize,
    },
    /// The nesting is deeper than [`MAX_DEPTH`].
    #[error("it is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    /// An object has a key twice, so two readers could disagree on its value.
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
}

/// One well-formed JSON value, byte for byte as it was written. Cloning shares the buffer.
///
/// Equality compares the text; [`Json::same_value`] compares the meaning. `Debug` shows only the size,
/// so that arguments and results cannot reach a log by accident.
///
/// ```
/// # use surecall_health_core::Json;
/// let json: Json = r#"{"order": 9007199254740993}"#.parse()?;
/// assert_eq!(json.get("order").unwrap().raw(), "9007199254740993");
/// # Ok::<(), surecall_health_core::JsonError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    /// `null`.
    pub const NULL: Self = Self(ByteString::from_static("null"));
    /// `true`.
    pub const TRUE: Self = Self(ByteString::from_static("true"));
    /// `{}`.
    pub const EMPTY_OBJECT: Self = Self(ByteString::from_static("{}"));
    /// No JSON, and so a mark that no value can be taken for.
    pub(crate) const NUL: Self = Self(ByteString::from_static("\0"));

    /// Checks `bytes` in one pass, without copying them.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, JsonError> {
        let text = utf8(bytes.into())?;
        let mut scanner = Scanner::new(&text);
        let span = scanner.value()?;
        scanner.end()?;
        Ok(Self::at(&text, span))
    }

    /// Serializes `value`.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, serde_json::Error> {
        Self::parse(serde_json::to_vec(value)?).map_err(serde::ser::Error::custom)
    }

    /// Serializes a small value that has only string keys and nests a few levels at most, and so needs no check.
    pub(crate) fn encode_flat(value: &impl Serialize) -> Self {
        let mut text = Vec::with_capacity(512);
        serde_json::to_writer(&mut text, value).expect("it has only string keys");
        Self(utf8(text.into()).expect("serde_json writes UTF-8"))
    }

    /// This object, which has members but no `key`, with that added as a string.
    pub(crate) fn with_text(&self, key: &str, text: &str) -> Self {
        let members = &self.raw()[..self.raw().len() - 1];
        Self([members, ",\"", &escape(key), "\":\"", &escape(text), "\"}"].concat().into())
    }

    /// Deserializes the value. Half a surrogate pair reads as U+FFFD.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.without_lone_surrogates())
    }

    /// The JSON text.
    pub fn raw(&self) -> &str {
        &self.0
    }

    /// The JSON text in a form that strict parsers accept: half a surrogate pair becomes U+FFFD.
    pub fn without_lone_surrogates(&self) -> Cow<'_, str> {
        string::mend_surrogates(self.raw())
    }

    /// The buffer that holds the JSON text.
    pub fn into_bytes(self) -> Bytes {
        self.0.into_bytes()
    }

    /// The content of a string.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        self.raw().strip_prefix('"')?.strip_suffix('"').map(string::unescape)
    }

    /// The value of a boolean.
    pub fn as_bool(&self) -> Option<bool> {
        self.raw().parse().ok()
    }

    /// The value of an integer that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.raw().parse().ok()
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.raw() == "null"
    }

    /// Whether this is a number.
    pub fn is_number(&self) -> bool {
        self.raw().starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// Whether this is a string.
    pub fn is_string(&self) -> bool {
        self.raw().starts_with('"')
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.raw().starts_with('{')
    }

    /// The members of an object.
    pub fn as_object(&self) -> Option<Object> {
        self.is_object().then(|| Object::scan(&self.0, &mut Scanner::new(&self.0)).ok())?
    }

    /// The items of an array.
    pub fn as_array(&self) -> Option<Vec<Self>> {
        if !self.raw().starts_with('[') {
            return None;
        }
        let mut items = Vec::new();
        let scanned = Scanner::new(&self.0).array(|scanner| {
            items.push(Self::at(&self.0, scanner.value()?));
            Ok(())
        });
        scanned.ok().map(|()| items)
    }

    /// One member of an object.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.as_object()?.get(key).cloned()
    }

    pub(crate) fn at(text: &ByteString, span: Range<usize>) -> Self {
        Self(text.slice(span))
    }
}

pub(crate) fn utf8(bytes: Bytes) -> Result<ByteString, JsonError> {
    ByteString::try_from(bytes).map_err(|_| JsonError::NotUtf8)
}

/// A JSON string with this content. To read JSON text, use [`Json::parse`].
impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self(["\"", &escape(text), "\""].concat().into())
    }
}

impl From<i64> for Json {
    fn from(number: i64) -> Self {
        Self(number.to_string().into())
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self(serde_json::to_string(&value).expect("a Value has only string keys").into())
    }
}

/// Collects items into an array.
impl FromIterator<Json> for Json {
    fn from_iter<I: IntoIterator<Item = Json>>(items: I) -> Self {
        let mut text = String::from("[");
        for item in items {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(item.raw());
        }
        text.push(']');
        Self(text.into())
    }
}

impl FromStr for Json {
    type Err = JsonError;

    fn from_str(text: &str) -> Result<Self, JsonError> {
        Self::parse(text.to_owned())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.0.len())
    }
}

/// Writes the text as it is. Only `serde_json` can do that.
impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.raw()).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

/// Takes the text as it is. Only `serde_json` can do that, and not inside a tagged enum or a flattened field.
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(text.into_string()).map_err(serde::de::Error::custom)
    }
}
