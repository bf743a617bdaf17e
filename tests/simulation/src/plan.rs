//! What a seed decides before its run begins: the tools, the jobs, and which troubles are rife.

use std::time::Duration;

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use crate::{
    SECOND,
    tally::{Fate, Interruption, Mishap},
};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) machines: usize,
    pub(crate) tools: Vec<Tool>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) tokens: Option<Tokens>,
    /// Scales the chance of each [`Mishap`]. A run with few kinds of trouble, and much of each, goes deeper
    /// than one with a little of all.
    pub(crate) weights: [f64; Mishap::COUNT],
    /// The chance of an interruption at each await.
    pub(crate) unrest: f64,
    /// What may become of a tool call, and the chance that one of these does.
    pub(crate) fates: (Vec<Fate>, f64),
    /// What becomes of the first tool call, whatever the dice say.
    pub(crate) opening: Option<Fate>,
    pub(crate) cut: Option<Cut>,
}

/// An interruption that is not left to the dice: so long after the run's `step`th await began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) how: Interruption,
    pub(crate) step: u32,
    pub(crate) after: Duration,
}

/// How one tool is guarded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tool {
    pub(crate) class: Class,
    pub(crate) check: Check,
    pub(crate) absent_is_final: bool,
    pub(crate) gate: Gate,
    /// Whether `identity` pointers catch a reworded repeat.
    pub(crate) has_identity: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub(crate) enum Class {
    Read,
    Idempotent,
    Keyed,
    Write,
}

/// How the verifier tells a call's record from an older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub(crate) enum Check {
    NoVerifier,
    LooksBefore,
    Fresh,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gate {
    Open,
    /// A call that has no grant returns at once.
    Asks,
    /// It waits for the reviewer.
    Holds,
}

/// Something that the agent wants done once.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) tool: usize,
    pub(crate) is_named: bool,
    /// Whether the destination holds a record like it from long ago.
    pub(crate) has_old_record: bool,
    /// The machine of each model that wants it.
    pub(crate) models: Vec<usize>,
}

/// The habits of the authorization server.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens {
    pub(crate) life: Duration,
    /// How much of its life the first token has left.
    pub(crate) first_life: Duration,
    /// Whether replies have `expires_in`.
    pub(crate) announces_life: bool,
    /// Whether a refresh token works once, and its reuse ends the sign-in.
    pub(crate) rotates: bool,
    /// Whether a refresh ends the access tokens before it.
    pub(crate) retires: bool,
}

impl Plan {
    pub(crate) fn of(seed: u64) -> Self {
        // Neighbouring seeds would otherwise start with like numbers.
        let dice = &mut Rng::with_seed(seed).fork();
        let machines = dice.usize(1..=2);
        let tools: Vec<_> = (0..pick(dice, &[1, 1, 2])).map(|_| Tool::draw(dice)).collect();
        let jobs = (0..pick(dice, &[1, 1, 2])).map(|_| Job {
            tool: dice.usize(..tools.len()),
            is_named: dice.f64() < 0.25,
            has_old_record: dice.f64() < 0.25,
            models: (0..pick(dice, &[1, 1, 2, 2, 3])).map(|_| dice.usize(..machines)).collect(),
        });
        Self {
            seed,
            machines,
            jobs: jobs.collect(),
            tools,
            tokens: dice.bool().then(|| Tokens::draw(dice)),
            weights: std::array::from_fn(|_| pick(dice, &[0.0, 0.0, 1.0, 1.0, 4.0])),
            unrest: pick(dice, &[0.0, 0.01, 0.03, 0.08]),
            fates: (Fate::iter().filter(|_| dice.bool()).collect(), pick(dice, &[0.3, 0.6, 0.9])),
            opening: None,
            cut: None,
        }
    }

    pub(crate) fn tool_of(&self, job: usize) -> Tool {
        self.tools[self.jobs[job].tool]
    }

    /// Whether the models word `job` in two ways.
    pub(crate) fn is_reworded(&self, job: usize) -> bool {
        self.tool_of(job).has_identity && !self.jobs[job].is_named
    }

    /// Whether the promises cover `job` when its tool behaves so. They stop short of a tool that lies and
    /// has nothing to check it.
    pub(crate) fn covers(&self, job: usize, fate: Fate) -> bool {
        let Tool { class, check, .. } = self.tool_of(job);
        match (fate, check, class) {
            (Fate::Pretends, Check::NoVerifier, _) => false,
            (Fate::Pretends, Check::LooksBefore, _) => !self.jobs[job].has_old_record,
            (Fate::CommitsAndErrs, Check::NoVerifier, Class::Write) => false,
            // Other arguments get another key.
            (Fate::CommitsAndErrs, Check::NoVerifier, Class::Keyed) => !self.is_reworded(job),
            _ => true,
        }
    }
}

impl Tool {
    fn draw(dice: &mut Rng) -> Self {
        use {Check::*, Class::*};
        let class = pick(dice, &[Read, Idempotent, Keyed, Keyed, Write, Write, Write, Write]);
        let check = if class == Read { NoVerifier } else { pick(dice, &[NoVerifier, LooksBefore, Fresh]) };
        Self {
            class,
            check,
            absent_is_final: check != NoVerifier && dice.bool(),
            gate: pick(dice, &[Gate::Open, Gate::Open, Gate::Open, Gate::Open, Gate::Asks, Gate::Holds]),
            has_identity: class != Read && dice.f64() < 0.2,
        }
    }
}

impl Tokens {
    fn draw(dice: &mut Rng) -> Self {
        Self {
            life: pick(dice, &[16, 24, 60]) * SECOND,
            first_life: dice.u32(..6) * SECOND,
            announces_life: dice.bool(),
            rotates: dice.f64() < 0.7,
            retires: dice.bool(),
        }
    }
}

pub(crate) fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}
