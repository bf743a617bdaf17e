//! `surecall proxy`.

use crate::exit::{Exit, Failure};

/// Be an MCP server in front of the real one
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}
