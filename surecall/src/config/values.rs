//! The kinds of value that several tables share.

use std::time::Duration;

use serde::Deserialize;
use surecall_health_core::{Json, Pointer};

use crate::Error;

/// A duration with its unit, such as "500ms", "30s", "5m" or "1h 30m".
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "toml::Value")]
pub(super) struct Span(pub(super) Duration);

impl TryFrom<toml::Value> for Span {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
        // Upper case is refused, because "5M" would be five months.
        let text = value.as_str().map(str::trim).filter(|text| !text.contains(char::is_uppercase));
        match text.map(humantime::parse_duration) {
            Some(Ok(duration)) if duration <= LONGEST => Ok(Self(duration)),
            Some(Ok(_)) => Err(format!("{value} is too long: the limit is 100 years")),
            _ => Err(format!(
                "{value} is not a duration: write it in quotes with its unit, as in \"30s\" or \"5m\""
            )),
        }
    }
}

/// A size with its unit, such as "64 MiB".
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "toml::Value")]
pub(super) struct Size(pub(super) usize);

impl TryFrom<toml::Value> for Size {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
        bytes
            .filter(|&bytes| bytes > 0)
            .map(Self)
            .ok_or_else(|| format!("{value} is not a size such as \"64 MiB\""))
    }
}

/// A JSON pointer, such as "/title".
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(super) struct At(#[cfg_attr(feature = "schema", schemars(with = "String"))] pub(super) Pointer);

impl AsRef<str> for At {
    fn as_ref(&self) -> &str {
        self.0.as_str()
    }
}

/// Any value, taken as JSON.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub(super) struct Value(pub(super) serde_json::Value);

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        value.0.clone().into()
    }
}

/// The value of the environment variable that the setting `key` names.
pub(super) fn variable(key: &str, name: &str) -> Result<String, Error> {
    // Someone who wrote the secret itself here must not find it in a log.
    if name.is_empty()
        || name.len() > 100
        || !name.chars().all(|char| char.is_ascii_alphanumeric() || char == '_')
    {
        return Err(Error::config(format!(
            "`{key}` takes the name of an environment variable, not its value"
        )));
    }
    let value =
        std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| {
        Error::config(format!("`{key}` names the variable {name}, which is not set; export it"))
    })
}
