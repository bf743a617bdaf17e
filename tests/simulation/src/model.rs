//! A model that repeats its call whatever it is told, and races others that want the same.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use surecall::{Call, Effect, Status, Verdict};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    SECOND,
    machine::Machine,
    server::tool_name,
    tally::{Await, Event, Seen, Told},
    truth::{Promise, says_done},
    world::{OpenCall, World},
};

/// No call may take longer, whatever goes wrong. It leaves room for a listing, a look, a write and its
/// resend to run out their timeouts and retries one after the other, each behind a slow refresh.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);

/// Asks for `job` until some model has heard that it is done.
pub(crate) async fn work(world: Arc<World>, machine: Arc<Machine>, job: usize) {
    for tries in 1u32.. {
        sleep(world.within(3 * tries * SECOND)).await;
        if world.truths[job].lock().is_done {
            break;
        }
        ask(&world, &machine, job).await;
    }
    if world.plan.jobs[job].is_named {
        world.event(Event::NameAskedAgain, format_args!("job {job}"));
        ask(&world, &machine, job).await;
    }
}

async fn ask(world: &Arc<World>, machine: &Machine, job: usize) {
    let (process, truth, began) = (machine.process(world), &world.truths[job], world.now());
    let (number, call) = next_call(world, job);
    let (signals, dropped, killed) = (call.signals().clone(), CancellationToken::new(), &process.plug.killed);
    let open = OpenCall { job, number, signals, dropped, process: process.plug.clone() };
    world.open_calls.lock().push(open.clone());
    world.step(Await::FirstPoll);

    let answer = tokio::select! {
        biased;
        answer = timeout(DEADLINE, process.stack.run(call)) => Some(answer),
        () = open.dropped.cancelled() => None,
        () = killed.cancelled() => None,
    };
    world.open_calls.lock().retain(|open| (open.job, open.number) != (job, number));
    truth.lock().open_calls -= 1;
    let outcome = match answer.filter(|_| !killed.is_cancelled()) {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => return world.judge(Err(Promise::Answered)),
        None => return world.note(Seen::Told(Told::Nothing), format_args!("call {job}.{number}")),
    };

    let verdict @ Verdict { status, code, effect, .. } = outcome.verdict();
    world.note(Seen::Told(told(verdict)), format_args!("call {job}.{number}: {status} {code:?} {effect}"));
    let mut truth = truth.lock();
    world.judge(truth.told(number, verdict));
    // A caller that has cancelled ignores the answer.
    truth.is_done |= says_done(verdict) && !open.signals.is_cancelled();
    let slowest = &mut world.log.lock().tally.slowest_call;
    *slowest = (world.now() - began).max(*slowest);
}

fn next_call(world: &World, job: usize) -> (u32, Call) {
    let (plan, mut truth) = (&world.plan.jobs[job], world.truths[job].lock());
    truth.calls += 1;
    truth.open_calls += 1;
    let (number, wording) =
        (truth.calls, if world.plan.is_reworded(job) { world.pick(&[0, 0, 1]) } else { 0 });
    world.event(Event::Call, format_args!("{job}.{number}"));
    for (holds, event) in [(truth.open_calls > 1, Event::RacingCall), (wording > 0, Event::RewordedCall)] {
        if holds {
            world.event(event, format_args!(""));
        }
    }
    let call = Call::tool(&tool_name(plan.tool), json!({"job": job, "wording": wording}));
    let call = call.with_meta("call", i64::from(number));
    (number, if plan.is_named { call.named(&format!("job{job}")) } else { call })
}

fn told(verdict: &Verdict) -> Told {
    match (verdict.status, verdict.effect) {
        _ if verdict.is_success() && verdict.repeat.is_some() => Told::SuccessOfAnEarlierCall,
        (Status::Verified, _) => Told::Verified,
        (Status::Unverified, _) => Told::Unverified,
        (Status::Uncertain, _) => Told::Uncertain,
        (Status::Waiting, _) => Told::Waiting,
        (Status::Failed, Effect::None) => Told::FailedWithNoEffect,
        (Status::Failed, Effect::Unknown) => Told::FailedWithUnknownEffect,
        (Status::Failed, Effect::Applied | Effect::Partial) => Told::FailedWithEffect,
    }
}
