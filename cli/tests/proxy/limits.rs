//! Input without end or measure gets a clear refusal, in bounded memory and time, and the next call works.

mod clients;
mod schemas;
mod servers;

use std::{process::Stdio, time::Duration};

use serde_json::json;
use surecall_testkit::Client;
use tokio::time::{sleep, timeout};

use crate::{site::Site, usage::Usage};

const KILOBYTES: usize = 80_000;
const DESCRIPTORS: usize = 200;
/// For a whole test on a busy machine. It is a fifth of a call's default timeout.
const TIME: Duration = Duration::from_secs(60);

/// Runs `test`, and fails as soon as the process `pid` takes too much.
async fn capped(pid: u32, test: impl Future<Output = ()>) {
    let watch = async {
        loop {
            let usage = Usage::of(pid);
            assert!(usage.kilobytes < KILOBYTES && usage.descriptors < DESCRIPTORS, "{usage:?}");
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        ended = timeout(TIME, test) => ended.expect("it ends in time"),
        () = watch => {}
    }
}

/// A client of a proxy whose standard error is dropped, since a server may flood it.
async fn connect(site: &Site) -> Client {
    Client::connect(site.proxy().stderr(Stdio::null())).await
}

/// Calls `tool`, expects a refusal with this code and these words, and then a call that works.
async fn refused(client: &Client, tool: &str, code: &str, words: &str) {
    let answer = client.call(tool, json!({})).await;
    let is_clear = answer.verdict()["cause"].as_str().is_some_and(|cause| cause.contains(words));
    assert!(
        answer.is_error() && answer.verdict()["code"] == code && is_clear,
        "{tool}: {}",
        answer.verdict()
    );
    works(client).await;
}

async fn works(client: &Client) {
    let answer = client.call("echo", json!({})).await;
    assert!(!answer.is_error(), "{:.500}", answer.line);
}

/// 64 KiB of gzip that stand for 64 MiB of zeros.
fn bomb() -> Vec<u8> {
    let mut bomb = hex::decode("1f8b0800000000000203ecc101010000008090feafee080a").unwrap();
    bomb.resize(64 << 10, 0);
    bomb
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

/// A batch of this many bytes, with as many items as they can hold.
fn crowded(bytes: usize) -> String {
    format!("[{}0]", "0,".repeat(bytes / 2 - 2))
}
