//! Approvals through the whole stack, judged by what the mock server saw.

mod changes;
mod config;
mod field;
mod grants;
mod waiting;

use std::time::Duration;

use serde_json::{Value, json};
use surecall::{
    Builder, Code, Effect, Ledger, Outcome, Surecall,
    gate::{Action, Decision, Filter, Request, Reviewer, Rule, State},
    health::Pointer,
};
use surecall_testkit::{MockServer, MockTool, Script};

/// A help desk, and the state that its agents and reviewers share.
struct Desk {
    server: MockServer,
    ledger: Ledger,
}

impl Desk {
    fn new() -> Self {
        Self { server: MockServer::help_desk(), ledger: Ledger::memory() }
    }

    fn builder(&self, rules: impl IntoIterator<Item = Rule>) -> Builder {
        let builder = Surecall::service(self.server.clone(), self.ledger.clone()).name("desk").agent("bot");
        rules.into_iter().fold(builder, Builder::approval)
    }

    fn agent(&self, rule: Rule) -> Surecall {
        self.builder([rule]).build().unwrap()
    }

    async fn decide(&self, id: &str, action: Action) {
        let decision = Decision::new(action, Reviewer::new("alice")).because("wrong customer");
        self.ledger.approvals().decide(id, decision).await.unwrap();
    }

    /// Has `agent` ask for the usual refund, and approves it.
    async fn approved(&self, agent: &Surecall) -> String {
        let id = ask(agent, refund()).await;
        self.decide(&id, Action::Approve).await;
        id
    }

    async fn request(&self, id: &str) -> Request {
        self.ledger.approvals().get(id).await.unwrap()
    }

    async fn pending(&self) -> Vec<Request> {
        self.ledger.approvals().list(Filter::Pending, 100).await.unwrap()
    }

    /// The id of the first request, once a held call has made it.
    async fn asked(&self) -> String {
        loop {
            match self.pending().await.pop() {
                Some(request) => return request.id,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    fn change_refund(&self, change: impl FnOnce(MockTool) -> MockTool) {
        self.server.set_tool(change(self.server.tool("refund").unwrap()));
    }

    fn sent(&self) -> usize {
        self.server.calls("refund")
    }
}

fn refund() -> Value {
    json!({"order": 9007199254740992_u64, "amount": 20})
}

fn refunds() -> Rule {
    Rule::tools(["refund"])
}

fn valid(rule: Rule, validity: &str) -> Rule {
    rule.valid(validity.parse().unwrap())
}

fn pointer(text: &str) -> Pointer {
    text.parse().unwrap()
}

/// The id of the request that `outcome` must be waiting for.
#[track_caller]
fn waits(outcome: &Outcome) -> String {
    let verdict = outcome.verdict();
    assert_eq!((verdict.code, verdict.effect), (Some(Code::ApprovalPending), Effect::None), "{verdict}");
    verdict.approval.clone().unwrap().id
}

async fn ask(agent: &Surecall, arguments: Value) -> String {
    waits(&agent.call("refund", arguments).await)
}

/// `None` is a success.
async fn code(agent: &Surecall) -> Option<Code> {
    agent.call("refund", refund()).await.verdict().code
}
