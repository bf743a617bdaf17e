//! Which of a server's rules cover a tool, and then a call.

use std::{
    cmp::{Ordering, Reverse},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

use surecall_health_core::{Digest, Json};

use crate::{Ask, Groups, Rule, RuleError, StateRead, Threshold, Tools, Validity, argument::folded, check};

/// Whether a rule for destructive tools covers a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Danger {
    /// It is read-only, or only adds.
    Harmless,
    /// It may destroy something, or nobody trusted says otherwise.
    Destructive,
}

impl Danger {
    /// What a tool's definition says of it.
    pub fn hinted_by(definition: &Json) -> Self {
        let hint = |name| definition.get("annotations")?.get(name)?.as_bool();
        match (hint("readOnlyHint"), hint("destructiveHint")) {
            (_, Some(true)) => Self::Destructive,
            (Some(true), _) | (_, Some(false)) => Self::Harmless,
            _ => Self::Destructive,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Versioned {
    pub(crate) rule: Rule,
    pub(crate) version: Digest,
}

/// One server's rules, checked and ordered from the most specific to the least.
#[derive(Debug, Default)]
pub struct Rules {
    all: Vec<Arc<Versioned>>,
    /// By folded name, so that no other spelling of a tool goes round its rule.
    named: HashMap<String, Vec<Arc<Versioned>>>,
    broad: Vec<Arc<Versioned>>,
    groups: Arc<Groups>,
}

impl Rules {
    /// Checks the rules against each other and the `groups`.
    pub fn new(rules: impl IntoIterator<Item = Rule>, groups: Groups) -> Result<Self, RuleError> {
        let mut rules: Vec<_> = rules.into_iter().collect();
        check::together(&rules, &groups)?;
        rules.sort_by(by_specificity);
        let mut this = Self { groups: groups.into(), ..Self::default() };
        for rule in rules {
            let entry = Arc::new(Versioned { version: crate::digest_of(&rule), rule });
            for name in entry.rule.names() {
                this.named.entry(folded(name)).or_default().push(entry.clone());
            }
            if entry.rule.names().is_empty() {
                this.broad.push(entry.clone());
            }
            this.all.push(entry);
        }
        Ok(this)
    }

    /// The rules, the most specific first.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.all.iter().map(|entry| &entry.rule)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether a tool's [`Danger`] makes any difference.
    pub fn heed_danger(&self) -> bool {
        self.broad.iter().any(|entry| entry.rule.tools == Tools::Destructive)
    }

    /// The rules that cover a tool.
    pub fn for_tool(&self, tool: &str, danger: Danger) -> Policy {
        let named = self.named.get(&folded(tool)).into_iter().flatten();
        let broad =
            self.broad.iter().filter(|it| it.rule.tools == Tools::All || danger == Danger::Destructive);
        Policy { rules: named.chain(broad).cloned().collect(), groups: self.groups.clone() }
    }
}

/// Named tools come before broad rules, then a threshold before none, a higher limit before a lower, and
/// fewer tools before more. After that the larger quorum, and then the order in which they were written.
fn by_specificity(a: &Rule, b: &Rule) -> Ordering {
    let breadth = |rule: &Rule| (rule.names().is_empty(), rule.tools == Tools::All, rule.when.is_empty());
    let limit = |rule: &Rule| rule.when.iter().find_map(Threshold::limit).cloned();
    let higher_limit = || match (limit(a), limit(b)) {
        (Some(a), Some(b)) => b.compare_number(&a).unwrap_or(Ordering::Equal),
        (a, b) => b.is_some().cmp(&a.is_some()),
    };
    (breadth(a).cmp(&breadth(b)))
        .then_with(higher_limit)
        .then(a.names().len().cmp(&b.names().len()))
        .then(b.route.quorum.cmp(&a.route.quorum))
}

/// The rules that cover one tool.
#[derive(Clone, Debug)]
pub struct Policy {
    rules: Vec<Arc<Versioned>>,
    groups: Arc<Groups>,
}

impl Policy {
    /// Whether any call to the tool can need approval.
    pub fn is_gated(&self) -> bool {
        !self.rules.is_empty()
    }

    /// The rules that match a call with these arguments, or `None` if it needs no approval.
    pub fn ruling(&self, arguments: &Json) -> Option<Ruling> {
        let is_met = |rule: &Rule| rule.when.is_empty() || rule.when.iter().any(|it| it.is_met(arguments));
        let matching: Vec<_> = self.rules.iter().filter(|entry| is_met(&entry.rule)).cloned().collect();
        let confirming = owner(&matching, Ask::User, arguments);
        // However specific, a user's confirmation never stands in for the organisation's reviewers.
        let owner = owner(&matching, Ask::Reviewers, arguments).or_else(|| confirming.clone())?;
        Some(Ruling { owner, confirming, matching, groups: self.groups.clone() })
    }
}

/// The most specific of the `matching` rules that `ask` so. One that matches only by a doubtful value must
/// not take the call from a stricter one, so the strictest owns it, of those up to the first sure match.
fn owner(matching: &[Arc<Versioned>], ask: Ask, arguments: &Json) -> Option<Arc<Versioned>> {
    let is_sure =
        |rule: &Rule| rule.when.is_empty() || rule.when.iter().any(|it| it.is_surely_met(arguments));
    let strictness = |Rule { route, bind, .. }: &Rule| {
        (route.quorum, !route.panel.is_open(), route.bar_user, bind.is_none())
    };
    let asking: Vec<_> = matching.iter().filter(|entry| entry.rule.ask == ask).collect();
    let possible = asking.split_inclusive(|entry| is_sure(&entry.rule)).next()?;
    possible.iter().copied().min_by_key(|entry| Reverse(strictness(&entry.rule))).cloned()
}

/// The rules that match one call.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub(crate) owner: Arc<Versioned>,
    pub(crate) confirming: Option<Arc<Versioned>>,
    pub(crate) matching: Vec<Arc<Versioned>>,
    pub(crate) groups: Arc<Groups>,
}

impl Ruling {
    /// The read whose result the proposal needs.
    pub fn state_read(&self) -> Option<&StateRead> {
        self.rules().find_map(Rule::state_read)
    }

    /// How long a pending call is held, if a rule says.
    pub fn wait(&self) -> Option<Duration> {
        self.rules().find_map(|rule| rule.wait)
    }

    pub(crate) fn validity(&self) -> Validity {
        self.rules().fold(self.owner.rule.valid, |valid, rule| valid.and(rule.valid))
    }

    pub(crate) fn rules(&self) -> impl DoubleEndedIterator<Item = &Rule> {
        self.matching.iter().map(|entry| &entry.rule)
    }
}
