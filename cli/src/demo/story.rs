//! The demo's calls. It scripts only what the servers do: every verdict is the stack's own.

use serde::Serialize;
use serde_json::{Value, json};
use surecall::{
    Verdict,
    gate::{Decision, Reviewer},
    health::{RpcError, event::Summary, incident::Incident},
    ledger::events::Filter,
};
use surecall_testkit::Script;

use super::stage::{Pair, Stage};
use crate::exit::Failure;

#[derive(Serialize)]
pub(super) struct Story {
    pub(super) calls: Vec<Scene>,
    /// Of `calls` alone.
    pub(super) rates: Summary,
    pub(super) lost_reply: Scene,
    pub(super) approval: Vec<Scene>,
    pub(super) incidents: Vec<Incident>,
}

/// One call: what the agent was told, beside what the server counted.
#[derive(Serialize)]
pub(super) struct Scene {
    pub(super) scene: &'static str,
    pub(super) server: String,
    pub(super) tool: &'static str,
    pub(super) verdict: Verdict,
    /// How many requests for the tool reached the server.
    pub(super) requests: usize,
    /// How many of them changed something.
    pub(super) effects: usize,
}

impl Story {
    pub(super) async fn play(stage: &Stage) -> Result<Self, Failure> {
        let Stage { ledger, desk, .. } = stage;
        let calls = eight_calls(stage).await;
        ledger.flush().await;
        let rates = ledger.report(Filter::default()).await?.total().summary();

        desk.truth.once("create_ticket", Script::reset().after_commit());
        let lost_reply = desk.ticket("reply lost after the commit", "Badge reader is dead").await;

        let approval = approval(stage).await?;
        ledger.flush().await;
        let incidents = [ledger.incidents().await?, ledger.cleared_incidents(calls.len()).await?].concat();
        Ok(Self { calls, rates, lost_reply, approval, incidents })
    }
}

async fn eight_calls(Stage { desk, archive, crm, billing, .. }: &Stage) -> Vec<Scene> {
    desk.truth.always("count_tickets", Script::http(503));
    desk.truth.always("export_tickets", Script::rpc_error(RpcError::METHOD_NOT_FOUND, "Method not found"));
    desk.truth.once("create_ticket", Script::tool_error("The queue is full."));
    desk.truth.once("create_ticket", Script::pretend());
    vec![
        archive.call("connection refused", "search", json!({"text": "printer"})).await,
        desk.call("HTTP 503", "count_tickets", json!({})).await,
        desk.call("unknown method", "export_tickets", json!({})).await,
        crm.call("refreshed token rejected", "find_contact", json!({"name": "Ada"})).await,
        billing.call("missing scope", "void_invoice", json!({"invoice": 7})).await,
        desk.ticket("tool error", "Screen flickers").await,
        desk.ticket("says done, did nothing", "VPN drops").await,
        desk.ticket("says done, and did it", "Printer jams").await,
    ]
}

async fn approval(Stage { ledger, desk, .. }: &Stage) -> Result<Vec<Scene>, Failure> {
    let refund =
        async |scene, amount| desk.call(scene, "refund", json!({"order": 1042, "amount": amount})).await;
    let asked = refund("asks to refund 20", 20).await;
    let request =
        asked.verdict.approval.as_ref().ok_or_else(|| Failure::failed("the refund was not gated"))?;
    let decision = Decision::approve(Reviewer::new("alice"));
    ledger.approvals().decide(&request.id, decision).await.map_err(Failure::failed)?;
    Ok(vec![
        asked,
        refund("approved; tries 2000", 2000).await,
        refund("approved; sends 20", 20).await,
        refund("sends 20 once more", 20).await,
    ])
}

/// Loses the reply to a write that has no verifier, so that a person has something to resolve.
pub(super) async fn leave_a_doubt(Stage { ledger, desk, .. }: &Stage) {
    desk.truth.once("email_customer", Script::reset().after_commit());
    desk.call("reply lost, with no verifier", "email_customer", json!({"subject": "Your refund"})).await;
    ledger.flush().await;
}

impl Pair {
    async fn ticket(&self, scene: &'static str, title: &str) -> Scene {
        self.call(scene, "create_ticket", json!({"title": title})).await
    }

    async fn call(&self, scene: &'static str, tool: &'static str, arguments: Value) -> Scene {
        let (requests, effects) = (self.truth.calls(tool), self.truth.effects(tool));
        let verdict = self.guarded.call(tool, arguments).await.verdict().clone();
        Scene {
            scene,
            server: self.guarded.name().into(),
            tool,
            verdict,
            requests: self.truth.calls(tool) - requests,
            effects: self.truth.effects(tool) - effects,
        }
    }
}
