//! `surecall login`.

use crate::exit::{Exit, Failure};

/// Sign in to a server
#[derive(Debug, clap::Args)]
pub(crate) struct LoginArgs {}

impl LoginArgs {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}

/// Forget a sign-in
#[derive(Debug, clap::Args)]
pub(crate) struct LogoutArgs {}

impl LogoutArgs {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        Err(Failure::usage("this command is not built yet"))
    }
}
