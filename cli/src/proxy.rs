//! `surecall proxy`: an MCP server in front of the real one.
//!
//! A front ([`stdio`] or [`http`]) moves bytes. All that MCP asks of a proxy is behind [`session`], which
//! takes a client's messages and puts what it must hear in an [`outlet`].

mod access;
mod consent;
mod crossing;
mod dialect;
mod exchange;
mod greeting;
mod home;
pub(crate) mod http;
mod outlet;
mod outputs;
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
                        surecall proxy --config surecall.toml --server desk\n  \
                        surecall proxy --config surecall.toml --listen 127.0.0.1:8080")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// Serve Streamable HTTP here, at /NAME/mcp for each server, in place of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Make a token for an agent of --listen, print it with the lines for the config, and exit
    #[arg(long, value_name = "AGENT", conflicts_with = "listen")]
    new_token: Option<String>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        match (self.new_token, self.listen) {
            (Some(agent), _) => http::print_new_token(&agent)?,
            (_, Some(address)) => http::serve(&address, self.target).await?,
            _ => stdio::serve(Settings::load(self.target, Scope::One)?).await?,
        }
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
