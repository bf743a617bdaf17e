//! `surecall incidents`: what is wrong, and who must act.

use std::{io, sync::Arc};

use serde_json::json;
use surecall::{
    Ledger,
    health::{incident::Closure, text},
    watch::{Event, Incident},
};

use crate::{
    events::warn_of_drops,
    exit::{Exit, Failure},
    ladder,
    options::{ConfigFile, Format, Word},
    output::{self, or_dash},
};

/// How many cleared incidents `list --all` shows.
const CLEARED: usize = 100;

/// See what is wrong, and who must act
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall incidents list --config surecall.toml")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the incidents that are not cleared
    #[command(after_help = "Example:\n  surecall incidents list --json")]
    List {
        /// Add the last 100 that have cleared
        #[arg(long)]
        all: bool,
    },
    /// Show one incident, with its latest attempts
    #[command(after_help = "Example:\n  surecall incidents show inc-3f9a1c07be")]
    Show {
        /// The incident
        id: String,
        /// How many attempts to show
        #[arg(long, value_name = "COUNT", default_value_t = 20)]
        attempts: usize,
    },
    /// Give your word that an incident is over
    #[command(
        after_help = "Example:\n  surecall incidents close inc-3f9a1c07be --reason 'the server was replaced'"
    )]
    Close {
        /// The incident
        id: String,
        #[command(flatten)]
        word: Word,
    },
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let config = self.file.load()?;
        let ledger = config.ledger()?;
        match self.command {
            Command::List { all } => list(&ledger, all, self.format).await?,
            Command::Show { id, attempts } => {
                let incident = ledger.incident(id.trim()).await?.ok_or_else(|| unknown(&id))?;
                show(&incident, &ledger.attempts_of(&incident, attempts).await?, self.format)?;
            }
            Command::Close { id, word } => {
                let closure = Closure { by: word.by(), reason: word.reason };
                let incident = ledger.close_incident(id.trim(), closure).await?;
                let incident = incident.ok_or_else(|| unknown(&id))?;
                if self.format.json {
                    output::json(&incident)?;
                } else {
                    output::line(format_args!("{} is cleared: {incident}", incident.id))?;
                }
                // Without the receivers' variables here, the next process that has them tells.
                if let Ok(notifier) = config.notifier() {
                    notifier.flush().await;
                }
            }
        }
        Ok(Exit::Success)
    }
}

async fn list(ledger: &Ledger, all: bool, format: Format) -> Result<(), Failure> {
    let mut incidents = ledger.incidents().await?;
    if all {
        incidents.extend(ledger.cleared_incidents(CLEARED).await?);
    }
    if format.json { output::json(&incidents) } else { print(&incidents) }?;
    warn_of_drops(ledger, None).await.map(drop)
}

/// Prints a row for each incident.
pub(crate) fn print(incidents: &[Incident]) -> io::Result<()> {
    if incidents.is_empty() {
        return output::line("No incidents.");
    }
    let row = |it: &Incident| {
        let others = Some(it.agents.len().saturating_sub(1)).filter(|&others| others > 0);
        let agent = it.agents.first().map_or("", |agent| agent);
        [
            it.id.clone(),
            it.state.to_string(),
            others.map_or_else(|| agent.into(), |others| format!("{agent} +{others}")),
            it.subject(),
            or_dash(it.cause.layer),
            it.cause.code.to_string(),
            it.impact(),
            output::time(it.evidence_time),
            it.confidence.to_string(),
            it.retries.to_string(),
            it.authority.to_string(),
            it.verification.to_string(),
        ]
    };
    #[rustfmt::skip]
    let header = [
        "id", "state", "agent", "where", "layer", "code", "impact", "evidence", "confidence", "retries", "authority",
        "verification",
    ];
    output::table(header, incidents.iter().map(row))
}

fn show(it: &Incident, attempts: &[Event], format: Format) -> io::Result<()> {
    if format.json {
        let mut document = json!(it);
        (document["action"], document["attempts"]) = (it.action().into(), json!(attempts));
        return output::json(&document);
    }
    output::line(format_args!("{it}\n"))?;
    for (layer, state) in it.layers.iter() {
        output::line(format_args!("{} {layer:13}  {state}", ladder::mark(state)))?;
    }
    output::line("")?;

    let names =
        |names: &std::collections::BTreeSet<Arc<str>>| Vec::from_iter(names.iter().cloned()).join(", ");
    let closed =
        it.closed.as_ref().map(|it| it.reason.iter().fold(it.by.clone(), |by, why| format!("{by}: {why}")));
    let fields = [
        ("id", it.id.clone()),
        ("state", format!("{} since {}", it.state, output::time(it.changed_at))),
        ("cause", it.detail.as_deref().unwrap_or_default().into()),
        ("agents", names(&it.agents)),
        ("tools", names(&it.tools)),
        ("in doubt", names(&it.operations)),
        ("opened", output::time(it.opened_at)),
        ("evidence", format!("{}, {} confidence", output::time(it.evidence_time), it.confidence)),
        ("retries", it.retries.to_string()),
        ("verification", it.verification.to_string()),
        ("closed by", closed.unwrap_or_default()),
        ("authority", it.authority.to_string()),
        ("action", it.action()),
    ];
    output::fields(fields.into_iter().filter(|(_, value)| !value.is_empty()))?;
    if attempts.is_empty() {
        return Ok(());
    }
    output::line("")?;
    let row = |it: &Event| {
        [
            output::time(it.at),
            it.origin.agent.to_string(),
            or_dash(it.origin.run.as_ref()),
            it.origin.tool.to_string(),
            it.outcome.attempt.to_string(),
            it.outcome.status.to_string(),
            or_dash(it.outcome.code),
            or_dash(it.outcome.http_status),
            format!("{:.1}", it.attempt_us as f64 / 1e3),
            or_dash(it.outcome.retry_owner),
        ]
    };
    let header = ["time", "agent", "run", "tool", "attempt", "status", "code", "http", "ms", "resent by"];
    output::table(header, attempts.iter().map(row))
}

fn unknown(id: &str) -> Failure {
    Failure::failed(format!(
        "there is no incident `{}`; `surecall incidents list --all` shows the ids",
        text::one_line(id)
    ))
}
