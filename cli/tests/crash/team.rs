//! Three proxies and 64 agents on one Postgres, while proxies are killed and the database restarts.

use std::{
    env,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Value, json};
use surecall_testkit::Script;
use tokio::{process::Command, time::sleep};

use crate::{
    fleet::Fleet,
    site::{Site, postgres},
    tally::{Tally, Write},
};

const AGENTS: usize = 64;
const GATE: &str = "[[approvals]]\nserver = 'desk'\ntools = ['payout']\nvalid = 'once'";
const PAUSE: Duration = Duration::from_millis(50);

struct Team {
    site: Site,
    fleet: Fleet,
    writes: u64,
    begun: AtomicU64,
    tally: Mutex<Tally>,
}

impl Team {
    /// Repeats a write for as long as it goes unanswered or is refused unsent, as a model would.
    async fn insist(&self, agent: usize, write: Write) -> Value {
        loop {
            match self.fleet.call(agent, write.tool, write.arguments()).await {
                Some(verdict) if verdict["status"] == "failed" && verdict["effect"] == "none" => {}
                Some(verdict) => return verdict,
                None => {}
            }
            sleep(PAUSE).await;
        }
    }

    async fn agent(&self, agent: usize) {
        while let Some(number) = Some(self.begun.fetch_add(1, Relaxed)).filter(|number| *number < self.writes)
        {
            // The mock's lookups scan every record, so the tools that need them get a fixed share.
            let tool = match number % (self.writes / 50) {
                0 => "create_ticket",
                1 => "order",
                2 => "payout",
                _ => "refund",
            };
            let write = Write { tool, number };
            let mut verdict = self.insist(agent, write).await;
            if tool == "payout" {
                verdict = self.race_for_grant(agent, write, &verdict).await;
            } else if verdict["status"] == "uncertain" {
                verdict = self.insist(agent, write).await;
            }
            self.tally.lock().unwrap().told(write, &verdict);
        }
    }

    /// Approves a request once, and then calls three times at once.
    async fn race_for_grant(&self, agent: usize, write: Write, waiting: &Value) -> Value {
        let approve = ["approvals", "approve", waiting["approval"]["id"].as_str().expect("it is gated")];
        while String::from_utf8_lossy(&self.site.run(&approve).await.stderr).contains("the state") {
            sleep(PAUSE).await;
        }
        let verdicts = join_all((0..3).map(|_| self.insist(agent, write))).await;
        verdicts.into_iter().max_by_key(|verdict| verdict["effect"] != "none").unwrap()
    }

    /// Makes trouble at even steps through the work, and counts the expiries.
    async fn trouble(&self, restart: &str) -> usize {
        let (steps, mut expiries) = ((self.writes / 2000).max(6), 0);
        for step in 0..steps {
            while self.begun.load(Relaxed) < (step + 1) * self.writes / (steps + 1) {
                sleep(PAUSE).await;
            }
            match step % 6 {
                1 | 4 => {
                    self.site.oauth.expire_access_tokens();
                    expiries += 1;
                    // A kill between a rotation and its save costs the sign-in, so wait for the save.
                    while self.fleet.call(0, "echo", json!({})).await.unwrap()["status"] != "unverified" {
                        sleep(PAUSE).await;
                    }
                }
                2 => assert!(Command::new("sh").args(["-c", restart]).status().await.unwrap().success()),
                _ => self.fleet.kill_and_replace(&self.site, fastrand::usize(0..3)).await,
            }
        }
        expiries
    }
}

/// `SURECALL_TEST_WRITES` sets the size.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "restarts the database; tests/postgres/run runs it"]
async fn three_proxies_keep_the_promises_through_kills_and_restarts() {
    let restart = env::var("SURECALL_TEST_POSTGRES_RESTART").expect("the command that restarts the server");
    let writes = env::var("SURECALL_TEST_WRITES").map_or(1500, |writes| writes.parse().unwrap());
    let site = Site::new(postgres().unwrap(), &format!("{GATE}\n{}", Fleet::config(AGENTS))).await;
    for tool in ["create_ticket", "order", "payout", "refund"] {
        let lose_some = |_: &_| match fastrand::u8(0..100) {
            0 => Script::reset(),
            1..4 => Script::reset().after_commit(),
            _ => Script::answer(),
        };
        site.desk.always(tool, Script::with(lose_some));
    }
    let fleet = Fleet::start(&site, 3).await;
    let team = Team { site, fleet, writes, begun: 0.into(), tally: Mutex::default() };

    let started = Instant::now();
    let work =
        async { tokio::join!(team.trouble(&restart), join_all((0..AGENTS).map(|agent| team.agent(agent)))) };
    let limit = Duration::from_secs(120 + writes / 20);
    let (expiries, _) = tokio::time::timeout(limit, work).await.expect("the team recovers by itself");

    // Each payout was approved once, so a grant that was used twice shows as a duplicate effect.
    let (tally, Site { desk, oauth, .. }) = (team.tally.lock().unwrap(), &team.site);
    let statuses = tally.check(desk);
    println!("{writes} writes in {:.0?}: {statuses:?}, {expiries} expiries", started.elapsed());
    assert_eq!((oauth.refreshes(), oauth.reuses()), (expiries, 0));
    assert!(desk.effects("payout") > 0 && statuses["uncertain"] > 0);
    assert!(statuses["unverified"] as u64 > writes / 2, "most writes get through");
}
