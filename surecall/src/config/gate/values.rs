//! The values of a rule that can be written in more than one way. Each is read by hand, since serde's
//! error for an untagged enum does not say what is wrong.

use serde::Deserialize;
use surecall_approvals::{self as gate, StateRead, Threshold, Validity};

use crate::config::values::{At, Span, Value};

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "serde_json::Value"))]
#[serde(try_from = "toml::Value")]
pub(super) struct Tools(pub(super) gate::Tools);

impl TryFrom<toml::Value> for Tools {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let wrong = format!(
            "{value} is not a set of tools: write a list such as [\"refund\"], or \"destructive\", or \"all\""
        );
        Ok(Self(match value.as_str() {
            Some("destructive") => gate::Tools::Destructive,
            Some("all") => gate::Tools::All,
            _ => gate::Tools::Named(value.try_into().map_err(|_| wrong)?),
        }))
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "serde_json::Value"))]
#[serde(try_from = "toml::Value")]
pub(super) struct Valid(pub(super) Validity);

impl TryFrom<toml::Value> for Valid {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        text.parse().map(Self).map_err(|error| error.to_string())
    }
}

/// A pointer into the arguments, or { text = "…" }.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "serde_json::Value"))]
#[serde(try_from = "toml::Value")]
pub(super) struct Shown(pub(super) gate::Shown);

impl TryFrom<toml::Value> for Shown {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text =
            value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("text")?.as_str());
        let pointer = value.as_str().and_then(|pointer| pointer.parse().ok());
        let shown = text.map(|text| gate::Shown::Text(text.into())).or(pointer.map(gate::Shown::Argument));
        shown
            .map(Self)
            .ok_or_else(|| format!("{value} is neither a pointer such as \"/amount\" nor {{ text = \"…\" }}"))
    }
}

/// { argument = "/amount", above = 100 }, or `equals` a value, or `matches` a regular expression.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "serde_json::Value"))]
#[serde(try_from = "toml::Value")]
pub(super) struct When(pub(super) Vec<Threshold>);

impl TryFrom<toml::Value> for When {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let conditions = value.as_array().cloned().unwrap_or_else(|| vec![value]);
        conditions.into_iter().map(threshold).collect::<Result<_, _>>().map(Self)
    }
}

fn threshold(value: toml::Value) -> Result<Threshold, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Condition {
        argument: At,
        above: Option<Value>,
        equals: Option<Value>,
        matches: Option<String>,
    }

    let Condition { argument, above, equals, matches } =
        value.try_into().map_err(|error| error.message().to_owned())?;
    match (above, equals, matches) {
        (Some(limit), None, None) => Ok(Threshold::above(argument.0, &limit)),
        (None, Some(value), None) => Ok(Threshold::equals(argument.0, &value)),
        (None, None, Some(pattern)) => Ok(Threshold::matches(
            argument.0,
            pattern.parse().map_err(|error| format!("`matches`: {error}"))?,
        )),
        _ => Err("a condition takes exactly one of `above`, `equals` and `matches`".into()),
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct State {
    /// An ungated read on the same server.
    tool: String,
    /// Its arguments. "{/arguments/order}" stands for one of the gated call's.
    #[serde(default)]
    arguments: serde_json::Map<String, serde_json::Value>,
    /// Where its result holds the version, such as "/structuredContent/version".
    version: At,
}

impl State {
    pub(super) fn to_read(&self) -> Result<StateRead, String> {
        let read = StateRead::new(&self.tool, self.arguments.clone().into(), self.version.0.clone());
        read.map_err(|error| format!("`state`: {error}"))
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct BreakGlass {
    /// Their names.
    people: Vec<String>,
    /// How long their one execution stays allowed. The default is "10m".
    valid: Option<Span>,
}

impl From<&BreakGlass> for gate::BreakGlass {
    fn from(glass: &BreakGlass) -> Self {
        glass.valid.iter().map(|span| span.0).fold(Self::by(&glass.people), Self::lasting)
    }
}
