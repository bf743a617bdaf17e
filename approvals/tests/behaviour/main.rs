//! What users of this crate rely on, through its public API. Mutation testing runs these tests and no
//! others, so they are quick and use no randomness.

mod audit;
mod grants;
mod mistakes;
mod review;
mod rules;
mod sheet;
mod stats;

use std::{num::NonZeroU32, time::Duration};

use surecall_approvals::{
    Action, Ask, Asked, BreakGlass, Danger, Decision, Groups, Panel, Proposal, Refusal, Request, Rule, Rules,
    Standing, State,
};
use surecall_health_core::{Json, Pointer, Timestamp};

fn json(text: &str) -> Json {
    text.parse().unwrap()
}

fn pointer(text: &str) -> Pointer {
    text.parse().unwrap()
}

fn count(count: u32) -> NonZeroU32 {
    count.try_into().unwrap()
}

fn minute(minutes: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(60 * minutes)
}

fn groups() -> Groups {
    Groups([("finance".into(), vec!["Fay".into()]), ("leads".into(), Vec::new())].into())
}

/// A refund that an agent asks for on behalf of `uma`.
fn asked(arguments: &str) -> Asked {
    let mut asked = Asked::new("bot", "desk", "refund", json(arguments));
    asked.user = Some("uma".into());
    asked
}

fn propose(rules: &[Rule], asked: Asked) -> Option<Proposal> {
    let policy = Rules::new(rules.to_vec(), groups()).unwrap().for_tool(&asked.tool, Danger::Destructive);
    Some(policy.ruling(&asked.arguments)?.propose(asked).unwrap())
}

fn request(rules: &[Rule]) -> Request {
    Request::new("r1".into(), propose(rules, asked("{}")).unwrap(), None, minute(0))
}

fn act(request: &mut Request, action: Action, name: &str, at: u64) -> Result<(), Refusal> {
    request.decide(&Decision::new(action, groups().reviewer(name)).because("checked"), minute(at))
}

fn claim(request: &mut Request, at: u64) -> Standing {
    request.claim(&request.proposal.clone(), "op", minute(at))
}

fn hourly(rule: Rule) -> Rule {
    rule.deadline(Duration::from_secs(3600))
}

/// A request under `rule`, after these people have acted on it in its first minute.
fn after(rule: Rule, steps: &[(Action, &str)]) -> Request {
    let mut request = request(&[rule]);
    for (action, name) in steps {
        act(&mut request, *action, name, 1).unwrap();
    }
    request
}

fn asks_user() -> Rule {
    Rule::tools(["refund"]).ask(Ask::User)
}
