//! Compares what callers were told with what happened at the server.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use surecall_testkit::MockServer;

/// One intended effect. Its calls are identical to each other and to no other's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Write {
    pub(crate) tool: &'static str,
    pub(crate) number: u64,
}

impl Write {
    pub(crate) fn arguments(self) -> Value {
        json!({"title": format!("write {}", self.number), "order": self.number, "amount": 1})
    }
}

/// The last word that each write's caller got.
#[derive(Default)]
pub(crate) struct Tally(BTreeMap<u64, (String, String)>);

impl Tally {
    pub(crate) fn told(&mut self, write: Write, verdict: &Value) {
        let field =
            |name| verdict[name].as_str().unwrap_or_else(|| panic!("{write:?}: {verdict}")).to_owned();
        self.0.insert(write.number, (field("status"), field("effect")));
    }

    /// Checks the promises, and counts the writes by their last status.
    pub(crate) fn check(&self, desk: &MockServer) -> BTreeMap<&str, usize> {
        let mut effects = HashMap::<u64, usize>::new();
        for arguments in
            ["create_ticket", "order", "payout", "refund"].iter().flat_map(|tool| desk.written(tool))
        {
            let number = arguments.get("order").unwrap().decode().unwrap();
            *effects.entry(number).or_default() += 1;
        }
        let mut statuses = BTreeMap::new();
        for (number, (status, effect)) in &self.0 {
            let happened = effects.remove(number).unwrap_or(0);
            let possible = match (status.as_str(), effect.as_str()) {
                ("verified" | "unverified", _) => 1..=1,
                (_, "none") => 0..=0,
                _ => 0..=1,
            };
            assert!(
                possible.contains(&happened),
                "write {number}: {status}, effect {effect}, ran {happened} times"
            );
            *statuses.entry(status.as_str()).or_default() += 1;
        }
        assert!(effects.is_empty(), "nobody was told of {effects:?}");
        statuses
    }
}
