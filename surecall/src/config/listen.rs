//! `[listen]`.

use serde::Deserialize;

/// How the proxy serves HTTP.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Listen {}
