//! Credentials.

use serde::Deserialize;

use super::{Config, server::Server};
use crate::{Builder, Error};

/// OAuth.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct OAuth {}

pub(super) fn apply(_config: &Config, _server: &Server, builder: Builder) -> Result<Builder, Error> {
    Ok(builder)
}
