//! The read that binds a grant to the version of its target.

use serde::Serialize;
use surecall_health_core::{Call, EffectClass, Json, JsonTemplate, Object, Pointer};

/// A read that gives the version of a call's target.
///
/// ```
/// # use surecall_approvals::StateRead;
/// let arguments = serde_json::json!({"id": "{/arguments/order}"});
/// let read = StateRead::new("get_order", arguments, "/structuredContent/version".parse()?)?;
/// assert_eq!(read.call(&r#"{"order": 7}"#.parse()?)?.arguments().raw(), r#"{"id":7}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StateRead {
    pub(crate) tool: String,
    written: Json,
    version: Pointer,
    #[serde(skip)]
    template: JsonTemplate,
    /// The gated call's arguments that say which target is read.
    #[serde(skip)]
    pub(crate) uses: Vec<Pointer>,
}

/// A target's version cannot be had. The text holds no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StateError(String);

impl StateRead {
    /// Calls `tool`, an ungated read on the same server, and takes the value at `version` in its result.
    /// In `arguments`, `{/arguments/…}` stands for those of the gated call, which are then always bound.
    pub fn new(
        tool: impl Into<String>,
        arguments: serde_json::Value,
        version: Pointer,
    ) -> Result<Self, StateError> {
        let template =
            JsonTemplate::try_from(arguments.clone()).map_err(|error| StateError(error.to_string()))?;
        let into_arguments = |pointer: &Pointer| {
            let rest = pointer.as_str().strip_prefix("/arguments").and_then(|rest| rest.parse().ok());
            rest.ok_or_else(|| StateError(format!("`{{{pointer}}}` must start with /arguments")))
        };
        let uses = template.pointers().map(into_arguments).collect::<Result<_, _>>()?;
        Ok(Self { tool: tool.into(), written: arguments.into(), version, template, uses })
    }

    /// The tool that it calls.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The read for a gated call with these arguments.
    pub fn call(&self, arguments: &Json) -> Result<Call, StateError> {
        let filled = self.template.render(&Object::new().with("arguments", arguments.clone()));
        let filled = filled.map_err(|error| StateError(error.to_string()))?;
        Ok(Call::tool(&self.tool, filled).with_class(EffectClass::Read))
    }

    /// The version in the read's result.
    pub fn version(&self, result: &Object) -> Result<Json, StateError> {
        let mut found = self.version.select(result);
        match found.len() {
            0 => Err(StateError(format!("the result of `{}` has nothing at {}", self.tool, self.version))),
            1 => Ok(found.remove(0)),
            _ => Ok(found.into_iter().collect()),
        }
    }
}
