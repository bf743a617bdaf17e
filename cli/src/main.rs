//! The `surecall` command. It has no policy of its own: all of that is in the library.

mod approvals;
mod call;
mod console;
mod demo;
mod doctor;
mod events;
mod exit;
mod incidents;
mod init;
mod ladder;
mod login;
mod operations;
mod options;
mod output;
mod proxy;
mod report;
mod schema;
mod state;
mod telemetry;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::exit::{Exit, Failure};

/// How many tasks may run before the runtime looks for new work: about a millisecond's worth.
const STEPS_A_TURN: u32 = 255;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Guards an AI agent's tool calls: no false success, no accidental repeat, nothing unapproved.
#[derive(Parser)]
#[command(name = "surecall", version, after_help = "Example:\n  surecall demo")]
enum Command {
    Demo(demo::Args),
    Call(call::Args),
    Proxy(proxy::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Login(login::LoginArgs),
    Logout(login::LogoutArgs),
    Approvals(approvals::Args),
    Incidents(incidents::Args),
    Operations(operations::Args),
    Report(report::Args),
    Events(events::Args),
    Console(console::Args),
    State(state::Args),
    Schema(schema::Args),
    /// Print the completion script for a shell
    #[command(
        after_help = "Example:\n  surecall completions bash > ~/.local/share/bash-completion/completions/surecall"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Call(args) => args.run().await,
            Self::Proxy(args) => args.run().await,
            Self::Init(args) => args.run().await,
            Self::Doctor(args) => args.run().await,
            Self::Login(args) => args.run().await,
            Self::Logout(args) => args.run().await,
            Self::Approvals(args) => args.run().await,
            Self::Incidents(args) => args.run().await,
            Self::Operations(args) => args.run().await,
            Self::Report(args) => args.run().await,
            Self::Events(args) => args.run().await,
            Self::Console(args) => args.run().await,
            Self::State(args) => args.run().await,
            Self::Schema(args) => args.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "surecall", &mut script);
                output::line(String::from_utf8_lossy(&script).trim_end())?;
                Ok(Exit::Success)
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let telemetry = telemetry::start();
    // One thread: a call is mostly waiting, and handing it between threads costs more than it does.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // Calls that came together go through each step together, while its code is in the processor's cache.
    let runtime =
        runtime.event_interval(STEPS_A_TURN).global_queue_interval(STEPS_A_TURN).enable_all().build();
    let ended = runtime.map_err(Failure::from).and_then(|runtime| {
        let ended = runtime.block_on(Box::pin(command.run()));
        // A read of standard input that is still blocked must not hold up the exit.
        runtime.shutdown_background();
        ended
    });
    telemetry.finish();
    ended.unwrap_or_else(Failure::report).into()
}
