//! What is different from last time.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use surecall_health_core::Json;

use crate::{Proposal, Request};

/// Past this many, the whole value is shown as one change.
const MOST: usize = 200;

/// One value that differs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// A JSON pointer to it.
    pub at: String,
    /// The JSON text that it had, if it was there.
    pub before: Option<String>,
    /// The JSON text that it has, if it is there.
    pub after: Option<String>,
}

impl Change {
    /// Every value that differs between two documents in canonical form.
    ///
    /// ```
    /// # use surecall_approvals::Change;
    /// let changes = Change::between(&r#"{"a":1,"b":2}"#.parse()?, &r#"{"a":1,"b":3}"#.parse()?);
    /// assert_eq!(changes[0].to_string(), "/b: 2 → 3");
    /// # Ok::<(), surecall_health_core::JsonError>(())
    /// ```
    pub fn between(before: &Json, after: &Json) -> Vec<Self> {
        let mut changes = Vec::new();
        compare("", Some(before), Some(after), &mut changes);
        if changes.len() > MOST { vec![Self::new("", Some(before), Some(after))] } else { changes }
    }

    fn new(at: &str, before: Option<&Json>, after: Option<&Json>) -> Self {
        Self { at: at.into(), before: before.map(Json::to_string), after: after.map(Json::to_string) }
    }
}

/// Shows nothing: the values, and the keys on the way to them, may be a call's arguments.
impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Change(..)")
    }
}

fn compare(at: &str, before: Option<&Json>, after: Option<&Json>, changes: &mut Vec<Change>) {
    if before == after || changes.len() > MOST {
        return;
    }
    let (Some(old), Some(new)) = (before.and_then(Json::as_object), after.and_then(Json::as_object)) else {
        return changes.push(Change::new(at, before, after));
    };
    let mut members: BTreeMap<_, _> = old.iter().map(|(key, value)| (key, (Some(value), None))).collect();
    for (key, value) in new.iter() {
        members.entry(key).or_default().1 = Some(value);
    }
    for (key, (before, after)) in members {
        compare(&format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), before, after, changes);
    }
}

/// How a request differs from the last one for its tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changes {
    /// The id of that request.
    pub since: String,
    /// In the arguments.
    pub arguments: Vec<Change>,
    /// In the tool's definition.
    pub definition: Vec<Change>,
    /// In the target's state.
    pub state: Vec<Change>,
    /// In the rule, if that request was for the same call.
    pub rule: Vec<Change>,
}

impl Changes {
    pub(crate) fn since(last: &Request, proposal: &Proposal) -> Self {
        let (then, now) = (&last.proposal.asked, &proposal.asked);
        let [old_rule, new_rule] =
            [&last.proposal, proposal].map(|it| Json::from(it.rule.to_string().as_str()));
        let same_call = last.proposal.subject == proposal.subject;
        let states = then.state.as_ref().zip(now.state.as_ref());
        Self {
            since: last.id.clone(),
            rule: if same_call { Change::between(&old_rule, &new_rule) } else { Vec::new() },
            arguments: Change::between(&then.arguments, &now.arguments),
            definition: Change::between(&then.definition, &now.definition),
            state: states.map(|(then, now)| Change::between(then, now)).unwrap_or_default(),
        }
    }
}
