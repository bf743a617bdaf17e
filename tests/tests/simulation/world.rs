//! The server, the network and the ground truth.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::{Value, json};
use surecall::{
    Call, Code, Json,
    health::{Attempt, Fault, HttpStatus},
    ledger::simulation::{Simulated, StoreFault},
};
use tokio::time::{Instant, sleep};

use crate::SECOND;

/// What the destination's lag, and the late commit of a [`Kind::Final`] write, stay within.
pub(crate) const SETTLE: Duration = Duration::from_secs(4);
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);

/// One write tool for each way of guarding it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Plain,
    Keyed,
    Verified,
    /// Verified, with `absent_is_final`.
    Final,
    /// Needs an approval for each execution.
    Gated,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [Self::Plain, Self::Keyed, Self::Verified, Self::Final, Self::Gated];

    pub(crate) fn tool(self) -> String {
        format!("{self:?}")
    }

    fn is_verified(self) -> bool {
        matches!(self, Self::Verified | Self::Final)
    }
}

/// Something that the agent wants done exactly once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub(crate) id: usize,
    pub(crate) kind: Kind,
    pub(crate) named: bool,
}

#[derive(Default)]
pub(crate) struct Truth {
    /// For each effect, the call that caused it and when lookups begin to show it.
    pub(crate) effects: Vec<(i64, Instant)>,
    /// Requests that the server has taken, and may yet commit.
    pub(crate) pending: usize,
    pub(crate) unused_approvals: usize,
    /// A model has been told that it is done.
    pub(crate) done: bool,
    /// The calls that were told that they changed nothing.
    pub(crate) told_none: BTreeSet<i64>,
    keys: BTreeSet<String>,
}

#[derive(Clone)]
pub(crate) struct World {
    pub(crate) state: Simulated,
    inner: Arc<Mutex<Inner>>,
}

struct Inner {
    dice: fastrand::Rng,
    trouble: f64,
    began: Instant,
    story: Vec<String>,
    broken: bool,
    calls: i64,
    jobs: Vec<(Job, Truth)>,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (trouble, began) = (0.2 + dice.f64() * 0.6, Instant::now());
        let inner = Arc::new(Mutex::new(Inner {
            dice,
            trouble,
            began,
            story: vec![],
            broken: false,
            calls: 0,
            jobs: vec![],
        }));
        let (state, shared) = (Simulated::new(), inner.clone());
        state.set_faults(move || {
            let inner = &mut *shared.lock().unwrap();
            let fault = if inner.dice.bool() { StoreFault::Refused } else { StoreFault::Unconfirmed };
            (inner.dice.f64() < inner.trouble / 8.0)
                .then(|| inner.note(format!("store: {fault:?}")))
                .map(|()| fault)
        });
        Self { state, inner }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub(crate) fn add_job(&self, kind: Kind) -> Job {
        let named = self.chance(0.3);
        let mut inner = self.lock();
        let job = Job { id: inner.jobs.len(), kind, named };
        inner.note(format!("{job:?}"));
        inner.jobs.push((job, Truth::default()));
        job
    }

    pub(crate) fn next_call(&self) -> i64 {
        let mut inner = self.lock();
        inner.calls += 1;
        inner.calls
    }

    pub(crate) fn truth<T>(&self, job: usize, look: impl FnOnce(&mut Truth) -> T) -> T {
        look(&mut self.lock().jobs[job].1)
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.lock().dice.f64() < probability
    }

    /// Whether something goes wrong now. In the calm nothing does.
    pub(crate) fn trouble(&self, weight: f64) -> bool {
        let trouble = self.lock().trouble;
        self.chance(trouble * weight)
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.lock().dice.usize(..choices.len())]
    }

    /// Often short, because races need things to happen close together.
    pub(crate) fn within(&self, longest: Duration) -> Duration {
        longest.mul_f64(self.lock().dice.f64().powi(3))
    }

    pub(crate) fn calm(&self) {
        self.lock().trouble = 0.0;
    }

    pub(crate) fn note(&self, line: String) {
        self.lock().note(line);
    }

    pub(crate) fn require(&self, holds: bool, promise: &str) {
        if !holds {
            self.note(format!("BROKEN: {promise}"));
            self.lock().broken = true;
        }
    }

    /// Panics with the story if a promise was broken.
    pub(crate) fn audit(&self) -> Vec<String> {
        let jobs = std::mem::take(&mut self.lock().jobs);
        for (job, truth) in jobs {
            self.require(
                truth.effects.len() == 1,
                &format!("job {} has {} effects", job.id, truth.effects.len()),
            );
            let denied = truth.effects.iter().any(|(call, _)| truth.told_none.contains(call));
            self.require(!denied, &format!("a call of job {} had an effect, and was told none", job.id));
        }
        let story = self.lock().story.clone();
        let broken = self.lock().broken;
        assert!(!broken, "{}", story.join("\n"));
        story
    }

    /// One attempt, from the network to the tool and back.
    pub(crate) async fn serve(self, call: Call) -> Attempt {
        if self.trouble(0.15) {
            return match self.pick(&[0, 429, 404]) {
                0 => Attempt::not_sent(Fault::new(Code::Unreachable, "refused")),
                404 => Attempt::refused(Fault::new(Code::SessionExpired, "expired")),
                status => Attempt::http(HttpStatus::new(status)),
            };
        }
        if !call.is_tool_call() || call.tool_name().is_some_and(|tool| tool == "find") {
            sleep(self.within(SECOND)).await;
            return if self.trouble(0.2) { lost() } else { self.read(&call) };
        }
        // The server goes on whether or not its caller does.
        tokio::spawn(self.write(call)).await.unwrap()
    }

    fn read(&self, call: &Call) -> Attempt {
        if call.is_tool_call() {
            let shown = |truth: &mut Truth| truth.effects.iter().any(|(_, at)| *at <= Instant::now());
            return answer(
                json!({"structuredContent": {"found": self.truth(job_of(&call.arguments()), shown)}}),
            );
        }
        let mut tools = Kind::ALL.map(|kind| json!({"name": kind.tool()})).to_vec();
        tools.push(json!({"name": "find", "annotations": {"readOnlyHint": true}}));
        answer(json!({"tools": tools}))
    }

    fn write(self, call: Call) -> impl Future<Output = Attempt> {
        #[derive(Clone, Copy, Debug, PartialEq)]
        enum Fate {
            Works,
            Slow,
            RequestLost,
            ReplyLost,
            Hangs,
            GatewayGivesUp,
            Errs,
            CommitsAndErrs,
            Pretends,
        }
        use Fate::*;

        let job = self.lock().jobs[job_of(&call.arguments())].0;
        let mut fates = vec![Slow, RequestLost, ReplyLost, Hangs, GatewayGivesUp, Errs];
        // The promises stop short of tools that lie and have nothing to check them.
        fates.extend((job.kind == Kind::Keyed || job.kind.is_verified()).then_some(CommitsAndErrs));
        fates.extend(job.kind.is_verified().then_some(Pretends));
        let fate = if self.trouble(1.0) { self.pick(&fates) } else { Works };
        self.note(format!("server: call {} arrives, and {fate:?}", number_of(&call)));
        if job.kind == Kind::Gated {
            let left = self.truth(job.id, |truth| truth.unused_approvals).checked_sub(1);
            self.require(left.is_some(), "a gated call ran with no approval of its own");
            self.truth(job.id, |truth| truth.unused_approvals = left.unwrap_or(0));
        }
        let latest = if job.kind == Kind::Final { SETTLE / 2 } else { 8 * TIMEOUT };
        let commit = match fate {
            RequestLost | Errs | Pretends => None,
            Slow | Hangs | GatewayGivesUp => Some(self.within(latest)),
            Works | ReplyLost | CommitsAndErrs => Some(self.within(SECOND)),
        };
        let committed = commit.map(|delay| self.commit(job, call, delay));

        async move {
            if let Some(committed) = committed.filter(|_| fate != GatewayGivesUp) {
                committed.await.unwrap();
            }
            sleep(self.within(if fate == Slow { 4 * TIMEOUT } else { SECOND })).await;
            match fate {
                Works | Slow | Pretends => answer(json!({"content": []})),
                Errs | CommitsAndErrs => answer(json!({"content": [], "isError": true})),
                RequestLost | ReplyLost => lost(),
                GatewayGivesUp => Attempt::http(HttpStatus::new(504)),
                Hangs => std::future::pending().await,
            }
        }
    }

    fn commit(&self, job: Job, call: Call, delay: Duration) -> tokio::task::JoinHandle<()> {
        self.truth(job.id, |truth| truth.pending += 1);
        let (world, lag) = (self.clone(), self.within(SETTLE / 2));
        tokio::spawn(async move {
            sleep(delay).await;
            world.note(format!("server: call {} commits", number_of(&call)));
            world.truth(job.id, |truth| {
                truth.pending -= 1;
                if call.arguments().get("key").is_none_or(|key| truth.keys.insert(key.to_string())) {
                    truth.effects.push((number_of(&call), Instant::now() + lag));
                }
            });
        })
    }
}

impl Inner {
    fn note(&mut self, line: String) {
        self.story.push(format!("{:8.3} {line}", self.began.elapsed().as_secs_f64()));
    }
}

pub(crate) fn job_of(arguments: &Json) -> usize {
    arguments.get("job").unwrap().decode().unwrap()
}

fn number_of(call: &Call) -> i64 {
    call.meta("call").and_then(|number| number.as_i64()).unwrap()
}

fn answer(result: Value) -> Attempt {
    Attempt::answered(Ok(Json::from(result).as_object().unwrap()))
}

fn lost() -> Attempt {
    Attempt::lost(Fault::new(Code::ConnectionLost, "reset"))
}
