//! The state machine, through its public API.

mod interleavings;
mod review;
mod rules;

use std::time::Duration;

use surecall_approvals::{Asked, Danger, Groups, Proposal, Request, Rule, Rules};
use surecall_health_core::{Json, Pointer, Timestamp};

fn json(text: &str) -> Json {
    text.parse().unwrap()
}

fn pointer(text: &str) -> Pointer {
    text.parse().unwrap()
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
