//! The cost of the layers alone: the whole stack over a service that answers at once.

use std::{convert::Infallible, future::ready, time::Instant};

use serde_json::json;
use surecall::{
    Builder, Call, Json, Ledger, Object, Surecall,
    gate::Rule,
    health::{Attempt, Kind},
};
use tower::service_fn;

use crate::{
    Options, Result, canned,
    figures::Spread,
    workload::{MANY, Tool},
};

/// The stack over the canned server's tools, with no transport.
pub(crate) fn in_memory(ledger: Ledger) -> Builder {
    let result = Object::new().with("content", json!([{"type": "text", "text": "done"}]));
    let answer = move |call: Call| {
        ready(Ok::<_, Infallible>(match call.kind() {
            Kind::Request(_) if call.is_tool_call() => Attempt::answered(Ok(result.clone())),
            Kind::Request(method) => Attempt::answered(canned::answer(method, call.params(), MANY)),
            _ => Attempt::accepted(),
        }))
    };
    Surecall::service(service_fn(answer), ledger).name("canned")
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let folder = crate::scratch()?;
    let ledger = Ledger::open(folder.path())?;
    let plain = in_memory(ledger.clone()).connect().await?;
    let rules = (0..MANY).map(|number| Rule::tools([format!("other-{number}")]));
    let gated = rules.fold(in_memory(ledger.clone()), Builder::approval).connect().await?;

    let (name, arguments) = (Tool::Small.name(), Tool::Small.arguments(1));
    let call = Call::tool(name, Json::from(arguments.clone()));
    let mut rounds = Vec::new();
    for _ in 0..options.rounds.get() {
        rounds.push([
            time(options, async || plain.send(call.clone()).await.verdict.is_success()).await?,
            time(options, async || gated.send(call.clone()).await.verdict.is_success()).await?,
            time(options, async || plain.call(name, &arguments).await.verdict().is_success()).await?,
        ]);
    }
    println!("| a read, with events recorded in SQLite | ns a call |\n|---|--:|");
    let row = |label, figure: fn(&[f64; 3]) -> f64| {
        println!("| {label} | {} |", Spread::of(rounds.iter().map(figure)))
    };
    row("the stack (`send`)", |round| round[0]);
    row("more with 1,000 gate rules on other tools", |round| round[1] - round[0]);
    row("the stack, with the arguments serialized (`call`)", |round| round[2]);
    ledger.flush().await;
    println!("\nEvents dropped: {}.", ledger.events_dropped_here());
    Ok(())
}

/// The nanoseconds that one call takes.
async fn time(options: &Options, succeeds: impl AsyncFn() -> bool) -> Result<f64> {
    const BATCH: u32 = 1_000;
    let (began, mut calls) = (Instant::now(), 0);
    while calls == 0 || began.elapsed() < options.length() {
        for _ in 0..BATCH {
            if !succeeds().await {
                return Err("a call in memory failed".into());
            }
        }
        calls += BATCH;
        // The stack's own background tasks share this thread, and their time counts.
        tokio::task::yield_now().await;
    }
    Ok(began.elapsed().as_secs_f64() * 1e9 / f64::from(calls))
}
