//! Who may decide a request, and for how long.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};

/// A person who decides. An agent is never one, whatever its name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reviewer {
    /// Their name. Case does not count.
    pub name: String,
    /// The groups that they belong to.
    pub groups: Vec<String>,
    /// How they were identified, for the audit.
    pub via: Option<String>,
}

impl Reviewer {
    /// A person in no group. Whoever calls this vouches for the name.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().trim().into(), groups: Vec::new(), via: None }
    }

    /// Adds groups, such as those that an identity provider gives.
    #[must_use]
    pub fn in_groups(mut self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.groups.extend(groups.into_iter().map(Into::into));
        self
    }

    /// Says how they were identified.
    #[must_use]
    pub fn via(self, via: impl Into<String>) -> Self {
        Self { via: Some(via.into()), ..self }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        one_person(&self.name) == one_person(name)
    }
}

/// What all spellings of one person's name have in common.
pub(crate) fn one_person(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The members of each group of reviewers. A group that an identity provider fills may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Groups(pub BTreeMap<String, Vec<String>>);

impl Groups {
    /// The person of this name, in the groups that list them.
    pub fn reviewer(&self, name: &str) -> Reviewer {
        let person = Reviewer::new(name);
        let theirs = self.0.iter().filter(|(_, members)| members.iter().any(|member| person.is(member)));
        let theirs: Vec<_> = theirs.map(|(group, _)| group).collect();
        person.in_groups(theirs)
    }
}

/// Some people and groups. An empty panel stands for anyone who can write the state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Panel {
    /// People, by name.
    pub reviewers: Vec<String>,
    /// Groups, by name.
    pub groups: Vec<String>,
}

impl Panel {
    /// These people.
    pub fn of(reviewers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { reviewers: reviewers.into_iter().map(Into::into).collect(), groups: Vec::new() }
    }

    /// The members of this group.
    pub fn group(group: impl Into<String>) -> Self {
        Self { reviewers: Vec::new(), groups: vec![group.into()] }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.reviewers.is_empty() && self.groups.is_empty()
    }

    pub(crate) fn names(&self, person: &Reviewer) -> bool {
        self.reviewers.iter().any(|name| person.is(name))
            || self.groups.iter().any(|group| person.groups.contains(group))
    }
}

impl fmt::Display for Panel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.groups.iter().map(|group| format!("group {group}"));
        let all: Vec<_> = self.reviewers.iter().cloned().chain(groups).collect();
        if all.is_empty() { f.write_str("anyone") } else { f.write_str(&all.join(", ")) }
    }
}

/// What becomes of a request that its last panel leaves undecided. No timeout ever approves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDeadline {
    /// It ends, and the next call asks anew.
    #[default]
    Expire,
    /// It stays pending, with no further deadline.
    Pause,
}

/// Who may approve alone in an emergency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BreakGlass {
    /// Their names.
    pub people: Vec<String>,
    /// How long their one execution stays allowed, if the rule's own validity is not shorter.
    pub life: Duration,
}

impl BreakGlass {
    /// These people, for ten minutes.
    pub fn by(people: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { people: people.into_iter().map(Into::into).collect(), life: Duration::from_secs(600) }
    }

    /// Sets how long the execution stays allowed.
    #[must_use]
    pub fn lasting(self, life: Duration) -> Self {
        Self { life, ..self }
    }
}

/// The way of a request through its reviewers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Route {
    /// Who is asked first.
    pub panel: Panel,
    /// Who joins them, one panel at each deadline.
    pub escalate: Vec<Panel>,
    /// How many must agree. One denial is final.
    pub quorum: NonZeroU32,
    /// Whether the person whom the agent acts for is barred from approving.
    pub bar_user: bool,
    /// How long each panel has.
    pub deadline: Duration,
    /// What follows the last deadline.
    pub on_deadline: OnDeadline,
    /// Who may go round all this.
    pub break_glass: Option<BreakGlass>,
}

impl Default for Route {
    fn default() -> Self {
        Self {
            panel: Panel::default(),
            escalate: Vec::new(),
            quorum: NonZeroU32::MIN,
            bar_user: false,
            deadline: Duration::from_secs(24 * 3600),
            on_deadline: OnDeadline::Expire,
            break_glass: None,
        }
    }
}

impl Route {
    /// The panels that may decide after this many escalations.
    pub(crate) fn panels(&self, escalations: usize) -> impl Iterator<Item = &Panel> {
        std::iter::once(&self.panel).chain(self.escalate.iter().take(escalations))
    }

    pub(crate) fn qualifies(&self, person: &Reviewer, escalations: usize) -> bool {
        self.panels(escalations).any(|panel| panel.is_open() || panel.names(person))
    }

    pub(crate) fn break_glass_for(&self, person: &Reviewer) -> Option<&BreakGlass> {
        self.break_glass.as_ref().filter(|glass| glass.people.iter().any(|name| person.is(name)))
    }
}
