//! JSON as `serde_json` reads it, with nothing lost: digits, duplicate keys, order and half surrogate pairs.

use std::fmt::{self, Write};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use surecall::health::MAX_DEPTH;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// A number, `true`, `false` or `null`, as written.
    Word(String),
    Text(Text),
    List(Vec<Value>),
    Members(Vec<(Text, Value)>),
}

/// UTF-16, since a `String` cannot hold half a pair.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Text(Vec<u16>);

impl Value {
    /// The value in `bytes`, if they are JSON within the limit of depth.
    pub(crate) fn read(bytes: impl AsRef<[u8]>) -> Option<Self> {
        Self::within(serde_json::from_str(str::from_utf8(bytes.as_ref()).ok()?).ok()?, MAX_DEPTH)
    }

    /// The value in text that surecall wrote, which may have wrapped its input in a few more levels.
    pub(crate) fn written(text: &str) -> Self {
        Self::within(serde_json::from_str(text).expect("the output is JSON"), 2 * MAX_DEPTH).unwrap()
    }

    fn within(raw: &RawValue, depth: usize) -> Option<Self> {
        let (text, child) = (raw.get(), |raw| Self::within(raw, depth - 1));
        Some(match text.as_bytes()[0] {
            b'[' | b'{' if depth == 0 => return None,
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).unwrap();
                Self::List(items.into_iter().map(child).collect::<Option<_>>()?)
            }
            b'{' => {
                let members = serde_json::Deserializer::from_str(text).deserialize_map(InOrder).unwrap();
                let members = members.into_iter().map(|(key, raw)| Some((key, child(raw)?)));
                Self::Members(members.collect::<Option<_>>()?)
            }
            b'"' => Self::Text(serde_json::from_str(text).unwrap()),
            _ => Self::Word(text.into()),
        })
    }

    pub(crate) fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own == word)
    }

    /// The content of a string, with U+FFFD for half a pair.
    pub(crate) fn text(&self) -> Option<String> {
        if let Self::Text(text) = self { Some(text.lossy()) } else { None }
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Members(_))
    }

    pub(crate) fn members(&self) -> &[(Text, Self)] {
        if let Self::Members(members) = self { members } else { &[] }
    }

    /// Every value under `key`.
    pub(crate) fn all(&self, key: &str) -> Vec<&Self> {
        let key = Text::from(key);
        self.members().iter().filter(|(own, _)| *own == key).map(|(_, value)| value).collect()
    }

    /// The last value under `key`, unless that is `null`.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.all(key).pop().filter(|value| !value.is("null"))
    }

    /// The members but for those under `keys`.
    pub(crate) fn without(&self, keys: &[&str]) -> Vec<&(Text, Self)> {
        self.members().iter().filter(|(key, _)| !keys.contains(&&*key.lossy())).collect()
    }

    /// Applies `change` to every value, innermost first.
    pub(crate) fn visit(mut self, change: &mut impl FnMut(&mut Self)) -> Self {
        self = match self {
            Self::List(items) => Self::List(items.into_iter().map(|item| item.visit(change)).collect()),
            Self::Members(members) => {
                Self::Members(members.into_iter().map(|(key, value)| (key, value.visit(change))).collect())
            }
            scalar => scalar,
        };
        change(&mut self);
        self
    }
}

/// JSON as nobody writes it: spaced out, and with every character escaped.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: Vec<String>| items.join("\t,\r\n");
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Text(text) => write!(f, "{text}"),
            Self::List(items) => write!(f, "[ {} ]", joined(items.iter().map(Self::to_string).collect())),
            Self::Members(members) => {
                let members = members.iter().map(|(key, value)| format!("{key} : {value}"));
                write!(f, "{{ {} }}", joined(members.collect()))
            }
        }
    }
}

impl Text {
    pub(crate) fn lossy(&self) -> String {
        String::from_utf16_lossy(&self.0)
    }

    /// The same for keys that a decoder which ignores case, as Go's does, takes for one.
    pub(crate) fn folded(&self) -> Vec<u32> {
        let fold = |char: char| char.to_uppercase().flat_map(char::to_lowercase).map(u32::from).collect();
        char::decode_utf16(self.0.iter().copied())
            .flat_map(|char| char.map_or_else(|half| vec![u32::from(half.unpaired_surrogate())], fold))
            .collect()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.encode_utf16().collect())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.lossy())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.iter().try_for_each(|unit| write!(f, "\\u{unit:04X}"))?;
        f.write_char('"')
    }
}

/// Asked for bytes, `serde_json` gives WTF-8: UTF-8, with three bytes for half a pair.
impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Wtf8)
    }
}

struct Wtf8;

impl Visitor<'_> for Wtf8 {
    type Value = Text;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<Text, E> {
        let mut units = Vec::new();
        loop {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            units.extend(valid.encode_utf16());
            let [_, high, low, rest @ ..] = &bytes[valid.len()..] else { return Ok(Text(units)) };
            units.push(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f));
            bytes = rest;
        }
    }
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Vec<(Text, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
