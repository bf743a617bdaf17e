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
#[command(after_help = "Examples:\n  surecall demo\n  surecall demo --console")]
pub(crate) struct Args {
    /// Then serve the web console on the demo's state, until Ctrl-C
    #[arg(long, conflicts_with = "json")]
    console: bool,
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
        if self.console {
            story::leave_a_doubt(&stage).await;
            output::line("")?;
            crate::console::show(stage.ledger.clone()).await?;
        }
        Ok(Exit::Success)
    }
}
