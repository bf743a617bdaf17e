//! The rules, applied to one listing of the tools.

use std::{collections::HashSet, sync::Arc, time::Duration};

use surecall_approvals::{Danger, Rule, RuleError, Rules};
use surecall_health_core::{Code, EffectClass, Verdict};
use surecall_tower_layers::{ApproveLayer, AskUser, Gating};

use super::{announce::Announcer, lookout::SessionLookout};
use crate::{
    Catalog, Definition,
    builder::Policy,
    session::{Server, Session},
};

pub(crate) struct BoundGate {
    rules: Arc<Rules>,
    /// The listed tools that are not destructive. Any other is.
    harmless: HashSet<String>,
    wait: Option<Duration>,
    ask_user: Option<AskUser>,
}

impl BoundGate {
    /// The error shuts the gate: every call gets it.
    pub(crate) async fn new(server: &Server, policy: &Policy, catalog: &Catalog) -> Result<Self, Verdict> {
        let gate = &policy.gate;
        let invalid = |error: RuleError| Verdict::not_sent(Code::InvalidConfig, error.to_string());
        let rules = gate.rules().map_err(invalid)?;
        let mut bound =
            Self { rules, harmless: HashSet::new(), wait: gate.wait, ask_user: gate.ask_user.clone() };
        if gate.is_empty() {
            return Ok(bound);
        }
        let listed = catalog.iter().map(|tool| (tool.name().to_owned(), tool.json().clone())).collect();
        bound.rules.check(&listed).map_err(invalid)?;
        bound.harmless = harmless(server, policy, catalog).await.map_err(|error| {
            Verdict::not_sent(
                Code::GateUnavailable,
                format!("the approval rules need the state, and {error}"),
            )
        })?;
        bound.check_state_reads(policy, catalog).map_err(invalid)?;
        gate.announcer.get_or_init(|| Announcer::start(server, gate.console.clone()));
        Ok(bound)
    }

    pub(crate) fn covers(&self, tool: &str) -> bool {
        self.policy(tool).is_gated()
    }

    /// Whether a change in a tool's hints can bring it under a rule.
    pub(crate) fn heeds_hints(&self) -> bool {
        self.rules.heed_danger()
    }

    pub(crate) fn layer(
        &self,
        session: &Arc<Session>,
        tool: &str,
        class: EffectClass,
    ) -> Option<ApproveLayer> {
        // These rules only pick the calls that are judged against a new listing. For a write they assume
        // the worst, since it may have turned destructive unannounced.
        let policy = match class {
            EffectClass::Read => self.policy(tool),
            _ => self.rules.for_tool(tool, Danger::Destructive),
        };
        let server = &session.server;
        (policy.is_gated() || self.wait.is_some()).then(|| {
            let mut gating = Gating::new(&*server.agent, &*server.name, policy);
            gating.address.clone_from(&server.destination);
            gating.wait = self.wait;
            gating.ask_user.clone_from(&self.ask_user);
            ApproveLayer::new(server.ledger.clone(), gating, SessionLookout::new(session))
        })
    }

    pub(super) fn policy(&self, tool: &str) -> surecall_approvals::Policy {
        self.rules
            .for_tool(tool, if self.harmless.contains(tool) { Danger::Harmless } else { Danger::Destructive })
    }

    /// A state read is sent with no approval, so it must need none.
    fn check_state_reads(&self, policy: &Policy, catalog: &Catalog) -> Result<(), RuleError> {
        for (rule, read) in self.rules.iter().filter_map(|rule| Some((rule, rule.state_read()?.tool()))) {
            if policy.class(read, catalog.get(read)) != EffectClass::Read || self.covers(read) {
                let problem =
                    format!("reads its state with `{read}`, which must be a read that no rule covers");
                return Err(RuleError::new(rule, problem));
            }
        }
        Ok(())
    }
}

/// Whether `newest` puts a tool under a rule that `older` does not, or under one on other terms. It needs
/// neither to fit the server's tools.
pub(crate) fn is_newly_ruled(newest: &Policy, older: &Policy, name: &str, tool: Option<&Definition>) -> bool {
    let [danger, older_danger] =
        [newest, older].map(|policy| tool.map_or(Danger::Destructive, |tool| danger(policy, tool)));
    let terms = |rule: &Rule| serde_json::json!(rule).to_string();
    let known: HashSet<_> = older.gate.written.iter().filter(|_| danger == older_danger).map(terms).collect();
    let new = newest.gate.written.iter().filter(|rule| !known.contains(&terms(rule))).cloned();
    Rules::new(new, newest.gate.groups.clone()).map_or(true, |new| new.for_tool(name, danger).is_gated())
}

/// The tools that are not destructive now, and have not been since a person last accepted them.
async fn harmless(
    server: &Server,
    policy: &Policy,
    catalog: &Catalog,
) -> Result<HashSet<String>, surecall_ledger::LedgerError> {
    let tools: Vec<_> = catalog
        .iter()
        .map(|tool| (tool.name().to_owned(), tool.json().clone(), danger(policy, tool)))
        .collect();
    let stored = server.ledger.approvals().destructive_tools(&server.name, tools.clone()).await;
    let mut known = policy.gate.destructive.lock();
    // An outage stops gated calls in the journal. It need not stop the others.
    let mut destructive = stored.or_else(|error| known.take().ok_or(error))?;
    destructive.extend(tools.iter().filter(|tool| tool.2 == Danger::Destructive).map(|tool| tool.0.clone()));
    let destructive = known.insert(destructive);
    let harmless = tools
        .into_iter()
        .filter(|(name, _, danger)| *danger == Danger::Harmless && !destructive.contains(name));
    Ok(harmless.map(|(name, ..)| name).collect())
}

/// The config decides; else the annotations, if they are trusted.
fn danger(policy: &Policy, tool: &Definition) -> Danger {
    let class = policy.class(tool.name(), Some(tool));
    if policy.tools.get(tool.name()).is_some_and(|set| set.class == Some(EffectClass::Read)) {
        Danger::Harmless
    } else if policy.ignore_annotations
        || (class != EffectClass::Read && tool.hint("destructiveHint") != Some(false))
    {
        Danger::Destructive
    } else {
        Danger::hinted_by(tool.json())
    }
}
