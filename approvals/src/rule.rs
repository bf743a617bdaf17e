//! One rule: which calls need a person, and on what terms.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};
use surecall_health_core::Pointer;

use crate::{BreakGlass, OnDeadline, Panel, Route, StateRead, Threshold, Validity};

/// Which calls to one server need approval. By default anyone who can write the state may approve, once.
///
/// ```
/// # use surecall_approvals::{Field, Panel, Rule, Threshold};
/// let rule = Rule::tools(["refund"])
///     .when(Threshold::above("/amount".parse()?, 100))
///     .bind(["/order".parse()?, "/amount".parse()?])
///     .show(Field::Amount, "/amount".parse()?)
///     .reviewers(Panel::of(["alice", "bob"]));
/// assert_eq!(rule.to_string(), "refund when /amount > 100");
/// # Ok::<(), surecall_health_core::PointerError>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Rule {
    pub(crate) name: Option<String>,
    pub(crate) tools: Tools,
    pub(crate) when: Vec<Threshold>,
    pub(crate) valid: Validity,
    pub(crate) bind: Option<Vec<Pointer>>,
    pub(crate) state: Option<StateRead>,
    pub(crate) show: BTreeMap<Field, Shown>,
    pub(crate) ask: Ask,
    pub(crate) route: Route,
    // These say nothing of what is approved, so they are no part of the rule's version.
    #[serde(skip)]
    pub(crate) notify: Vec<Pointer>,
    #[serde(skip)]
    pub(crate) wait: Option<Duration>,
    #[serde(skip)]
    pub(crate) max_pending: Option<NonZeroU32>,
}

/// The tools that a rule covers, from the most specific to the least.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Tools {
    /// These.
    Named(Vec<String>),
    /// All but those listed as read-only or as not destructive.
    Destructive,
    /// Every one.
    All,
}

/// Whom a rule asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Reviewers, at a terminal or the console.
    #[default]
    Reviewers,
    /// The client's own user.
    User,
}

/// A fact that a reviewer is shown under its own heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Field {
    /// What is done.
    Action,
    /// What it is done to.
    Target,
    /// How much.
    Amount,
    /// Where money or data goes.
    Destination,
    /// How sensitive the data is.
    DataClass,
    /// Whether it can be undone.
    Reversibility,
    /// What should hold afterwards.
    ExpectedResult,
}

/// Where a [`Field`] gets its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Shown {
    /// From the call.
    Argument(Pointer),
    /// From the rule's author.
    Text(String),
}

impl Rule {
    /// A rule for these tools.
    pub fn new(tools: Tools) -> Self {
        Self {
            name: None,
            tools,
            when: Vec::new(),
            valid: Validity::ONCE,
            bind: None,
            state: None,
            show: BTreeMap::new(),
            ask: Ask::Reviewers,
            route: Route::default(),
            notify: Vec::new(),
            wait: None,
            max_pending: None,
        }
    }

    /// A rule for the tools of these names.
    pub fn tools(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Tools::Named(names.into_iter().map(Into::into).collect()))
    }

    /// A rule for [`Tools::Destructive`].
    pub fn destructive() -> Self {
        Self::new(Tools::Destructive)
    }

    /// A rule for every tool.
    pub fn all() -> Self {
        Self::new(Tools::All)
    }

    /// Names the rule in requests, the audit and statistics.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gates only calls that meet this threshold, or another that was added. Its argument is always bound.
    pub fn when(mut self, threshold: Threshold) -> Self {
        self.when.push(threshold);
        self
    }

    /// Sets the limits of a grant.
    pub fn valid(self, valid: Validity) -> Self {
        Self { valid, ..self }
    }

    /// Binds a grant to these arguments only, so that the others may change.
    pub fn bind(self, arguments: impl IntoIterator<Item = Pointer>) -> Self {
        Self { bind: Some(arguments.into_iter().collect()), ..self }
    }

    /// Binds a grant to the target's version, which is read again just before execution.
    pub fn state(self, read: StateRead) -> Self {
        Self { state: Some(read), ..self }
    }

    /// Shows the reviewer an argument as `field`.
    pub fn show(mut self, field: Field, argument: Pointer) -> Self {
        self.show.insert(field, Shown::Argument(argument));
        self
    }

    /// Shows the reviewer fixed text as `field`.
    pub fn describe(mut self, field: Field, text: impl Into<String>) -> Self {
        self.show.insert(field, Shown::Text(text.into()));
        self
    }

    /// Sets whom the rule asks.
    pub fn ask(self, ask: Ask) -> Self {
        Self { ask, ..self }
    }

    /// Sets who is qualified to decide.
    pub fn reviewers(mut self, panel: Panel) -> Self {
        self.route.panel = panel;
        self
    }

    /// Sets how many reviewers must agree.
    pub fn quorum(mut self, quorum: NonZeroU32) -> Self {
        self.route.quorum = quorum;
        self
    }

    /// Bars the person whom the agent acts for from approving. A call that names none is refused.
    pub fn bar_user(mut self) -> Self {
        self.route.bar_user = true;
        self
    }

    /// Sets how long each panel has to decide. The default is a day.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.route.deadline = deadline;
        self
    }

    /// Adds a panel that joins when the one before it misses its deadline.
    pub fn escalate(mut self, panel: Panel) -> Self {
        self.route.escalate.push(panel);
        self
    }

    /// Sets what follows the last deadline.
    pub fn on_deadline(mut self, on_deadline: OnDeadline) -> Self {
        self.route.on_deadline = on_deadline;
        self
    }

    /// Lets some people approve alone in an emergency.
    pub fn break_glass(mut self, break_glass: BreakGlass) -> Self {
        self.route.break_glass = Some(break_glass);
        self
    }

    /// Puts these arguments in notifications, which otherwise have none.
    pub fn notify(self, arguments: impl IntoIterator<Item = Pointer>) -> Self {
        Self { notify: arguments.into_iter().collect(), ..self }
    }

    /// Holds a pending call for this long, and runs it the moment that it is approved.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    /// Refuses a new request from an agent that has this many pending. The default is 50.
    pub fn max_pending(self, max_pending: NonZeroU32) -> Self {
        Self { max_pending: Some(max_pending), ..self }
    }

    /// The read that gives the target's version.
    pub fn state_read(&self) -> Option<&StateRead> {
        self.state.as_ref()
    }

    pub(crate) fn names(&self) -> &[String] {
        match &self.tools {
            Tools::Named(names) => names,
            Tools::Destructive | Tools::All => &[],
        }
    }
}

/// The rule's name, or else what it covers.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, &self.tools) {
            (Some(name), _) => return f.write_str(name),
            (_, Tools::Named(names)) => f.write_str(&names.join(", "))?,
            (_, Tools::Destructive) => f.write_str("destructive tools")?,
            (_, Tools::All) => f.write_str("all tools")?,
        }
        for (index, threshold) in self.when.iter().enumerate() {
            write!(f, " {} {threshold}", if index == 0 { "when" } else { "or" })?;
        }
        Ok(())
    }
}
