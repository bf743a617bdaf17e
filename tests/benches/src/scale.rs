//! What a full store costs, and whether memory stays flat.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use surecall::{
    Code, Effect, EffectClass, Ledger, Surecall, Verdict,
    health::{
        Timestamp,
        event::{Event, Origin, Sink, Stage},
    },
    ledger::events::Filter,
};
use tokio::process::Command;

use crate::{
    Options, Result,
    console::Console,
    contender::{Contender, guarded, surecall_program},
    figures::{Figure, Spread},
    race::Canned,
    stack::in_memory,
    trial::{Trial, next_sequence},
    usage,
    workload::{Tool, Workload},
};

const EVENTS: u32 = 1_000_000;
const OPERATIONS: u32 = 100_000;
const HISTORY: Duration = Duration::from_secs(29 * 24 * 3600);

/// `{}` stands for fresh arguments. A `call` is a whole process: start-up, handshake, tool list and call.
const COMMANDS: &[&str] = &[
    "call small {}",
    "call write {}",
    "incidents list",
    "operations list",
    "report",
    "report --since 24h",
    "report --run nightly",
];

const PAGES: &[&str] = &["/approvals", "/incidents", "/operations", "/charts?range=30d", "/audit"];

pub(crate) async fn run(options: &Options) -> Result<()> {
    memory_over_a_million_calls().await?;

    let (canned, empty, full) = (Canned::start().await?, crate::scratch()?, crate::scratch()?);
    fill(Ledger::open(full.path().join("state"))?).await?;
    let (empty, full) = (config(&canned, empty.path())?, config(&canned, full.path())?);
    println!("| `surecall …` | empty, ms | 1,000,000 events and 100,000 operations, ms | ratio |");
    println!("|---|--:|--:|--:|");
    for command in COMMANDS {
        let label = command.trim_end_matches(" {}");
        compare(label, [&empty, &full], options, async |config| run_command(command, config).await).await?;
    }
    let (empty, full) = (Console::start(&empty).await?, Console::start(&full).await?);
    for page in PAGES {
        let label = format!("console: {page}");
        compare(&label, [&empty, &full], options, async |console| console.load(page).await).await?;
    }
    Ok(())
}

/// Prints a row with the time that `job` takes on the empty store and on the full one.
async fn compare<T>(
    label: &str,
    [empty, full]: [&T; 2],
    options: &Options,
    job: impl AsyncFn(&T) -> Result<()>,
) -> Result<()> {
    let time = async |store| {
        let began = Instant::now();
        job(store).await.map(|()| began.elapsed().as_secs_f64() * 1e3)
    };
    let mut rounds = Vec::new();
    for _ in 0..options.rounds.get() * 3 {
        rounds.push((time(empty).await?, time(full).await?));
    }
    let spread = |figure: fn(&(f64, f64)) -> f64| Spread::of(rounds.iter().map(figure));
    let (empty, full, ratio) = (spread(|it| it.0), spread(|it| it.1), spread(|it| it.1 / it.0));
    println!("| `{label}` | {} | {} | {ratio} |", empty.median(), full.median());
    Ok(())
}

async fn memory_over_a_million_calls() -> Result<()> {
    let folder = crate::scratch()?;
    let server = in_memory(Ledger::open(folder.path())?).connect().await?;
    let mut resident = Vec::new();
    for _ in 0..5 {
        call_many(&server, 200_000, |number| if number % 100 == 0 { Tool::Write } else { Tool::Small })
            .await?;
        resident.push(Figure(usage::memory(std::process::id())?).to_string());
    }
    server.close().await;
    println!("Resident MB after each 200,000 calls, one in a hundred a write: {}.\n", resident.join(", "));
    Ok(())
}

async fn call_many(server: &Surecall, calls: u32, tool: fn(u32) -> Tool) -> Result<()> {
    let call =
        async |tool: Tool| server.call(tool.name(), tool.arguments(next_sequence())).await.into_result();
    let tools = stream::iter(0..calls).map(tool).map(Ok);
    Ok(tools.try_for_each_concurrent(64, async |tool| call(tool).await.map(drop)).await?)
}

/// A month of reads on 20 tools, all in one run and some failing; then the writes, through the stack.
async fn fill(ledger: Ledger) -> Result<()> {
    let origin = |tool| Origin::new("bench", "canned", &format!("tool-{tool}"), EffectClass::Read);
    let origins: Vec<_> = (0..20).map(|tool| Arc::new(origin(tool).in_run("nightly"))).collect();
    let success = Verdict::reported(Effect::None);
    let failures = [Code::Unreachable, Code::RateLimited, Code::InvalidToken, Code::Timeout, Code::ToolError]
        .map(|code| Verdict::not_sent(code, "made up by the benchmark"));

    let (recorder, start, reads) = (ledger.recorder(), Timestamp::now() - HISTORY, EVENTS - OPERATIONS);
    for (number, origin) in (0..reads).zip(origins.iter().cycle()) {
        let verdict = failures.get(number as usize % 499).unwrap_or(&success);
        let mut event = Event::new(origin.clone(), Stage::Ended, verdict, start + HISTORY / reads * number);
        event.call_us = u64::from(500 + number % 977 * 200);
        recorder.record(&event);
        if number % 50_000 == 0 {
            ledger.flush().await;
        }
    }
    let server = in_memory(ledger.clone()).connect().await?;
    call_many(&server, OPERATIONS, |_| Tool::Write).await?;
    server.close().await;

    match ledger.report(Filter::default()).await?.total().calls() {
        stored if stored == u64::from(EVENTS) => Ok(()),
        stored => Err(format!("the store holds {stored} calls, not {EVENTS}").into()),
    }
}

fn config(canned: &Canned, folder: &Path) -> Result<PathBuf> {
    guarded::config(&Trial {
        contender: Contender::Library,
        workload: Workload::of(Tool::Small),
        origin: canned.origin.clone(),
        folder: folder.into(),
        length: Duration::ZERO,
    })
}

async fn run_command(command: &str, config: &Path) -> Result<()> {
    let arguments = Tool::Small.arguments(next_sequence()).to_string();
    let words = command.split(' ').map(|word| if word == "{}" { &arguments } else { word });
    let output = Command::new(surecall_program()).args(words).arg("--config").arg(config).output().await?;
    if !output.status.success() {
        return Err(format!("`{command}` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(())
}
