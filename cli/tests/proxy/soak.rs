//! The proxy under steady faults. Its memory and descriptors must stay flat, and its verdicts true.
//!
//! `SOAK=30m` sets the length. Without it, a few seconds keep the test itself in working order.

mod agents;
mod faults;

use std::{sync::Arc, time::Duration};

use serde_json::json;
use surecall_testkit::{MockOAuth, MockServer};
use tokio::time::{Instant, sleep};

use self::agents::Agents;
use crate::{site::Site, usage::Usage, web::Proxy};

const SHORT: Duration = Duration::from_secs(5);
const SAMPLES: u32 = 300;
/// However busy the machine, a run has this many visits by a client, so that each fault comes up.
const FEWEST_VISITS: usize = 40;
/// How far the median of the last fifth of a run may lie above that of its second fifth.
const MORE_KILOBYTES: usize = 2000;
const MORE_DESCRIPTORS: usize = 12;
/// A shorter run is still filling its caches and sessions, and is allowed so many times as much.
const WARM_UP: Duration = Duration::from_secs(10 * 60);
const WARMING: usize = 15;

const TOOLS: &str = "timeout = '1s'\nmax_time = '3s'\ntools.refund.verify = { tool = 'find_refund', \
    arguments = { title = '{/arguments/title}' }, expect = { '/structuredContent/found' = true }, settle = '200ms' }";

#[tokio::test]
async fn memory_and_descriptors_stay_flat_under_faults() {
    let length = std::env::var("SOAK").map_or(SHORT, |length| humantime::parse_duration(&length).unwrap());
    let oauth = MockOAuth::start().await;
    let (desk, files) = (faults::server().protected_by(&oauth), faults::server());
    let settings = format!(
        "{TOOLS}\noauth = {{ token_url = '{}', client_id = 'soak', refresh_token_env = 'REFRESH' }}\n\
         [servers.files]\ncommand = {}\n{TOOLS}\n[listen]\nsession_idle = '2s'",
        oauth.token_url(),
        json!(files.command().await),
    );
    let site = Site::of(desk.clone(), &settings).await;
    let proxy = Proxy::run(site.proxy().env("REFRESH", oauth.issue("").refresh)).await;
    let (pid, agents) = (proxy.child.id().unwrap(), Arc::new(Agents::new(proxy)));

    let (end, mut samples) = (Instant::now() + length, Vec::new());
    let work = async {
        let mut visits = tokio::task::JoinSet::new();
        for visit in (0..).take_while(|visit| *visit < FEWEST_VISITS || Instant::now() < end) {
            faults::disturb(visit, &desk, &oauth);
            visits.spawn(agents.clone().visit(visit));
            sleep(Duration::from_millis(if length > SHORT { 250 } else { 100 })).await;
            while let Some(ended) =
                if visits.len() > 16 { visits.join_next().await } else { visits.try_join_next() }
            {
                ended.unwrap();
            }
        }
        visits.join_all().await;
    };
    let sample = async {
        for n in 1..=SAMPLES {
            sleep(length / SAMPLES).await;
            samples.push(Usage::of(pid));
            if n % (SAMPLES / 10) == 0 {
                println!("{:>5} s: {:?}", (length / SAMPLES * n).as_secs(), Usage::of(pid));
            }
        }
    };
    tokio::join!(work, sample);

    let at_rest = rest(pid).await;
    println!("at rest: {at_rest:?}");
    agents.check_against(&[&desk, &files]);
    check_faults(&desk, &files, &oauth);
    check_flat(&samples, if length < WARM_UP { WARMING } else { 1 });
}

#[test]
fn a_slow_leak_would_be_caught() {
    for (kilobytes, descriptors, is_flat) in [(0_usize, 0_usize, true), (4000, 0, false), (0, 30, false)] {
        let usage = |n: usize| Usage {
            kilobytes: kilobytes * n / 100,
            descriptors: descriptors * n / 100,
            children: 0,
        };
        let samples: Vec<_> = (0..100).map(usage).collect();
        assert_eq!(std::panic::catch_unwind(|| check_flat(&samples, 1)).is_ok(), is_flat);
    }
}

/// Waits until the sessions have run out, and only the listener, the state and the runtime are left.
async fn rest(pid: u32) -> Usage {
    for _ in 0..600 {
        let usage = Usage::of(pid);
        if usage.children == 0 && usage.descriptors <= 24 {
            return usage;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("a minute after the last call it still holds {:?}", Usage::of(pid));
}

fn check_faults(desk: &MockServer, files: &MockServer, oauth: &MockOAuth) {
    let counts = [
        ("refreshes", oauth.refreshes()),
        ("sessions on HTTP", desk.sessions()),
        ("children", files.sessions()),
        ("cancellations", desk.calls("notifications/cancelled") + files.calls("notifications/cancelled")),
    ];
    println!("{counts:?}");
    assert!(counts.iter().all(|(_, count)| *count > 1));
    assert_eq!(oauth.reuses(), 0);
}

fn check_flat(samples: &[Usage], leniency: usize) {
    let fifths: Vec<_> = samples.chunks(samples.len() / 5).collect();
    let medians = |read: fn(&Usage) -> usize| {
        [fifths[1], fifths[4]].map(|fifth| {
            let mut values: Vec<_> = fifth.iter().map(read).collect();
            values.sort_unstable();
            values[values.len() / 2]
        })
    };
    let (memory, descriptors) = (medians(|usage| usage.kilobytes), medians(|usage| usage.descriptors));
    println!("medians of the second and the last fifth: {memory:?} kB, {descriptors:?} descriptors");
    assert!(memory[1] <= memory[0] + MORE_KILOBYTES * leniency, "memory grows");
    assert!(descriptors[1] <= descriptors[0] + MORE_DESCRIPTORS * leniency, "descriptors grow");
}
