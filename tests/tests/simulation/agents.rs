//! Processes that crash, and models that repeat, cancel and walk away.

use std::{
    cell::RefCell,
    future::{pending, poll_fn},
    pin::pin,
    task::Poll,
    time::Duration,
};

use serde_json::json;
use surecall::{
    Call, Effect, Ledger, Outcome, Surecall, Tool,
    gate::Rule,
    verifiers::{Expect, ReadBack},
};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    SECOND,
    world::{Job, Kind, SETTLE, TIMEOUT, World},
};

/// No call may take longer, whatever goes wrong.
const DEADLINE: Duration = Duration::from_secs(300);

/// Runs one process at a time.
pub(crate) struct Machine {
    process: RefCell<Process>,
}

#[derive(Clone)]
struct Process {
    ledger: Ledger,
    stack: Surecall,
    killed: CancellationToken,
}

impl Machine {
    pub(crate) fn new(world: &World) -> Self {
        Self { process: Process::start(world).into() }
    }

    fn crash(&self, world: &World) {
        let dead = self.process.replace(Process::start(world));
        world.state.kill(&dead.ledger);
        dead.killed.cancel();
    }
}

impl Process {
    fn start(world: &World) -> Self {
        let (ledger, killed) = (world.state.open(), CancellationToken::new());
        let (network, dead) = (world.clone(), killed.clone());
        let transport = tower::service_fn(move |call| {
            let (network, dead) = (network.clone(), dead.clone());
            async move {
                match dead.run_until_cancelled(network.serve(call)).await {
                    Some(attempt) => Ok(attempt),
                    None => pending().await,
                }
            }
        });
        let mut builder = Surecall::service(transport, ledger.clone())
            .agent("agent")
            .timeout(TIMEOUT)
            .max_time(12 * TIMEOUT)
            .repeat_window(86_400 * SECOND)
            .approval(Rule::tools([Kind::Gated.tool()]));
        for kind in Kind::ALL {
            let tool = Tool::write().show(["/job"]);
            let found = Expect::new().equals("/structuredContent/found", true).unwrap();
            let lookup = ReadBack::new("find", json!({"job": "{/arguments/job}"})).unwrap().expect(found);
            let tool = match kind {
                Kind::Plain | Kind::Gated => tool,
                Kind::Keyed => tool.idempotency_key("/arguments/key"),
                Kind::Verified | Kind::Final => {
                    tool.verify(lookup).settle(SETTLE).absent_is_final(kind == Kind::Final)
                }
            };
            builder = builder.tool(kind.tool(), tool);
        }
        Self { ledger, stack: builder.build().unwrap(), killed }
    }
}

/// Asks for `job` again and again, whatever it is told, until some model has heard that it is done.
pub(crate) async fn model(world: &World, machine: &Machine, job: &Job) {
    loop {
        sleep(world.within(30 * SECOND)).await;
        if world.truth(job.id, |truth| truth.done) {
            return;
        }
        let number = world.next_call();
        let call = Call::tool(&job.kind.tool(), json!({"job": job.id})).with_meta("call", number);
        let call = if job.named { call.named(&format!("job-{}", job.id)) } else { call };
        world.note(format!("model: call {number} asks for job {}", job.id));

        let process = machine.process.borrow().clone();
        let asked =
            timeout(DEADLINE, process.killed.run_until_cancelled(ask(world, &process.stack, call))).await;
        world.require(asked.is_ok(), "a call was not answered by its deadline");
        let Ok(Some(Some(outcome))) = asked else {
            world.note(format!("model: call {number} is not heard"));
            continue;
        };
        let verdict = outcome.verdict();
        world.note(format!(
            "model: call {number} is {} {:?} {}",
            verdict.status, verdict.code, verdict.effect
        ));
        let claimed = verdict.is_success() || verdict.effect == Effect::Applied;
        let happened = world.truth(job.id, |truth| {
            truth.done |= claimed;
            truth.told_none.extend((verdict.effect == Effect::None).then_some(number));
            !truth.effects.is_empty()
        });
        world.require(happened || !claimed, "an effect was reported that did not happen");
    }
}

/// Makes the call. It may be cancelled, or dropped at any one of its awaits.
async fn ask(world: &World, stack: &Surecall, call: Call) -> Option<Outcome> {
    let mut polls_left = world.trouble(0.25).then(|| world.pick(&[1, 2, 3, 4, 5, 6]));
    let cancel_in = world.trouble(0.15).then(|| world.within(2 * TIMEOUT));
    let signals = call.signals().clone();
    let mut running = pin!(stack.run(call));
    let dropped_early =
        poll_fn(|cx| match polls_left.replace(polls_left.map_or(i32::MAX, |left| left - 1)) {
            Some(0) => Poll::Ready(None),
            _ => running.as_mut().poll(cx).map(Some),
        });
    let cancel = async {
        if let Some(wait) = cancel_in {
            sleep(wait).await;
            signals.cancel();
        }
        pending().await
    };
    let outcome = tokio::select! {
        biased;
        outcome = dropped_early => outcome,
        never = cancel => never,
    };
    outcome.filter(|_| !signals.is_cancelled())
}

/// Crashes, jumps of the clock and changes of the tool list, for as long as it runs.
pub(crate) async fn misfortunes(world: &World, machines: &[Machine]) {
    loop {
        sleep(world.within(60 * SECOND)).await;
        let (which, jump) = (world.pick(&[0, 0, 1]), world.pick(&[-600, -5, 5, 4000]));
        if world.trouble(0.6) {
            world.note(format!("machine {which} crashes"));
            machines[which].crash(world);
        } else if world.trouble(0.3) {
            world.note(format!("the clock jumps by {jump} s"));
            world.state.jump_clock(jiff::SignedDuration::from_secs(jump));
        } else {
            machines[which].process.borrow().stack.tools_changed();
        }
    }
}
