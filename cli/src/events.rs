//! `surecall events`, and the options that pick events.

use std::io::{self, BufWriter, Write};

use jiff::Timestamp;
use surecall::{
    Ledger,
    watch::{Event, Filter},
};

use crate::{
    exit::{Exit, Failure},
    options::{ConfigFile, Format, when},
};

/// Export health events
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall events export --since 24h > events.jsonl")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    _always_json: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print the stored events as JSON Lines, which `surecall report --from` reads
    #[command(after_help = "Example:\n  surecall events export --run nightly-17 > events.jsonl")]
    Export(Picked),
}

/// Which events a command is about.
#[derive(Debug, clap::Args)]
pub(crate) struct Picked {
    /// Only from this time on: a duration back such as 24h, a date (UTC), or an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = when)]
    since: Option<Timestamp>,
    /// Only this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

impl Picked {
    pub(crate) fn filter(&self) -> Filter {
        let filter = self.since.into_iter().fold(Filter::default(), Filter::since);
        self.run.iter().fold(filter, |filter, run| filter.run(run))
    }
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let (Command::Export(picked), ledger) = (self.command, self.file.ledger()?);
        let mut pages = ledger.events(picked.filter());
        while let Some(events) = pages.next_page().await? {
            match print(&events) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                printed => printed?,
            }
        }
        warn_of_drops(&ledger, picked.since).await?;
        Ok(Exit::Success)
    }
}

fn print(events: &[Event]) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    for event in events {
        serde_json::to_writer(&mut out, event)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

/// Says on standard error if events are missing, and returns how many.
pub(crate) async fn warn_of_drops(ledger: &Ledger, since: Option<Timestamp>) -> Result<u64, Failure> {
    let dropped = ledger.events_dropped(since).await?;
    if dropped > 0 {
        writeln!(
            io::stderr(),
            "note: {dropped} events are missing, because the state could not keep up with them"
        )?;
    }
    Ok(dropped)
}
