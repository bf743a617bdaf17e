//! `surecall doctor`.

use crate::exit::{Exit, Failure};

/// Check each server, layer by layer
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}
