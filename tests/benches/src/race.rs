//! Contenders side by side, in interleaved rounds.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    Options, Result,
    contender::Contender::{self, *},
    figures::Spread,
    role,
    trial::{Sample, Trial},
    workload::{Feature, Tool, Workload},
};

pub(crate) type Race = (&'static str, Workload);

pub(crate) const CLIENTS: &[Contender] = &[Library, Reqwest, Rmcp, RmcpPooled];
pub(crate) const PROXIES: &[Contender] = &[ProxyHttp, ProxyStdio, McpProxy, McpRemote];
pub(crate) const INTERFACES: &[Contender] = &[Library, ProxyHttp, ProxyStdio, RmcpPooled];
pub(crate) const GUARDED: &[Contender] = &[Library, ProxyHttp, ProxyStdio];

const SMALL: Workload = Workload::of(Tool::Small);
const WRITE: Workload = Workload::of(Tool::Write);

pub(crate) const HEADLINE: &[Race] = &[
    ("read, 200 B", SMALL),
    ("read, 17 KB", Workload::of(Tool::Medium)),
    ("read, 1 MB", Workload::of(Tool::Large)),
    ("read, 1 in flight", SMALL.in_flight(1)),
    ("write", WRITE),
];

pub(crate) const FEATURES: &[Race] = &[
    ("256 in flight", SMALL.in_flight(256)),
    ("event streams, 200 B", SMALL.with(Feature::EventStreams)),
    ("event streams, 1 MB", Workload::of(Tool::Large).with(Feature::EventStreams)),
    ("stdio server, 200 B", SMALL.with(Feature::Stdio)),
    ("stdio server, 1 MB", Workload::of(Tool::Large).with(Feature::Stdio)),
    ("outputSchema, 17 KB", Workload::of(Tool::Typed)),
    ("outputSchema with a pattern, 200 B", Workload::of(Tool::Patterned)),
    ("1,000 tools", SMALL.with(Feature::ManyTools)),
    ("1,000 gate rules", SMALL.with(Feature::Gate)),
    ("OAuth", SMALL.with(Feature::OAuth)),
    ("write, 1 in flight", WRITE.in_flight(1)),
    ("write, 256 in flight", WRITE.in_flight(256)),
    ("write with a verifier", WRITE.with(Feature::Verifier)),
];

pub(crate) const SHAPES: &[Race] = &[
    ("one string, 1 MB", Workload::of(Tool::Text)),
    ("base64, 1 MB", Workload::of(Tool::Base64)),
    ("nested 100 deep, 1 MB", Workload::of(Tool::Nested)),
    ("escapes, 1 MB", Workload::of(Tool::Escapes)),
    ("arguments, 1 MB", Workload::of(Tool::Upload)),
];

pub(crate) const SIZES: &[Race] = &[
    ("1 MB", Workload::of(Tool::Large).in_flight(1)),
    ("15 MB", Workload::of(Tool::Larger).in_flight(1)),
    ("60 MB", Workload::of(Tool::Largest).in_flight(1)),
];

pub(crate) const POSTGRES: &[Race] =
    &[("read", SMALL.with(Feature::Postgres)), ("write", WRITE.with(Feature::Postgres))];

/// The canned server, in a process that ends when this is dropped.
pub(crate) struct Canned {
    pub(crate) origin: String,
    _process: tokio::process::Child,
}

impl Canned {
    pub(crate) async fn start() -> Result<Self> {
        let mut process = role("serve-http")?.stdout(Stdio::piped()).spawn()?;
        let stdout = process.stdout.take().ok_or("the canned server has no stdout")?;
        let origin = BufReader::new(stdout).lines().next_line().await?.ok_or("the canned server ended")?;
        Ok(Self { origin, _process: process })
    }
}

/// Prints a table with a row for each race and contender.
pub(crate) async fn run(races: &[Race], contenders: &[Contender], options: &Options) -> Result<()> {
    let (entered, missing): (Vec<Contender>, Vec<Contender>) =
        contenders.iter().partition(|contender| contender.program().is_none_or(|program| program.exists()));
    for contender in missing {
        println!("Not installed, so not measured: {}.\n", contender.label());
    }
    let canned = Canned::start().await?;
    println!(
        "| workload | contender | calls/s | × best peer | p50 µs | p99 µs | CPU µs/call | peak MB | first result ms |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    for &(name, workload) in races.iter().filter(|(name, _)| name.contains(&options.only)) {
        let mut samples: Vec<Vec<Sample>> = entered.iter().map(|_| Vec::new()).collect();
        for round in 0..options.rounds.get() {
            // Each round starts with the next contender, so that none always runs after the same one.
            for index in (0..entered.len()).map(|turn| (turn + round) % entered.len()) {
                let trial = sample(entered[index], workload, &canned, options).await;
                samples[index].push(trial.map_err(|error| format!("{name}, {:?}: {error}", entered[index]))?);
            }
        }
        print_rows(name, &entered, &samples);
    }
    Ok(())
}

async fn sample(
    contender: Contender,
    workload: Workload,
    canned: &Canned,
    options: &Options,
) -> Result<Sample> {
    let folder = crate::scratch()?;
    let (origin, length) = (canned.origin.clone(), options.length());
    let trial = Trial { contender, workload, origin, folder: folder.path().into(), length };
    let mut command = role("trial")?;
    let output = command
        .arg(serde_json::to_string(&trial)?)
        .env(crate::contender::guarded::TOKEN, "bench")
        .output()
        .await?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn print_rows(name: &str, contenders: &[Contender], samples: &[Vec<Sample>]) {
    let best_peer = |round: usize| {
        let peers = contenders.iter().zip(samples).filter(|(contender, _)| contender.is_peer());
        peers.map(|(_, rounds)| rounds[round].calls_per_second).reduce(f64::max)
    };
    for (row, (contender, rounds)) in contenders.iter().zip(samples).enumerate() {
        let median = |figure: fn(&Sample) -> f64| Spread::of(rounds.iter().map(figure)).median();
        let ratios =
            rounds.iter().enumerate().map(|(round, it)| Some(it.calls_per_second / best_peer(round)?));
        println!(
            "| {} | {} | {} | {} | {} | {} | {} | {} | {} |",
            if row == 0 { name } else { "" },
            contender.label(),
            median(|it| it.calls_per_second),
            ratios
                .collect::<Option<Vec<_>>>()
                .map(|ratios| Spread::of(ratios).to_string())
                .unwrap_or_default(),
            median(|it| it.p50_us),
            median(|it| it.p99_us),
            median(|it| it.cpu_us),
            median(|it| it.peak_mb),
            median(|it| it.first_result_ms),
        );
    }
}
