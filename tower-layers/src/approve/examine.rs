//! Judges a call against the rules, the tool and the target as they are now.

use std::time::Duration;

use surecall_approvals::{Asked, Awaited, Claim, StateRead};
use surecall_health_core::{Call, Code, Json, Verdict};

use super::{Gate, Sighting};

/// What a gated call takes to the journal.
pub(super) struct Case {
    pub(super) claim: Claim,
    /// How long its rule holds it.
    pub(super) wait: Option<Duration>,
}

impl Gate {
    pub(super) fn may_cover(&self, call: &Call) -> bool {
        let policy = &self.gating.policy;
        policy.is_gated() && call.is_tool_call() && policy.ruling(&call.arguments()).is_some()
    }

    /// `None` if no rule matches the call any more. Whatever cannot be found out blocks it.
    pub(super) async fn examine(&self, call: &Call, awaited: Option<Awaited>) -> Option<Case> {
        let blocked =
            |verdict: Box<Verdict>| Some(Case { claim: Claim::Blocked(verdict.into()), wait: None });
        self.try_examine(call, awaited).await.unwrap_or_else(blocked)
    }

    async fn try_examine(&self, call: &Call, awaited: Option<Awaited>) -> Result<Option<Case>, Box<Verdict>> {
        let (tool, arguments) = (call.tool_name().unwrap_or_default(), call.arguments());
        let Sighting { policy, definition } = self.lookout.tool(&tool).await?;
        let Some(ruling) = policy.ruling(&arguments) else { return Ok(None) };

        let (gating, caller) = (&self.gating, call.caller());
        let agent = caller.agent.as_deref().unwrap_or(&gating.agent);
        let mut asked = Asked::new(agent, &gating.server, &tool, arguments);
        asked.user = caller.user.as_deref().filter(|user| !user.trim().is_empty()).map(Into::into);
        // A proposal's own digests are public, and a weak secret could be guessed from them.
        let key = self.ledger.digest_key().await.map_err(|error| {
            Verdict::not_sent(
                Code::GateUnavailable,
                format!("the approval rules need the state, and {error}"),
            )
        })?;
        asked.address = key.digest([&gating.address]).to_string();
        asked.definition = definition;
        if let Some(read) = ruling.state_read() {
            asked.state = Some(self.version(read, &asked.arguments).await.map_err(|why| {
                let cause =
                    format!("its approval is bound to the target's state, which cannot be read: {why}");
                Verdict::not_sent(Code::GateUnavailable, cause)
            })?);
        }
        let proposal = ruling.propose(asked).map_err(|error| {
            Verdict::not_sent(Code::InvalidRequest, format!("the arguments were refused: {error}"))
        })?;
        Ok(Some(Case { claim: Claim::Propose { proposal: proposal.into(), awaited }, wait: ruling.wait() }))
    }

    async fn version(&self, read: &StateRead, arguments: &Json) -> Result<Json, String> {
        let reply = self.lookout.read(read.call(arguments).map_err(|error| error.to_string())?).await;
        match reply.result().filter(|_| reply.verdict.is_success()) {
            Some(result) => read.version(result).map_err(|error| error.to_string()),
            None => Err(reply.verdict.cause.unwrap_or_default()),
        }
    }
}
