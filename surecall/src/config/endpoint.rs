//! Where a server is.

use serde::Deserialize;

use super::{Config, server::Server};
use crate::{Builder, Error, Surecall};

/// A REST endpoint.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct HttpTool {}

/// A local command.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct CommandTool {}

pub(super) fn builder(config: &Config, server: &Server) -> Result<Builder, Error> {
    match (&server.url, &server.command) {
        (Some(url), None) => Ok(Surecall::http(url, config.ledger()?)),
        (None, Some(command)) => Ok(Surecall::stdio(command, config.ledger()?)),
        _ => Err(Error::config("give it either `url` or `command`")),
    }
}
