//! `surecall console`.

use crate::exit::{Exit, Failure};

/// Open the web console
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}
