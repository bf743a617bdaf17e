//! `[[approvals]]` and `[reviewers]`.

mod values;

use std::{collections::BTreeMap, num::NonZeroU32};

use serde::Deserialize;
use surecall_approvals::{self as gate, Ask, Field, Groups, OnDeadline, Panel, Reviewer, Rules};

use self::values::{BreakGlass, Shown, State, Tools, Valid, When};
use super::{
    Config,
    values::{At, Span},
};
use crate::{Builder, Error};

/// One rule for the calls that a person must approve.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// Its name in requests, the audit and statistics. The default says what it covers.
    name: Option<String>,
    /// The server. It may be left out if there is only one.
    server: Option<String>,
    /// A list of tool names, or "destructive", or "all".
    tools: Tools,
    /// Gates only the calls that meet this condition, or one of this list of them.
    when: Option<When>,
    /// "once" (the default), a count, or a duration such as "15m".
    valid: Option<Valid>,
    /// The arguments that a grant is bound to. The default is all of them.
    bind: Option<Vec<At>>,
    /// A read that gives the target's version. A change sends the call back to review.
    state: Option<State>,
    /// What the reviewer sees as action, target, amount, destination, data_class, reversibility and
    /// expected_result.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, Shown>"))]
    show: BTreeMap<Field, Shown>,
    /// "reviewers" (the default), or "user" for the client's own user.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    ask: Ask,
    /// The people who may decide. With no people and no groups, anyone who can write the state may.
    #[serde(default)]
    reviewers: Vec<String>,
    /// The groups in [reviewers] whose members may decide.
    #[serde(default)]
    groups: Vec<String>,
    /// How many must agree. The default is 1.
    quorum: Option<NonZeroU32>,
    /// Bars the person whom the agent acts for from approving.
    #[serde(default)]
    bar_user: bool,
    /// How long the reviewers have. The default is "24h".
    deadline: Option<Span>,
    /// Who joins them, one { reviewers, groups } at each deadline.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(with = "Vec<BTreeMap<String, Vec<String>>>"))]
    escalate: Vec<Panel>,
    /// What follows the last deadline: "expire" (the default) or "pause".
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    on_deadline: OnDeadline,
    /// Who may approve alone in an emergency.
    break_glass: Option<BreakGlass>,
    /// The arguments that a notification carries. By default it has none.
    #[serde(default)]
    notify: Vec<At>,
    /// How long a pending call is held, so that it runs the moment that it is approved.
    wait: Option<Span>,
    /// How many requests one agent may have pending. The default is 50.
    max_pending: Option<NonZeroU32>,
}

/// The members of each group of reviewers. A group that an identity provider fills may be empty.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Reviewers(pub(super) BTreeMap<String, Vec<String>>);

impl Rule {
    fn to_rule(&self) -> Result<gate::Rule, String> {
        let pointers = |list: &[At]| list.iter().map(|at| at.0.clone()).collect::<Vec<_>>();
        let mut rule = gate::Rule::new(self.tools.0.clone())
            .ask(self.ask)
            .reviewers(Panel { reviewers: self.reviewers.clone(), groups: self.groups.clone() })
            .on_deadline(self.on_deadline)
            .notify(pointers(&self.notify));
        rule = self.name.iter().fold(rule, gate::Rule::named);
        rule = self.when.iter().flat_map(|when| when.0.clone()).fold(rule, gate::Rule::when);
        rule = self.valid.iter().map(|valid| valid.0).fold(rule, gate::Rule::valid);
        rule = self.bind.as_deref().map(pointers).into_iter().fold(rule, gate::Rule::bind);
        rule = self.state.as_ref().map(State::to_read).transpose()?.into_iter().fold(rule, gate::Rule::state);
        rule = self.show.iter().fold(rule, |rule, (field, shown)| match &shown.0 {
            gate::Shown::Argument(pointer) => rule.show(*field, pointer.clone()),
            gate::Shown::Text(text) => rule.describe(*field, text),
        });
        rule = self.quorum.into_iter().fold(rule, gate::Rule::quorum);
        rule = self.deadline.iter().map(|span| span.0).fold(rule, gate::Rule::deadline);
        rule = self.escalate.iter().cloned().fold(rule, gate::Rule::escalate);
        rule = self.break_glass.iter().map(Into::into).fold(rule, gate::Rule::break_glass);
        rule = self.wait.iter().map(|span| span.0).fold(rule, gate::Rule::wait);
        rule = self.max_pending.into_iter().fold(rule, gate::Rule::max_pending);
        Ok(if self.bar_user { rule.bar_user() } else { rule })
    }
}

impl Config {
    /// The person of this name, in the groups that `[reviewers]` lists them in.
    pub fn reviewer(&self, name: &str) -> Reviewer {
        self.groups().reviewer(name)
    }

    fn groups(&self) -> Groups {
        Groups(self.file.reviewers.0.clone())
    }

    fn rules_by_server(&self) -> Result<BTreeMap<&str, Vec<gate::Rule>>, Error> {
        let mut by_server = BTreeMap::<_, Vec<_>>::new();
        for (index, rule) in self.file.approvals.iter().enumerate() {
            let in_rule =
                |problem: String| Error::Config(format!("[[approvals]] number {}: {problem}", index + 1));
            let server = self.pick(rule.server.as_deref()).map_err(|error| match rule.server {
                Some(_) => in_rule(error.to_string()),
                None => in_rule("name its `server`".into()),
            })?;
            by_server.entry(server).or_default().push(rule.to_rule().map_err(in_rule)?);
        }
        Ok(by_server)
    }
}

/// A mistake in any server's rule stops every command, so that it is found at once.
pub(super) fn check(config: &Config) -> Result<(), Error> {
    let check = |rules| Rules::new(rules, config.groups()).map(drop).map_err(Error::config);
    config.rules_by_server()?.into_values().try_for_each(check)
}

pub(super) fn apply(config: &Config, server: &str, mut builder: Builder) -> Result<Builder, Error> {
    builder = super::server::set(builder, config.file.console.url.clone(), Builder::console_url);
    builder = config
        .groups()
        .0
        .into_iter()
        .fold(builder, |builder, (name, members)| builder.reviewer_group(name, members));
    Ok(config.rules_by_server()?.remove(server).into_iter().flatten().fold(builder, Builder::approval))
}
