//! `surecall init`.

use crate::exit::{Exit, Failure};

/// Guard the servers of the MCP clients that you have
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}
