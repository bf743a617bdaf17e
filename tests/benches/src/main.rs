//! The benchmark. `tests/benches/measure` builds and runs it, and `docs/performance.md` explains it.

mod canned;
mod console;
mod contender;
mod figures;
mod race;
mod scale;
mod stack;
mod trial;
mod usage;
mod workload;

use std::{num::NonZeroUsize, process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use tokio::process::Command;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = Error> = std::result::Result<T, E>;

/// Measures surecall against bare clients and other proxies, and prints Markdown tables.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    /// What to measure.
    #[arg(default_values = ["library", "proxy", "stack", "features", "shapes", "sizes", "scale"])]
    suites: Vec<Suite>,
    /// Only the workloads whose name has this text.
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    /// How many times each contender runs.
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// How long one contender runs in one round, after its warm-up.
    #[arg(long, default_value_t = 1000)]
    millis: u64,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    /// The library against reqwest and rmcp.
    Library,
    /// Both fronts of the proxy against other proxies.
    Proxy,
    /// The stack over a service in memory, with and without a gate.
    Stack,
    /// Each transport and feature, on each interface.
    Features,
    /// Results of odd shapes, and large arguments.
    Shapes,
    /// Time and memory as one result grows.
    Sizes,
    /// A full store against an empty one, and memory over a million calls.
    Scale,
    /// The ledger on the server at $BENCH_POSTGRES_URL.
    Postgres,
}

/// The processes that the benchmark starts.
#[derive(clap::Subcommand)]
enum Role {
    #[command(hide = true)]
    ServeHttp,
    #[command(hide = true)]
    ServeStdio,
    #[command(hide = true)]
    Trial { json: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = Options::parse().run().await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

impl Options {
    async fn run(&self) -> Result<()> {
        match &self.role {
            Some(Role::ServeHttp) => canned::serve_http().await?,
            Some(Role::ServeStdio) => canned::serve_stdio()?,
            Some(Role::Trial { json }) => {
                let sample = serde_json::from_str::<trial::Trial>(json)?.run().await?;
                println!("{}", serde_json::to_string(&sample)?);
            }
            None => {
                for &suite in &self.suites {
                    println!("### {suite:?}\n");
                    self.measure(suite).await?;
                    println!();
                }
            }
        }
        Ok(())
    }

    async fn measure(&self, suite: Suite) -> Result<()> {
        match suite {
            Suite::Library => race::run(race::HEADLINE, race::CLIENTS, self).await,
            Suite::Proxy => race::run(race::HEADLINE, race::PROXIES, self).await,
            Suite::Features => race::run(race::FEATURES, race::INTERFACES, self).await,
            Suite::Shapes => race::run(race::SHAPES, race::INTERFACES, self).await,
            Suite::Sizes => race::run(race::SIZES, race::GUARDED, self).await,
            Suite::Postgres => race::run(race::POSTGRES, race::GUARDED, self).await,
            Suite::Stack => stack::run(self).await,
            Suite::Scale => scale::run(self).await,
        }
    }

    fn length(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

/// This program in one of its [roles](Role).
fn role(name: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(name).kill_on_drop(true);
    Ok(command)
}

/// An empty folder beside the binary. The system's own may be in memory, where a sync costs nothing.
fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?)
}
