//! The promises across crashes and between processes, on each store.

use std::{fs, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use surecall_testkit::{Received, Script};

use crate::{
    site::{Site, postgres},
    tally::Write,
};

fn arguments() -> Value {
    Write { tool: "", number: 1 }.arguments()
}

fn status(reply: &Received) -> &str {
    reply.verdict()["status"].as_str().unwrap_or(&reply.line)
}

#[tokio::test]
async fn a_write_cut_by_a_crash_takes_effect_once() {
    let rows = [("create_ticket", "verified", 1), ("refund", "uncertain", 1), ("order", "unverified", 2)];
    // A repeat waits only for its timeout, so a dead process must be found out sooner than a short one.
    for site in Site::all("[servers.desk.tools.create_ticket]\ntimeout = '5s'").await {
        let first = site.proxy().await;
        for (tool, ..) in rows {
            site.desk.once(tool, Script::hang().after_commit());
            first.begin_call(tool, arguments()).await;
            site.desk.until(|desk| desk.effects(tool) == 1).await;
        }
        first.kill().await;

        let second = site.proxy().await;
        for (tool, told, calls) in rows {
            assert_eq!(status(&second.call(tool, arguments()).await), told, "{tool}");
            assert_eq!((site.desk.calls(tool), site.desk.effects(tool)), (calls, 1), "{tool}");
        }
    }
}

#[tokio::test]
async fn a_repeat_in_another_process_joins_the_write_in_flight() {
    for site in Site::all("").await {
        let (first, second) = tokio::join!(site.proxy(), site.proxy());
        site.desk.once("refund", Script::answer().after_commit().after_release());
        let request = first.begin_call("refund", arguments()).await;
        site.desk.until(|desk| desk.effects("refund") == 1).await;

        let repeat = second.begin_call("refund", arguments()).await;
        // Writes are admitted in order, so once this one is answered the repeat has met the journal.
        assert_eq!(status(&second.call("order", arguments()).await), "unverified");
        site.desk.release();
        let (one, other) = tokio::join!(first.finish(request), second.finish(repeat));
        assert_eq!((status(&one), status(&other)), ("unverified", "unverified"));
        assert_eq!(one.verdict()["operation"], other.verdict()["operation"]);
        assert_eq!(site.desk.calls("refund"), 1);
    }
}

#[tokio::test]
async fn a_repeat_of_a_success_that_was_heard_is_a_new_write() {
    for site in Site::all("").await {
        for _ in 0..2 {
            site.text(&["call", "refund", &arguments().to_string()]).await;
        }
        assert_eq!(site.desk.effects("refund"), 2);
    }
}

#[tokio::test]
async fn four_processes_share_one_refresh_and_it_outlives_them() {
    for site in Site::all("").await {
        site.oauth.set_delay(Duration::from_millis(100));
        for expiries in 1..=2 {
            let proxies = join_all((0..4).map(|_| site.proxy())).await;
            site.oauth.expire_access_tokens();
            for reply in join_all(proxies.iter().map(|proxy| proxy.call("echo", json!({"text": "hi"})))).await
            {
                assert_eq!(status(&reply), "unverified");
            }
            assert_eq!((site.oauth.refreshes(), site.oauth.reuses()), (expiries, 0));
            join_all(proxies.into_iter().map(|proxy| proxy.kill())).await;
        }
    }
}

#[tokio::test]
async fn a_grant_for_once_serves_one_of_several_processes() {
    for site in Site::all("[[approvals]]\nserver = 'desk'\ntools = ['refund']\nvalid = 'once'").await {
        let proxies = join_all((0..3).map(|_| site.proxy())).await;
        let ask = || join_all(proxies.iter().map(|proxy| proxy.call("refund", arguments())));
        assert!(ask().await.iter().all(|reply| status(reply) == "waiting"));
        let pending = site.json(&["approvals", "list"]).await;
        assert_eq!((pending.as_array().unwrap().len(), site.desk.calls("refund")), (1, 0));

        site.text(&["approvals", "approve", pending[0]["id"].as_str().unwrap()]).await;
        assert!(ask().await.iter().any(|reply| status(reply) == "unverified"));
        ask().await;
        assert_eq!(site.desk.calls("refund"), 1);
    }
}

#[tokio::test]
async fn failures_in_several_processes_are_one_incident() {
    for site in Site::all("").await {
        site.desk.always("echo", Script::tool_error("no"));
        join_all((0..3).map(|_| site.run(&["call", "echo", r#"{"text": "hi"}"#]))).await;
        let incidents = site.json(&["incidents", "list"]).await;
        let rows: Vec<_> =
            incidents.as_array().unwrap().iter().map(|it| (&it["layer"], &it["calls"])).collect();
        assert_eq!(rows, [(&json!("execution"), &json!(3))]);
    }
}

#[tokio::test]
async fn a_corrupt_state_refuses_writes_with_the_cause_and_lets_reads_go_on() {
    let site = Site::new("state".into(), "").await;
    let database = site.folder.path().join("state/ledger.db");
    fs::create_dir(database.parent().unwrap()).unwrap();
    fs::write(&database, "not a database ".repeat(1000)).unwrap();

    let proxy = site.proxy().await;
    site.oauth.expire_access_tokens();
    assert_eq!(status(&proxy.call("echo", json!({"text": "hi"})).await), "unverified");
    let refused = proxy.call("refund", arguments()).await;
    assert_eq!((status(&refused), &refused.verdict()["effect"]), ("failed", &json!("none")));
    assert!(refused.text().contains("corrupt"), "{}", refused.line);
    assert_eq!(site.desk.calls("refund"), 0);

    fs::remove_file(database).unwrap();
    assert_eq!(status(&proxy.call("refund", arguments()).await), "unverified");
}

#[tokio::test]
async fn a_copy_into_postgres_keeps_the_doubts_the_incidents_and_the_sign_in() {
    let Some(url) = postgres() else { return };
    let mut site = Site::new("state".into(), "").await;
    let refund = ["call", "refund", &arguments().to_string()];
    site.oauth.expire_access_tokens();
    site.desk.once("refund", Script::reset().after_commit());
    assert_eq!(site.run(&refund).await.status.code(), Some(3));
    let lists = async |site: &Site| {
        (site.json(&["operations", "list"]).await, site.json(&["incidents", "list"]).await)
    };
    let before = lists(&site).await;

    site.text(&["state", "copy", "state", &url]).await;
    assert_eq!(site.run(&["state", "copy", "state", &url]).await.status.code(), Some(2));
    site.state = url;
    assert_eq!(lists(&site).await, before);
    assert_eq!(site.run(&refund).await.status.code(), Some(3));
    site.text(&["call", "echo", r#"{"text": "hi"}"#]).await;
    assert_eq!((site.desk.effects("refund"), site.oauth.refreshes()), (1, 1));
}
