//! Kills the proxy at random moments among writes and refreshes.

use std::{env, sync::Mutex, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;
use surecall_testkit::{Client, Script};

use crate::{
    site::Site,
    tally::{Tally, Write},
};

const KILLS: usize = 200;

/// Answers late, or loses the reply before or after the commit.
fn unreliable(rng: Rng) -> Script {
    let rng = Mutex::new(rng);
    Script::with(move |_| {
        let mut rng = rng.lock().unwrap();
        let pause = Duration::from_millis(rng.u64(0..6));
        match rng.u8(0..20) {
            0 => Script::reset(),
            1 => Script::reset().after_commit(),
            2..8 => Script::answer().after(pause),
            8..14 => Script::answer().after_commit().after(pause),
            _ => Script::answer(),
        }
    })
}

/// Starts a proxy, and makes sure that the sign-in has survived or that it could not have.
async fn restart(site: &mut Site, lost_sign_ins: &mut usize) -> Client {
    let proxy = Client::spawn(&mut site.command(&["proxy"]));
    proxy.initialize("2025-11-25", json!({})).await;
    let issued = site.oauth.issued().len();
    let reply = proxy.call("echo", json!({"text": "hi"})).await;
    if !reply.is_error() {
        return proxy;
    }
    // A rotated token is saved before it is used. So one that was lost must never have been seen.
    let newest = format!("Bearer {}", site.oauth.issued()[issued - 1].access);
    let was_used = site.desk.log().iter().any(|request| request.header("authorization") == Some(&newest));
    assert!(!was_used, "a sign-in that had been in use was lost: {}", reply.line);
    assert_eq!(reply.verdict()["layer"], "authorization", "{}", reply.line);
    assert!(reply.text().to_lowercase().contains("sign in"), "{}", reply.line);

    proxy.close().await;
    *lost_sign_ins += 1;
    site.sign_in();
    let proxy = site.proxy().await;
    assert!(!proxy.call("echo", json!({"text": "hi"})).await.is_error());
    proxy
}

async fn repeat(proxy: &Client, writes: Vec<Write>, tally: &mut Tally) {
    let answers = join_all(writes.iter().map(|write| proxy.call(write.tool, write.arguments()))).await;
    writes.into_iter().zip(answers).for_each(|(write, answer)| tally.told(write, answer.verdict()));
}

/// `SURECALL_TEST_SEED` picks other moments. The scheduler has its say too, so no run is quite the same.
#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_kills_cause_no_duplicate_no_false_success_and_no_lost_sign_in() {
    let mut rng = Rng::with_seed(env::var("SURECALL_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut site = Site::new("state".into(), "").await;
    let tools = ["create_ticket", "order", "refund"];
    tools.iter().for_each(|tool| site.desk.always(tool, unreliable(rng.fork())));
    let (mut tally, mut numbers, mut unanswered) = (Tally::default(), 0.., Vec::new());
    let (mut repeats, mut lost_sign_ins) = (0, 0);

    for _ in 0..KILLS {
        let proxy = restart(&mut site, &mut lost_sign_ins).await;
        repeats += unanswered.len();
        // Most repeats are made in peace. The rest meet the next kill.
        let calm = unanswered.extract_if(.., |_| rng.u8(0..4) > 0);
        repeat(&proxy, calm.collect(), &mut tally).await;
        if rng.u8(0..3) == 0 {
            site.oauth.expire_access_tokens();
        }
        let fresh = tools.map(|tool| Write { tool, number: numbers.next().unwrap() });
        let mut writes: Vec<_> = unanswered.drain(..).chain(fresh).collect();
        rng.shuffle(&mut writes);

        // The moment is counted in requests at the server, so that it falls inside the work on any machine.
        let arrived = || tools.iter().map(|tool| site.desk.calls(tool)).sum::<usize>();
        let moment = arrived() + rng.usize(0..=fresh.len());
        let mut sent = Vec::new();
        for write in writes {
            sent.push((write, proxy.begin_call(write.tool, write.arguments()).await));
        }
        site.desk.until(|_| arrived() >= moment).await;
        let pause = Duration::from_micros(1 << rng.u32(0..15)).mul_f64(1.0 + rng.f64());
        tokio::task::block_in_place(|| std::thread::sleep(pause));

        let answers = proxy.kill().await;
        for (write, request) in sent {
            match answers.iter().find(|answer| answer.json["id"] == request.id) {
                Some(answer) => tally.told(write, answer.verdict()),
                None => unanswered.push(write),
            }
        }
    }

    let proxy = restart(&mut site, &mut lost_sign_ins).await;
    repeat(&proxy, unanswered, &mut tally).await;
    let statuses = tally.check(&site.desk);
    let refreshes = site.oauth.refreshes();
    println!("{statuses:?}; {repeats} repeats, {refreshes} refreshes, {lost_sign_ins} kills before a save");
    assert!(repeats >= KILLS / 2 && refreshes >= KILLS / 10, "the kills missed the work");
    assert!(["verified", "unverified", "uncertain"].iter().all(|status| statuses.contains_key(status)));

    let in_doubt = site.json(&["operations", "list"]).await;
    assert_eq!(in_doubt.as_array().unwrap().len(), statuses["uncertain"], "each doubt is on the list");
}
