//! `[[approvals]]` and `[reviewers]`.

use serde::Deserialize;

use super::Config;
use crate::{Builder, Error};

/// One rule.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {}

/// Who may approve.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Reviewers {}

pub(super) fn check(_config: &Config) -> Result<(), Error> {
    Ok(())
}

pub(super) fn apply(_config: &Config, _server: &str, builder: Builder) -> Result<Builder, Error> {
    Ok(builder)
}
