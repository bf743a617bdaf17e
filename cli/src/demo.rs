//! `surecall demo`: real calls through the real stack, to mock servers that know what happened.

mod show;
mod stage;
mod story;

use self::{stage::Stage, story::Story};
use crate::{
    exit::{Exit, Failure},
    options::Format,
    output,
};

/// Tell the whole story against built-in servers
///
/// It needs no set-up, uses only loopback, and leaves nothing behind.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall demo")]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let stage = Stage::set().await?;
        let story = Story::play(&stage).await?;
        if self.format.json {
            output::json(&story)?;
        } else {
            show::story(&story)?;
        }
        Ok(Exit::Success)
    }
}
