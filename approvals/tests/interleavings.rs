//! Calls, decisions, changes and time in random order, against a model that knows only what people did.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZeroU32,
    time::Duration,
};

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use surecall_approvals::{
    Action, Asked, BreakGlass, Danger, Decision, Groups, Panel, Proposal, Request, Reviewer, Rule, Rules,
    Standing, audit::Head,
};
use surecall_health_core::{Json, Object, Timestamp};

const PEOPLE: [&str; 4] = ["al", "bea", "uma", "sam"];
/// Each rule's validity, with the uses and minutes that it stands for, and its quorum.
const RULES: [(&str, u32, u64, usize); 3] = [("once", 1, 60, 1), ("2", 2, 60, 2), ("15m", u32::MAX, 15, 1)];

/// All that a grant is bound to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Facts {
    agent: bool,
    amount: bool,
    address: bool,
    definition: bool,
    state: bool,
    rule: usize,
}

#[derive(Clone, Debug)]
enum Step {
    Call,
    Decide { action: Action, person: usize, back: usize },
    Change(usize),
    Pass(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let action = prop_oneof![
        8 => Just(Action::Approve),
        1 => Just(Action::Deny),
        1 => Just(Action::Revoke),
        2 => Just(Action::BreakGlass),
    ];
    let decide = (action, 0..PEOPLE.len(), prop_oneof![3 => Just(0), 1 => 0..4usize]);
    let step = prop_oneof![
        5 => Just(Step::Call),
        7 => decide.prop_map(|(action, person, back)| Step::Decide { action, person, back }),
        2 => (0..6usize).prop_map(Step::Change),
        2 => (1..45u64).prop_map(Step::Pass),
    ];
    prop::collection::vec(step, 0..80)
}

fn proposal(facts: Facts) -> Proposal {
    let (valid, _, _, quorum) = RULES[facts.rule];
    let rule = Rule::all()
        .valid(valid.parse().unwrap())
        .reviewers(Panel::of(["al", "bea", "uma"]))
        .quorum(NonZeroU32::new(quorum as u32).unwrap())
        .bar_user()
        .deadline(Duration::from_secs(3600))
        .break_glass(BreakGlass::by(["sam"]));
    let amount = Json::from(9007199254740992 + i64::from(facts.amount));
    let mut asked =
        Asked::new(&facts.agent.to_string(), "desk", "refund", Object::new().with("amount", amount).into());
    asked.user = Some("uma".into());
    asked.address = facts.address.to_string();
    asked.definition = i64::from(facts.definition).into();
    asked.state = Some(i64::from(facts.state).into());
    let policy = Rules::new([rule], Groups::default()).unwrap().for_tool("refund", Danger::Destructive);
    policy.ruling(&asked.arguments).unwrap().propose(asked).unwrap()
}

fn minute(minutes: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(60 * minutes)
}

/// What people did about one request, whether or not the machine took it.
#[derive(Default)]
struct Truth {
    facts: Facts,
    made_at: u64,
    agreed: BTreeSet<&'static str>,
    /// The uses that are left, and the minute at which they end.
    grant: Option<(u32, u64)>,
    stopped: bool,
}

impl Truth {
    fn note(&mut self, action: Action, person: &'static str, now: u64) {
        let (_, uses, minutes, quorum) = RULES[self.facts.rule];
        let open = self.grant.is_none() && now < self.made_at + 60;
        match (action, person) {
            (Action::Approve, "al" | "bea") if open => {
                self.agreed.insert(person);
                self.grant = (self.agreed.len() >= quorum).then_some((uses, now + minutes));
            }
            (Action::BreakGlass, "sam") if open => self.grant = Some((1, now + 10)),
            (Action::Deny, "al" | "bea" | "uma") if open => self.stopped = true,
            (Action::Revoke, _) if self.grant.is_some() => self.stopped = true,
            _ => {}
        }
    }

    fn spend(&mut self, facts: Facts, now: u64) -> bool {
        let Some((uses, end)) = self.grant else { return false };
        self.grant = Some((uses.saturating_sub(1), end));
        self.facts == facts && !self.stopped && uses > 0 && now < end
    }
}

/// Plays `steps` as a store would, and counts the executions.
fn play(steps: Vec<Step>) -> Result<usize, TestCaseError> {
    let (mut facts, mut now, mut executions) = (Facts::default(), 0, 0);
    let mut requests: Vec<(Request, Truth)> = Vec::new();
    let mut newest = HashMap::new();
    for step in steps {
        match step {
            Step::Pass(minutes) => now += minutes,
            Step::Change(0) => facts.agent ^= true,
            Step::Change(1) => facts.amount ^= true,
            Step::Change(2) => facts.address ^= true,
            Step::Change(3) => facts.definition ^= true,
            Step::Change(4) => facts.state ^= true,
            Step::Change(_) => facts.rule = (facts.rule + 1) % RULES.len(),
            Step::Decide { action, person, back } => {
                let Some((request, truth)) = requests.iter_mut().rev().nth(back) else { continue };
                truth.note(action, PEOPLE[person], now);
                let decision = Decision::new(action, Reviewer::new(PEOPLE[person])).because("why not");
                request.decide(&decision, minute(now)).ok();
            }
            Step::Call => {
                let proposal = proposal(facts);
                let last = newest.get(&proposal.subject).map(|&index: &usize| &mut requests[index]);
                match last.map(|(request, truth)| (request.claim(&proposal, "op", minute(now)), truth)) {
                    Some((Standing::Granted, truth)) => {
                        prop_assert!(truth.spend(facts, now), "it ran without a live, matching grant");
                        executions += 1;
                    }
                    Some((Standing::Pending | Standing::Denied, _)) => {}
                    Some((Standing::Closed, _)) | None => {
                        newest.insert(proposal.subject, requests.len());
                        let request = Request::new(requests.len().to_string(), proposal, None, minute(now));
                        requests.push((request, Truth { facts, made_at: now, ..Truth::default() }));
                    }
                }
            }
        }
    }

    let (mut written, mut read, mut audited) = (Head::EMPTY, Head::EMPTY, 0);
    for event in requests.iter_mut().flat_map(|(request, _)| request.take_events()) {
        audited += usize::from(event.operation.is_some() && !event.people.is_empty());
        prop_assert_eq!(read.follow(&written.append(event)), Ok(()));
    }
    prop_assert_eq!(audited, executions, "each execution is in the audit, with who allowed it");
    Ok(executions)
}

proptest! {
    #[test]
    fn nothing_runs_without_a_live_matching_grant(steps in steps()) {
        play(steps)?;
    }
}

#[test]
fn the_interleavings_do_reach_executions() {
    let mut runner = TestRunner::deterministic();
    let mut run = || play(steps().new_tree(&mut runner).unwrap().current()).unwrap();
    assert!((0..50).map(|_| run()).sum::<usize>() > 50);
}
