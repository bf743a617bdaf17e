//! The real stack in a seeded world on a paused clock, held to its promises by ground truth.
//!
//! A seed gives a [`plan`]. [`model`]s ask for its jobs through [`machine`]s, which reach a [`server`] and an
//! [`issuer`] of tokens, while [`people`] review and resolve. The [`world`] makes things go wrong, and
//! [`truth`] knows what really happened.

mod issuer;
mod machine;
mod model;
mod people;
mod plan;
mod run;
mod server;
mod tally;
#[cfg(test)]
mod tests;
mod truth;
mod world;

use std::{
    ops::Range,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use clap::Parser;
use parking_lot::Mutex;

use crate::{plan::Plan, tally::Tally, truth::Promise, world::Story};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SECOND: Duration = Duration::from_secs(1);

/// Runs the simulation, and fails at the first seed that breaks a promise.
#[derive(Parser)]
struct Options {
    /// FROM..TO counts what happened in these seeds. One seed alone tells its story.
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// How many seeds run at once. The default is one for each core.
    #[arg(long)]
    threads: Option<usize>,
}

fn seeds(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    match text.split_once("..") {
        Some((from, to)) => Ok(from.parse()?..to.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

fn main() -> ExitCode {
    let Options { seeds, threads } = Options::parse();
    if seeds.end.saturating_sub(seeds.start) == 1 {
        println!("{}", run::run(Plan::of(seeds.start), Story::Kept).story);
    }
    match explore(seeds, threads) {
        Ok(tally) => {
            print!("{tally}");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            println!("{failure}");
            ExitCode::FAILURE
        }
    }
}

/// Runs `seeds`. The error names the lowest that breaks a promise.
fn explore(seeds: Range<u64>, threads: Option<usize>) -> Result<Tally, String> {
    let (next, total) = (AtomicU64::new(seeds.start), Mutex::new(Tally::default()));
    let failures = Mutex::new(Vec::<(u64, Promise)>::new());
    let work = || {
        while failures.lock().is_empty()
            && let seed = next.fetch_add(1, Relaxed)
            && seeds.contains(&seed)
        {
            let log = run::run(Plan::of(seed), Story::Dropped);
            total.lock().add(&log.tally);
            failures.lock().extend(log.broken.map(|promise| (seed, promise)));
        }
    };
    let threads = threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| (0..threads.max(1)).for_each(|_| drop(scope.spawn(work))));
    match failures.into_inner().into_iter().min() {
        None => Ok(total.into_inner()),
        Some((seed, promise)) => Err(format!(
            "seed {seed} breaks \"{promise}\"\nreplay it with: cargo run -p surecall-simulation -- {seed}"
        )),
    }
}
