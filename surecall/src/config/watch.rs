//! `[[notify]]` and `[retention]`.

use serde::Deserialize;

use super::Config;
use crate::{Builder, Error};

/// One receiver.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {}

/// How long events are kept.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Retention {}

pub(super) fn apply(_config: &Config, builder: Builder) -> Result<Builder, Error> {
    Ok(builder)
}
