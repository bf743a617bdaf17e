//! One run: a storm of faults, then a calm in which all work must complete.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::{
    SECOND,
    machine::Machine,
    model, people,
    plan::Plan,
    tally::{Await, Event, Mishap, Seen},
    truth::{Promise, require},
    world::{Log, Story, World},
};

const STORM: Duration = Duration::from_secs(30);
const CALM: Duration = Duration::from_secs(30 * 60);

thread_local! {
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn run(plan: Plan, story: Story) -> Log {
    notice_panics();
    // The stack's own jitter draws on this generator.
    fastrand::seed(plan.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime with no I/O starts");
    let _context = runtime.enter();
    let world = World::new(plan, story);
    world.event(Event::Seed, format_args!("{:?}", world.plan));
    _ = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(live(&world))));
    world.judge(require(!HAS_PANICKED.take(), Promise::NoPanic));
    std::mem::take(&mut *world.log.lock())
}

/// A panic in a task ends only that task, and the journal turns it into a verdict.
fn notice_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            report(panic);
        }));
    });
    HAS_PANICKED.set(false);
}

async fn live(world: &Arc<World>) {
    let machines: Vec<Arc<Machine>> = (0..world.plan.machines).map(|_| Arc::default()).collect();
    let weather = async {
        _ = timeout(STORM, storm(world, &machines)).await;
        world.tell(format_args!("the storm is over"));
        world.calm.cancel();
        sleep(CALM).await;
    };
    tokio::select! {
        biased;
        () = complete(world, &machines) => {}
        () = weather => world.judge(Err(Promise::Completes)),
        () = people::work(world, &machines) => {}
    }
    machines.iter().for_each(|machine| machine.stop(world));
}

async fn complete(world: &Arc<World>, machines: &[Arc<Machine>]) {
    let models = world.plan.jobs.iter().enumerate().flat_map(|(job, plan)| {
        let start = move |&machine: &usize| model::work(world.clone(), machines[machine].clone(), job);
        plan.models.iter().map(start).map(tokio::spawn)
    });
    join_all(models).await;

    // Whatever is still on its way must not add an effect either.
    for process in machines.iter().filter_map(|machine| machine.running()) {
        process.stack.drain().await;
    }
    while world.truths.iter().any(|truth| truth.lock().pending > 0) {
        sleep(SECOND).await;
    }
    for (job, tool) in (0..world.plan.jobs.len()).map(|job| (job, world.plan.tool_of(job))) {
        world.note(Seen::Done(tool.class, tool.check), format_args!("job {job}"));
    }
}

/// What goes wrong at a time of its own choosing.
async fn storm(world: &Arc<World>, machines: &[Arc<Machine>]) {
    loop {
        sleep(world.within(8 * SECOND)).await;
        if world.risks(4.0 * world.plan.unrest) {
            world.interrupt_somehow(Await::Timer);
        }
        if world.suffers(Mishap::ClockJumpsForward, 0.04) {
            world.jump_clock(world.pick(&[5, 90, 4000]));
        }
        if world.suffers(Mishap::ClockJumpsBack, 0.04) {
            world.jump_clock(world.pick(&[-5, -600]));
        }
        if world.suffers(Mishap::ServerDown, 0.04) {
            world.server.lock().down_until = world.now() + SECOND + world.within(10 * SECOND);
        }
        if world.suffers(Mishap::StoreDown, 0.03) {
            world.state.set_reachable(false);
            world.after(world.within(6 * SECOND), |world| world.state.set_reachable(true));
        }
        if world.plan.tokens.is_some() && world.suffers(Mishap::TokenRevoked, 0.04) {
            world.issuer.lock().expire_all();
        }
        if world.suffers(Mishap::ToolsChange, 0.1) {
            machines.iter().filter_map(|it| it.running()).for_each(|process| process.stack.tools_changed());
        }
    }
}
