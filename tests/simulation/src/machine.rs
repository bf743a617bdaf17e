//! The real stack, in pretend processes that crash and start again.

use std::{error::Error, future::pending, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use surecall::{
    Ledger, RetryPolicy, Surecall,
    auth::{Credentials, OAuth},
    gate::Rule,
    verifiers::{Expect, ReadBack},
};
use tokio_util::sync::CancellationToken;

use crate::{
    issuer,
    plan::{Check, Class, Gate, Tool},
    server::{self, LOOKUP, tool_name},
    world::World,
};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
pub(crate) const MAX_TIME: Duration = Duration::from_secs(12);
pub(crate) const SETTLE: Duration = Duration::from_secs(1);
const RETRY: RetryPolicy = RetryPolicy { attempts: 3, deadline: Duration::from_secs(5) };
const VERIFY_TIMEOUT: Duration = Duration::from_secs(5);
const APPROVAL_WAIT: Duration = Duration::from_secs(2);
/// Longer than all the jumps of a run: a success that nobody heard holds its repeats for no longer.
const REPEAT_WINDOW: Duration = Duration::from_secs(7 * 86_400);

/// Runs one process at a time, and starts the next when it is needed.
#[derive(Default)]
pub(crate) struct Machine(Mutex<Option<Process>>);

#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) stack: Surecall,
    pub(crate) plug: Plug,
}

/// The means to end a process. Its tasks run on, and reach neither the state nor the network.
#[derive(Clone)]
pub(crate) struct Plug {
    ledger: Ledger,
    pub(crate) killed: CancellationToken,
}

impl Machine {
    pub(crate) fn running(&self) -> Option<Process> {
        self.0.lock().clone().filter(|process| !process.plug.killed.is_cancelled())
    }

    pub(crate) fn process(&self, world: &Arc<World>) -> Process {
        self.running().unwrap_or_else(|| {
            let process = start(world).expect("the settings are valid");
            self.0.lock().insert(process).clone()
        })
    }

    pub(crate) fn stop(&self, world: &World) {
        if let Some(process) = self.running() {
            process.plug.pull(world);
        }
    }
}

impl Plug {
    pub(crate) fn pull(&self, world: &World) {
        world.state.kill(&self.ledger);
        self.killed.cancel();
    }
}

fn start(world: &Arc<World>) -> Result<Process, Box<dyn Error>> {
    let pace = Arc::downgrade(world);
    let ledger = world.state.open_paced(move || pace.upgrade().map_or(Duration::ZERO, |it| it.store_turn()));
    let plug = Plug { ledger: ledger.clone(), killed: CancellationToken::new() };

    let wire = (world.clone(), plug.killed.clone());
    let transport = tower::service_fn(move |call| {
        let (world, killed) = wire.clone();
        async move { Ok(while_alive(&killed, server::serve(&world, call)).await) }
    });
    let mut builder = Surecall::service(transport, ledger)
        .agent("agent")
        .timeout(TIMEOUT)
        .max_time(MAX_TIME)
        .retry(RETRY)
        .repeat_window(REPEAT_WINDOW);
    for (index, tool) in world.plan.tools.iter().enumerate() {
        let rule = Rule::tools([tool_name(index)]);
        builder = match tool.gate {
            Gate::Open => builder,
            Gate::Asks => builder.approval(rule),
            Gate::Holds => builder.approval(rule.wait(APPROVAL_WAIT)),
        };
        builder = builder.tool(tool_name(index), settings(tool)?);
    }
    if world.plan.tokens.is_some() {
        builder = builder.credentials(credentials(world, &plug)?);
    }
    Ok(Process { stack: builder.build()?, plug })
}

fn settings(tool: &Tool) -> Result<surecall::Tool, Box<dyn Error>> {
    let settings = match tool.class {
        Class::Read => surecall::Tool::read(),
        Class::Idempotent => surecall::Tool::idempotent(),
        Class::Keyed => surecall::Tool::write().idempotency_key("/arguments/key"),
        Class::Write => surecall::Tool::write(),
    };
    let settings = settings.show(["/job"]).identity(tool.has_identity.then_some("/job"));
    let found = Expect::new().equals("/structuredContent/found", true)?;
    let expect = match tool.check {
        Check::NoVerifier => return Ok(settings),
        Check::LooksBefore => found,
        Check::Fresh => found.fresh("/structuredContent/at")?,
    };
    Ok(settings
        .verify(ReadBack::new(LOOKUP, json!({"job": "{/arguments/job}"}))?.expect(expect))
        .settle(SETTLE)
        .verify_timeout(VERIFY_TIMEOUT)
        .absent_is_final(tool.absent_is_final))
}

fn credentials(world: &Arc<World>, plug: &Plug) -> Result<Credentials, Box<dyn Error>> {
    let (first, state) = (world.issuer.lock().first.to_string(), world.state.clone());
    let wire = (world.clone(), plug.killed.clone());
    let oauth = OAuth::new()
        .token_url("https://issuer.invalid/token".parse()?)
        .client_id("agent")
        .access_token(&first)
        .refresh_token(&first)
        .clock(move || state.now())
        .http_client(move |request: http::Request<Vec<u8>>| {
            let (world, killed) = wire.clone();
            async move { while_alive(&killed, issuer::serve(&world, &killed, request.body())).await }
        });
    Ok(Credentials::oauth("https://server.invalid/mcp".parse()?, oauth, Arc::new(plug.ledger.clone()))?)
}

async fn while_alive<T>(killed: &CancellationToken, work: impl Future<Output = T>) -> T {
    match killed.run_until_cancelled(work).await {
        Some(done) => done,
        None => pending().await,
    }
}
