//! `surecall doctor`.

mod checkup;
mod fix;

use std::time::Duration;

use futures_util::future::join_all;

pub(crate) use self::checkup::Checkup;
use crate::{
    exit::{Exit, Failure},
    init,
    options::{Format, Target},
    output,
};

/// Check each server, layer by layer, and the config against its tools. No tool is called
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall doctor\n  surecall doctor --url https://desk.example/mcp\n\n\
                        Exits with 1 if a server fails, and with 2 if only settings are wrong.")]
pub(crate) struct Args {
    /// How long to wait for each server
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Use this process's environment, not the one that an MCP client gives the server's proxy
    #[arg(long)]
    own_env: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let config = self.target.load()?;
        let checkups = if self.target.is_direct() {
            vec![Checkup::of("server", self.target.builder(&config), self.timeout).await]
        } else {
            let names = match self.target.server.as_deref() {
                None if config.servers().next().is_some() => config.servers().collect(),
                name => vec![config.pick(name)?],
            };
            // `init` leaves a server's secrets in the client's config, so that is where to start it from.
            let file = config.path().filter(|_| !self.own_env);
            let launches = file.map(init::launches).unwrap_or_default();
            let examine = async |name: &str| match file.zip(launches.get(name)) {
                Some((file, launch)) => Checkup::launched(file, name, launch, self.timeout).await,
                None => {
                    Checkup::of(name, config.builder(Some(name)).map_err(Failure::from), self.timeout).await
                }
            };
            join_all(names.into_iter().map(examine)).await
        };

        if self.format.json {
            output::json(&checkups)?;
        } else {
            output::line(checkups.iter().map(Checkup::to_string).collect::<Vec<_>>().join("\n\n"))?;
        }
        Ok(if checkups.iter().any(|checkup| checkup.fault.is_some()) {
            Exit::Failed
        } else if checkups.iter().any(|checkup| !checkup.found.problems.is_empty()) {
            Exit::Usage
        } else {
            Exit::Success
        })
    }
}
