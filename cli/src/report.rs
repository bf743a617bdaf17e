//! `surecall report`: what the tools said, beside what was seen to happen.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use surecall::{
    health::event::Summary,
    watch::{Event, Filter, Report},
};

use crate::{
    events::{Picked, warn_of_drops},
    exit::{Exit, Failure},
    options::{ConfigFile, Format},
    output::{self, or_dash, percent},
};

/// No event is nearly this long.
const LONGEST_LINE: u64 = 1 << 20;

/// Show each tool's rate of answered calls beside its rate of verified ones
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  surecall report --since 24h\n  surecall report --from events.jsonl --json"
)]
pub(crate) struct Args {
    #[command(flatten)]
    picked: Picked,
    /// Read what `surecall events export` wrote, in place of the state; - is standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Document<'a> {
    tools: Vec<Row<'a>>,
    total: Summary,
    dropped_events: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    server: &'a str,
    tool: &'a str,
    #[serde(flatten)]
    summary: Summary,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let filter = self.picked.filter();
        let (report, dropped_events) = match &self.from {
            Some(path) => (
                read(path, &filter).map_err(|why| Failure::usage(format!("{}: {why}", path.display())))?,
                0,
            ),
            None => {
                let (ledger, since) = (self.file.ledger()?, filter.since);
                (ledger.report(filter).await?, warn_of_drops(&ledger, since).await?)
            }
        };
        if self.format.json {
            let tools = report.tools().map(|(server, tool, it)| Row { server, tool, summary: it.summary() });
            output::json(&Document {
                tools: tools.collect(),
                total: report.total().summary(),
                dropped_events,
            })?;
        } else {
            print(&report)?;
        }
        Ok(Exit::Success)
    }
}

/// Prints a row for each tool, and one for all.
fn print(report: &Report) -> io::Result<()> {
    if report.tools().next().is_none() {
        return output::line("No calls.");
    }
    let tools = report.tools().map(|(server, tool, tally)| (format!("{server}/{tool}"), tally.summary()));
    let rows = tools.chain([("all".into(), report.total().summary())]).map(|(name, it)| {
        let failures = it.failures.iter().filter(|(_, count)| **count > 0);
        let failures: Vec<_> = failures.map(|(layer, count)| format!("{layer} {count}")).collect();
        let millis = |millis: Option<f64>| or_dash(millis.map(|millis| format!("{millis:.1}")));
        [
            name,
            it.calls.to_string(),
            percent(it.envelope_rate),
            percent(it.verified_rate),
            percent(it.unverified_share),
            it.uncertain.to_string(),
            it.repeats.to_string(),
            it.denied.to_string(),
            millis(it.p50_ms),
            millis(it.p95_ms),
            millis(it.p99_ms),
            or_dash(Some(failures.join(", ")).filter(|it| !it.is_empty())),
        ]
    });
    #[rustfmt::skip]
    let header = [
        "tool", "calls", "envelope", "verified", "unverified", "uncertain", "held", "denied", "p50 ms", "p95 ms",
        "p99 ms", "failures",
    ];
    output::table(header, rows)
}

fn read(path: &Path, filter: &Filter) -> io::Result<Report> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    // PowerShell's `>` writes UTF-16.
    let mut source = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(source));
    let (mut report, mut line) = (Report::default(), Vec::new());
    for number in 1u64.. {
        line.clear();
        if source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        // Files that were joined have a byte order mark at each seam.
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            let event: Event = serde_json::from_slice(text).map_err(|error| not_an_event(number, &error))?;
            if filter.matches(&event) {
                report.add(&event);
            }
        }
    }
    Ok(report)
}

/// Quotes none of the line, as this may be the wrong file.
fn not_an_event(line: u64, error: &serde_json::Error) -> io::Error {
    let problem = match error.classify() {
        serde_json::error::Category::Eof => "is cut short",
        serde_json::error::Category::Data => "is JSON, but not a health event",
        _ => "is not JSON",
    };
    io::Error::other(format!(
        "line {line} {problem}; give a file that `surecall events export` wrote, with one event a line"
    ))
}
