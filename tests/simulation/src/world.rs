//! What all parts of a run share: the dice, the clocks, the log, and the means to interrupt a call.

use std::{
    fmt::{self, Write},
    sync::{Arc, Weak},
    time::Duration,
};

use fastrand::Rng;
use jiff::SignedDuration;
use parking_lot::Mutex;
use surecall::health::Signals;
use surecall_ledger::simulation::{Simulated, StoreFault};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    issuer::Issuer,
    machine::Plug,
    plan::{self, Plan},
    server::Server,
    tally::{Await, Event, Interruption, Mishap, Seen, Tally},
    truth::{Promise, Truth},
};

/// Whether a run puts into words what happens in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Story {
    Kept,
    Dropped,
}

/// The record of a run.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) tally: Tally,
    pub(crate) story: String,
    /// The first promise that was broken.
    pub(crate) broken: Option<Promise>,
    /// How many awaits began while a call was open.
    pub(crate) steps: u32,
}

/// A call that a model waits for.
#[derive(Clone)]
pub(crate) struct OpenCall {
    pub(crate) job: usize,
    pub(crate) number: u32,
    pub(crate) signals: Signals,
    pub(crate) dropped: CancellationToken,
    pub(crate) process: Plug,
}

pub(crate) struct World {
    pub(crate) plan: Plan,
    pub(crate) state: Simulated,
    pub(crate) truths: Vec<Mutex<Truth>>,
    pub(crate) server: Mutex<Server>,
    pub(crate) issuer: Mutex<Issuer>,
    pub(crate) open_calls: Mutex<Vec<OpenCall>>,
    pub(crate) log: Mutex<Log>,
    /// Once this is cancelled, nothing goes wrong any more.
    pub(crate) calm: CancellationToken,
    story: Story,
    dice: Mutex<Rng>,
    began: Instant,
}

impl World {
    pub(crate) fn new(plan: Plan, story: Story) -> Arc<Self> {
        Arc::new_cyclic(|world: &Weak<Self>| {
            let (state, world) = (Simulated::new(), world.clone());
            state.set_faults(move || world.upgrade()?.commit());
            let truths = plan.jobs.iter().map(|job| Truth::new(plan.tools[job.tool], job.is_named).into());
            Self {
                truths: truths.collect(),
                server: Server::new(&plan, state.now()).into(),
                issuer: Issuer::new(plan.tokens).into(),
                open_calls: Mutex::default(),
                log: Mutex::default(),
                calm: CancellationToken::new(),
                dice: Rng::with_seed(!plan.seed).fork().into(),
                began: Instant::now(),
                story,
                state,
                plan,
            }
        })
    }

    /// The time since the run began, which never jumps.
    pub(crate) fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn jump_clock(&self, seconds: i64) {
        self.state.jump_clock(SignedDuration::from_secs(seconds));
        let ahead = Duration::from_secs(seconds.try_into().unwrap_or(0));
        self.server.lock().keep_up(ahead);
        self.issuer.lock().age_by(ahead);
        self.truths.iter().for_each(|truth| truth.lock().clock_jumped());
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        plan::pick(&mut self.dice.lock(), choices)
    }

    /// Often short, because races need things to happen close together.
    pub(crate) fn within(&self, longest: Duration) -> Duration {
        let share = self.dice.lock().f64();
        Duration::from_millis((longest.as_millis() as f64 * share * share * share) as u64)
    }

    /// Whether something goes wrong that has this chance in a storm.
    pub(crate) fn risks(&self, chance: f64) -> bool {
        self.dice.lock().f64() < chance && !self.calm.is_cancelled()
    }

    /// Whether `mishap` happens now, which has this chance in an average storm.
    pub(crate) fn suffers(&self, mishap: Mishap, chance: f64) -> bool {
        let happens = self.risks(chance * self.plan.weights[mishap as usize]);
        if happens {
            self.note(Seen::Mishap(mishap), format_args!(""));
        }
        happens
    }

    pub(crate) fn event(&self, event: Event, detail: fmt::Arguments<'_>) {
        self.note(Seen::Event(event), detail);
    }

    pub(crate) fn note(&self, seen: Seen, detail: fmt::Arguments<'_>) {
        self.log.lock().tally.count(seen);
        self.tell(format_args!("{seen:?} {detail}"));
    }

    pub(crate) fn tell(&self, line: fmt::Arguments<'_>) {
        if self.story == Story::Kept {
            _ = writeln!(self.log.lock().story, "{:8.3} {line}", self.now().as_secs_f64());
        }
    }

    pub(crate) fn judge(&self, kept: Result<(), Promise>) {
        if let Err(promise) = kept {
            self.tell(format_args!("BROKEN: {promise}"));
            self.log.lock().broken.get_or_insert(promise);
        }
    }

    /// The stack has come to an await, where a call may be interrupted.
    pub(crate) fn step(self: &Arc<Self>, at: Await) {
        if self.open_calls.lock().is_empty() {
            return;
        }
        let step = {
            let mut log = self.log.lock();
            log.steps += 1;
            log.steps
        };
        // Refreshes are few, so each needs more than its share.
        let rarity = if matches!(at, Await::TokenRequest | Await::TokenReply) { 6.0 } else { 1.0 };
        match self.plan.cut.filter(|cut| cut.step == step) {
            Some(cut) if cut.after.is_zero() => self.interrupt(cut.how, at),
            Some(cut) => self.after(cut.after, move |world| world.interrupt(cut.how, Await::Timer)),
            None if self.risks(rarity * self.plan.unrest) => self.interrupt_somehow(at),
            None => {}
        }
    }

    pub(crate) fn interrupt_somehow(&self, at: Await) {
        self.interrupt(self.pick(&[Interruption::Cancel, Interruption::Drop, Interruption::Crash]), at);
    }

    fn interrupt(&self, how: Interruption, at: Await) {
        let open = self.open_calls.lock();
        let Some(call) = self.dice.lock().choice(open.iter()).cloned() else { return };
        drop(open);
        self.note(Seen::Interrupted(how, at), format_args!("call {}.{}", call.job, call.number));
        match how {
            Interruption::Cancel => call.signals.cancel(),
            Interruption::Drop => call.dropped.cancel(),
            Interruption::Crash => call.process.pull(self),
        }
    }

    pub(crate) fn after(self: &Arc<Self>, wait: Duration, act: impl FnOnce(&Self) + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            sleep(wait).await;
            act(&world);
        });
    }

    /// How long the work that a process has just handed to the store waits for its turn.
    pub(crate) fn store_turn(self: &Arc<Self>) -> Duration {
        self.step(Await::StoreTurn);
        self.within(Duration::from_millis(if self.suffers(Mishap::StoreSlow, 0.03) { 3000 } else { 10 }))
    }

    fn commit(self: Arc<Self>) -> Option<StoreFault> {
        self.step(Await::Commit);
        if self.suffers(Mishap::CommitRefused, 0.03) {
            return Some(StoreFault::Refused);
        }
        self.suffers(Mishap::CommitUnconfirmed, 0.03).then_some(StoreFault::Unconfirmed)
    }
}
