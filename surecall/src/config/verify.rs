//! `[servers.NAME.tools.TOOL.verify]`.

use serde::Deserialize;

use super::Config;
use crate::{Error, Tool};

/// How an outcome is checked.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Verify {}

impl Verify {
    pub(super) fn apply(&self, _config: &Config, tool: Tool) -> Result<Tool, Error> {
        Ok(tool)
    }
}
