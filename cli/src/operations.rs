//! `surecall operations`: the writes that may or may not have happened, and a person's word on them.

use std::io;

use serde::Serialize;
use surecall::{
    Verdict,
    health::{
        Json, Timestamp,
        operation::{Operation, Resolution},
    },
    ledger::LedgerError,
};

use crate::{
    exit::{Exit, Failure},
    ladder,
    options::{ConfigFile, Format, Word},
    output,
};

/// See and settle the writes that are in doubt
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall operations list")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the writes that may or may not have happened, oldest first
    #[command(after_help = "Example:\n  surecall operations list --json")]
    List,
    /// Show one operation, in doubt or not
    #[command(after_help = "Example:\n  surecall operations show fk3v9c0d2m7q4xaz")]
    Show {
        /// The operation's id, from a verdict or the list
        id: String,
    },
    /// Say whether a write happened, after looking at its destination
    #[command(
        after_help = "Example:\n  surecall operations resolve fk3v9c0d2m7q4xaz applied --reason 'ticket 4711 exists'"
    )]
    Resolve {
        /// The operation's id, from a verdict or the list
        id: String,
        /// What you found
        outcome: Outcome,
        #[command(flatten)]
        word: Word,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Outcome {
    /// It happened: the next repeat is told so, and is not sent
    Applied,
    /// It did not happen: the next repeat is sent
    NotApplied,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let ledger = self.file.ledger()?;
        match self.action {
            Action::List => list(&ledger.operations_in_doubt().await?, self.format)?,
            Action::Show { id } => {
                show(&ledger.operation(id.trim()).await?.ok_or(LedgerError::UnknownOperation)?, self.format)?;
            }
            Action::Resolve { id, outcome, word } => {
                let resolution =
                    Resolution { applied: outcome == Outcome::Applied, by: word.by(), reason: word.reason };
                resolved(&ledger.resolve(id.trim(), resolution).await?, outcome, self.format)?;
            }
        }
        Ok(Exit::Success)
    }
}

/// An operation for programs: what a person needs, without the journal's digests and owners.
#[derive(Serialize)]
struct View<'a> {
    id: &'a str,
    agent: &'a str,
    server: &'a str,
    tool: &'a str,
    shown: Option<&'a Json>,
    idempotency_key: Option<&'a Json>,
    started_at: Timestamp,
    updated_at: Timestamp,
    /// Whether a live process may yet learn how it ended.
    open: bool,
    verdict: Option<&'a Verdict>,
    resolution: Option<&'a Resolution>,
}

impl<'a> View<'a> {
    fn of(operation: &'a Operation) -> Self {
        Self {
            id: operation.id(),
            agent: &operation.intent.agent,
            server: &operation.intent.server,
            tool: &operation.intent.tool,
            shown: operation.intent.shown.as_ref(),
            idempotency_key: operation.intent.key.as_ref(),
            started_at: operation.started_at,
            updated_at: operation.updated_at,
            open: operation.is_open(),
            verdict: operation.verdict.as_ref(),
            resolution: operation.resolution.as_ref(),
        }
    }
}

fn list(operations: &[Operation], format: Format) -> io::Result<()> {
    let views: Vec<_> = operations.iter().map(View::of).collect();
    if format.json {
        return output::json(&views);
    }
    if views.is_empty() {
        return output::line("No write is in doubt.");
    }
    let row = |view: &View<'_>| {
        let code = view.verdict.and_then(|verdict| verdict.code).map(|code| code.to_string());
        [
            view.id.to_owned(),
            output::time(view.started_at),
            view.agent.to_owned(),
            view.server.to_owned(),
            view.tool.to_owned(),
            code.unwrap_or_default() + if view.open { " (still open)" } else { "" },
            view.shown.map(Json::raw).unwrap_or_default().to_owned(),
        ]
    };
    output::table(["id", "started", "agent", "server", "tool", "why", "shown"], views.iter().map(row))?;
    output::line("\nLook at the destination, then: surecall operations resolve ID applied|not-applied")
}

fn show(operation: &Operation, format: Format) -> io::Result<()> {
    let view = View::of(operation);
    if format.json {
        return output::json(&view);
    }
    let raw = |json: &Json| json.raw().to_owned();
    let fields = [
        ("id", Some(view.id.to_owned())),
        ("agent", Some(view.agent.to_owned())),
        ("server", Some(view.server.to_owned())),
        ("tool", Some(view.tool.to_owned())),
        ("shown", view.shown.map(raw)),
        ("key", view.idempotency_key.map(raw)),
        ("started", Some(output::time(view.started_at))),
        ("updated", Some(output::time(view.updated_at))),
        ("open", view.open.then(|| "a live process may yet learn how it ended".to_owned())),
        ("resolved by", view.resolution.map(|word| word.by.clone())),
        ("reason", view.resolution.and_then(|word| word.reason.clone())),
    ];
    output::fields(fields.into_iter().filter_map(|(label, value)| Some((label, value?))))?;
    view.verdict.map_or(Ok(()), |verdict| output::line(format_args!("\n{}", ladder::ladder(verdict))))
}

fn resolved(operation: &Operation, outcome: Outcome, format: Format) -> io::Result<()> {
    let view = View::of(operation);
    if format.json {
        return output::json(&view);
    }
    let news = match outcome {
        Outcome::Applied => "applied. The next repeat of it is told so, and is not sent.",
        Outcome::NotApplied if view.open => {
            "not applied. The next repeat of it is sent.\nIts first attempt is still open, and may yet take effect."
        }
        Outcome::NotApplied => "not applied. The next repeat of it is sent.",
    };
    output::line(format_args!("Operation {} is recorded as {news}", view.id))
}
