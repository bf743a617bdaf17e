//! `surecall proxy`: an MCP server in front of the real one.
//!
//! A front ([`stdio`]) moves bytes. All that MCP asks of a proxy is in [`session`], which takes a
//! client's messages and puts what it must hear in an [`outlet`].

mod dialect;
mod exchange;
mod greeting;
mod outlet;
mod questions;
mod relay;
mod rounds;
mod session;
mod settings;
mod stdio;
mod streams;
mod tasks;
mod upstream;

use self::settings::{Scope, Settings};
use crate::{
    exit::{Exit, Failure},
    options::Target,
};

/// Be an MCP server in front of the real one
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  surecall proxy -- npx -y @modelcontextprotocol/server-memory\n  \
                        surecall proxy --config surecall.toml --server desk")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        stdio::serve(Settings::load(self.target, Scope::One)?).await?;
        Ok(Exit::Success)
    }
}

/// Takes over the signals that end a process. The future resolves at the first.
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]
    };
    #[cfg(windows)]
    let mut signals = [tokio::signal::windows::ctrl_c()?];
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

/// 256 bits that nobody can guess, in hex.
fn random_id() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
