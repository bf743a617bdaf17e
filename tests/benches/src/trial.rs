//! One contender on one workload for one round, in a process of its own.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::{
    Result,
    contender::{Caller, Contender},
    usage,
    workload::Workload,
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) contender: Contender,
    pub(crate) workload: Workload,
    /// The canned server's origin.
    pub(crate) origin: String,
    /// An empty folder for the config and the state.
    pub(crate) folder: PathBuf,
    pub(crate) length: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) calls_per_second: f64,
    pub(crate) p50_us: f64,
    pub(crate) p99_us: f64,
    pub(crate) cpu_us: f64,
    pub(crate) peak_mb: f64,
    pub(crate) first_result_ms: f64,
}

impl Trial {
    pub(crate) fn url(&self) -> String {
        format!("{}{}", self.origin, self.workload.path())
    }

    /// Starts the contender, warms it up, and measures it. One wrong reply fails the trial.
    pub(crate) async fn run(&self) -> Result<Sample> {
        let launched = Instant::now();
        let (caller, proxy) = self.contender.start(self).await?;
        caller.call(next_sequence()).await?;
        let first_result = launched.elapsed();
        let pid = proxy.as_ref().and_then(|proxy| proxy.id()).unwrap_or_else(std::process::id);

        self.load(&caller, self.length / 4).await?;
        let (cpu_before, began) = (usage::cpu(pid)?, Instant::now());
        let mut latencies = self.load(&caller, self.length).await?;
        let (elapsed, cpu) = (began.elapsed(), usage::cpu(pid)? - cpu_before);

        if caller.events_dropped() > 0 {
            return Err("events were dropped".into());
        }
        latencies.sort_unstable();
        let calls = latencies.len() as f64;
        let percentile = |percent: usize| f64::from(latencies[(latencies.len() - 1) * percent / 100]);
        Ok(Sample {
            calls_per_second: calls / elapsed.as_secs_f64(),
            p50_us: percentile(50),
            p99_us: percentile(99),
            cpu_us: cpu.as_secs_f64() * 1e6 / calls,
            peak_mb: usage::peak_memory(pid)?,
            first_result_ms: first_result.as_secs_f64() * 1e3,
        })
    }

    /// Keeps the workload's calls in flight for `length`, and returns their latencies in microseconds.
    async fn load(&self, caller: &Arc<dyn Caller>, length: Duration) -> Result<Vec<u32>> {
        let end = Instant::now() + length;
        let worker = |caller: Arc<dyn Caller>| async move {
            let (mut latencies, mut began) = (Vec::new(), Instant::now());
            loop {
                caller.call(next_sequence()).await?;
                let now = Instant::now();
                latencies.push((now - began).as_micros().try_into()?);
                if now >= end {
                    return Result::<Vec<u32>>::Ok(latencies);
                }
                began = now;
            }
        };
        let workers: JoinSet<_> = (0..self.workload.in_flight).map(|_| worker(caller.clone())).collect();
        Ok(workers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

pub(crate) fn next_sequence() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
