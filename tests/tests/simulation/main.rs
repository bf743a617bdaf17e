//! The real stack in a seeded world on a paused clock, held to the three promises by ground truth.
//!
//! `SEEDS=0..1000000` runs other seeds than the first 500. A failure prints the one that replays it.

mod agents;
mod people;
mod world;

use std::{ops::Range, panic, thread, time::Duration};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{
    agents::Machine,
    world::{Kind, World},
};

const SECOND: Duration = Duration::from_secs(1);
const STORM: Duration = Duration::from_secs(120);

#[test]
fn promises_hold_under_every_seed() {
    let seeds = std::env::var("SEEDS").map_or(0..500, |text| parse(&text).expect("SEEDS is FROM..TO"));
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for first in 0..threads {
            let seeds = seeds.clone().skip(first).step_by(threads);
            scope.spawn(|| {
                for seed in seeds {
                    let held = panic::catch_unwind(|| run(seed)).is_ok();
                    assert!(held, "replay this with SEEDS={seed}..{}", seed + 1);
                }
            });
        }
    });
}

#[test]
fn seed_replays_the_same_run() {
    for seed in 0..20 {
        assert_eq!(run(seed), run(seed), "seed {seed}");
    }
}

fn parse(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once("..")?;
    Some(from.parse().ok()?..to.parse().ok()?)
}

/// One run: a storm of faults, then calm in which all work must complete. Gives its story.
fn run(seed: u64) -> Vec<String> {
    // The stack's own jitter draws on this generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let world = World::new(seed);
        let machines = [Machine::new(&world), Machine::new(&world)];
        let jobs: Vec<_> = (0..3).map(|_| world.add_job(world.pick(&Kind::ALL))).collect();
        let models = jobs.iter().flat_map(|job| {
            // Racing models on two machines are held together only by a name.
            let rival = &machines[usize::from(job.named)];
            let rival = world.chance(0.5).then(|| agents::model(&world, rival, job));
            std::iter::once(agents::model(&world, &machines[0], job)).chain(rival)
        });
        let storm = async {
            _ = timeout(STORM, agents::misfortunes(&world, &machines)).await;
            world.calm();
            sleep(30 * STORM).await;
        };
        tokio::select! {
            biased;
            _ = join_all(models) => {}
            () = storm => world.require(false, "work did not complete once the faults stopped"),
            () = people::work(&world) => {}
        }
        // Whatever is still on its way must not add an effect either.
        world.calm();
        sleep(STORM).await;
        world.audit()
    })
}
