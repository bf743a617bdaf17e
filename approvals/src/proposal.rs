//! A gated call, frozen: what a person is asked, and what their grant is bound to.

use std::{collections::BTreeMap, fmt, num::NonZeroU32};

use serde::{Deserialize, Serialize};
use surecall_health_core::{Digest, Json, JsonError, Pointer};

use crate::{Ask, Field, Route, Ruling, Shown, Validity, argument::Argument, digest};

const MAX_PENDING: u32 = 50;

/// The facts of a call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Asked {
    /// Who asks.
    pub agent: String,
    /// The person whom it acts for.
    pub user: Option<String>,
    /// The server's name.
    pub server: String,
    /// The server's URL or command. It may hold a secret, so a proposal keeps only its digest.
    #[serde(skip)]
    pub address: String,
    /// The tool's name.
    pub tool: String,
    /// The tool's whole definition, as the server lists it now.
    pub definition: Json,
    /// All the arguments.
    pub arguments: Json,
    /// The target's version, if a rule reads it.
    pub state: Option<Json>,
}

impl Asked {
    /// A call for no user, with the server's address, the definition and the state yet to be set.
    pub fn new(agent: &str, server: &str, tool: &str, arguments: Json) -> Self {
        Self {
            agent: agent.into(),
            user: None,
            server: server.into(),
            address: String::new(),
            tool: tool.into(),
            definition: Json::EMPTY_OBJECT,
            arguments,
            state: None,
        }
    }
}

/// Leaves out the user and the address.
impl fmt::Debug for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut asked = f.debug_struct("Asked");
        asked.field("agent", &self.agent).field("server", &self.server).field("tool", &self.tool);
        asked.finish_non_exhaustive()
    }
}

/// Names a rule as it stood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleRef {
    /// The name of the rule that owns the request.
    pub name: String,
    /// A digest of the terms of every rule that matched.
    pub version: Digest,
}

impl fmt::Display for RuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (version {:.12})", self.name, self.version.to_string())
    }
}

/// The part that the client's own user has in a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    /// None.
    No,
    /// They alone decide.
    Only,
    /// They confirm, and then reviewers decide.
    First,
    /// They are a reviewer too, and their one decision counts for both.
    AsReviewer,
}

/// A call that needs approval, with the terms on which it may get it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// The call, with its JSON in canonical form.
    pub asked: Asked,
    /// Equal for calls that one request stands for: of agent, user, server, tool and bound arguments.
    pub subject: Digest,
    /// The arguments that are bound, or `None` for all.
    pub bound: Option<Vec<Pointer>>,
    /// The typed facts for the reviewer. `None` is an argument that the call lacks.
    pub fields: BTreeMap<Field, Option<Json>>,
    /// The rule.
    pub rule: RuleRef,
    /// The most restrictive validity of all the rules that match.
    pub validity: Validity,
    /// Who decides.
    pub route: Route,
    /// The user's part.
    pub confirm: Confirm,
    /// The arguments that a notification may carry.
    pub notify: Vec<Pointer>,
    /// How many requests the agent may have pending.
    pub max_pending: u32,
}

impl Ruling {
    /// Freezes a call. Fails if an object in it has a key twice, since readers could disagree on that.
    pub fn propose(&self, asked: Asked) -> Result<Proposal, JsonError> {
        let arguments = asked.arguments.canonical()?;
        let (bound, values) = self.bound(&arguments).unzip();
        let user = asked.user.as_deref().unwrap_or_default();
        let who = [&asked.agent, user, &asked.server, &asked.address, &asked.tool];
        let subject =
            crate::digest_of(&(who, &bound, values.unwrap_or_else(|| vec![vec![arguments.clone()]])));

        let value = |shown: &Shown| match shown {
            Shown::Argument(pointer) => pointer.find(&arguments),
            Shown::Text(text) => Some(text.as_str().into()),
        };
        // The most specific rule comes last, and so wins.
        let fields =
            self.rules().rev().flat_map(|rule| &rule.show).map(|(field, shown)| (*field, value(shown)));
        let owner = &self.owner.rule;
        Ok(Proposal {
            subject,
            bound,
            fields: fields.collect(),
            rule: RuleRef {
                name: owner.to_string(),
                version: digest(self.matching.iter().map(|it| it.version.0)),
            },
            validity: self.validity(),
            route: owner.route.clone(),
            confirm: self.confirm(asked.user.as_deref()),
            notify: owner.notify.clone(),
            max_pending: self
                .rules()
                .filter_map(|it| it.max_pending)
                .min()
                .map_or(MAX_PENDING, NonZeroU32::get),
            asked: Asked {
                address: String::new(),
                definition: asked.definition.canonical().unwrap_or(asked.definition),
                state: asked.state.as_ref().map(Json::canonical).transpose()?,
                arguments,
                ..asked
            },
        })
    }

    /// The bound pointers, each with its one value or none. `None` binds everything, which is also what
    /// happens when a server could find a bound value somewhere that the gate does not look.
    fn bound(&self, arguments: &Json) -> Option<(Vec<Pointer>, Vec<Vec<Json>>)> {
        let mut pointers = self.owner.rule.bind.clone()?;
        if let Some(confirming) = &self.confirming {
            pointers.extend(confirming.rule.bind.clone()?);
        }
        pointers.extend(self.rules().flat_map(|rule| &rule.when).map(|it| it.argument.clone()));
        pointers.extend(self.state_read().into_iter().flat_map(|read| read.uses.clone()));
        pointers.sort();
        pointers.dedup();
        let values = pointers.iter().map(|pointer| match Argument::at(pointer, arguments) {
            Argument::Found(value) => Some(vec![value]),
            Argument::Absent => Some(Vec::new()),
            Argument::Ambiguous => None,
        });
        let values = values.collect::<Option<_>>()?;
        Some((pointers, values))
    }

    fn confirm(&self, user: Option<&str>) -> Confirm {
        let route = &self.owner.rule.route;
        let reviews = match user {
            Some(user) => !route.bar_user && route.panel.names(&self.groups.reviewer(user)),
            None => route.panel.is_open(),
        };
        match self.owner.rule.ask {
            Ask::User => Confirm::Only,
            Ask::Reviewers if self.confirming.is_none() => Confirm::No,
            Ask::Reviewers if reviews => Confirm::AsReviewer,
            Ask::Reviewers => Confirm::First,
        }
    }
}

impl Proposal {
    /// Why a grant for this proposal does not cover `later`, which has the same subject.
    pub(crate) fn outdated_by(&self, later: &Self) -> Option<&'static str> {
        let changes = [
            (self.rule.version != later.rule.version, "the rule changed"),
            (self.asked.definition != later.asked.definition, "the tool's definition changed"),
            (self.asked.state != later.asked.state, "the target's state changed"),
        ];
        changes.into_iter().find_map(|(changed, why)| changed.then_some(why))
    }
}
