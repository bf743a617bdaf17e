//! `surecall state`: moves a state from one machine's folder to a team's database.

use std::path::PathBuf;

use surecall::ledger::{self, LedgerError, StateKey};

use crate::{
    exit::{Exit, Failure},
    options::Format,
    output,
};

/// Move the state from SQLite to Postgres
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

const EXAMPLE: &str = "Example:\n  surecall state copy ./state postgres://surecall@db.example/surecall";

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Copy a whole state folder into an empty Postgres state
    ///
    /// Stop everything that uses the folder first. It is left as it was. Its credentials are encrypted
    /// under SURECALL_STATE_KEY.
    #[command(after_help = EXAMPLE)]
    Copy {
        /// The state folder
        from: PathBuf,
        /// The postgres:// URL; its password may be in PGPASSWORD
        to: String,
    },
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let Action::Copy { from, to } = self.action;
        let copy = tokio::task::spawn_blocking(move || ledger::copy(&from, &to, StateKey::from_env()?));
        let copied = copy.await.map_err(Failure::failed)?.map_err(|error| match error {
            LedgerError::Setting(_) => Failure::usage(error),
            _ => Failure::failed(error),
        })?;
        if self.format.json {
            output::json(&copied)?;
        } else {
            output::table(["table", "rows"], copied.iter().map(|it| [it.table.into(), it.rows.to_string()]))?;
            output::line(
                "\nNow set `state` to that URL. Use the folder no more: it will not see new writes.",
            )?;
        }
        Ok(Exit::Success)
    }
}
