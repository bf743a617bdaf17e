//! The demo's servers, each behind a stack of its own, on one ledger.

use std::time::Duration;

use serde_json::json;
use surecall::{
    Builder, Ledger, Surecall, Tool,
    auth::OAuth,
    gate::{Field, Rule},
    health::TemplateError,
    verifiers::{Expect, ReadBack},
};
use surecall_testkit::{MockOAuth, MockServer, MockTool};

use crate::exit::Failure;

/// The mock destination does not lag, so there is little to wait for.
const SETTLE: Duration = Duration::from_millis(300);

/// A server from both sides: what the agent is told, and what really happened.
pub(super) struct Pair {
    pub(super) guarded: Surecall,
    pub(super) truth: MockServer,
}

pub(super) struct Stage {
    pub(super) ledger: Ledger,
    /// Tickets are read back, and refunds need approval.
    pub(super) desk: Pair,
    /// Goes down.
    pub(super) archive: Pair,
    /// Comes to reject every token.
    pub(super) crm: Pair,
    /// Wants a scope that the token lacks.
    pub(super) billing: Pair,
}

impl Stage {
    pub(super) async fn set() -> Result<Self, Failure> {
        let ledger = Ledger::memory();
        let pair = async |name: &str, truth: MockServer, settings: &dyn Fn(Builder) -> Builder| {
            let builder =
                Surecall::http(truth.listen().await, ledger.clone()).name(name).agent("support-bot");
            Ok::<_, Failure>(Pair { guarded: settings(builder).connect().await?, truth })
        };
        let serving = |tool| MockServer::new().with_tool(tool);

        let create_ticket = Tool::write().verify(ticket_exists().map_err(Failure::failed)?).settle(SETTLE);
        let pointer = |text: &str| text.parse().map_err(Failure::failed);
        let refunds = Rule::tools(["refund"])
            .show(Field::Target, pointer("/order")?)
            .show(Field::Amount, pointer("/amount")?);
        let help_desk = MockServer::help_desk()
            .with_tool(MockTool::read("export_tickets"))
            .with_tool(MockTool::write("email_customer"));
        let desk = pair("desk", help_desk, &|desk| {
            desk.tool("create_ticket", create_ticket.clone())
                .tool("email_customer", Tool::write().show(["/subject"]))
                .approval(refunds.clone())
        })
        .await?;

        let archive = pair("archive", serving(MockTool::read("search")), &|archive| archive).await?;
        archive.truth.stop().await;

        let (issuer, credentials) = signed_in("contacts").await?;
        let contacts = serving(MockTool::read("find_contact")).protected_by(&issuer);
        let crm = pair("crm", contacts, &|crm| crm.oauth(credentials.clone())).await?;
        issuer.set_rejecting(true);

        let (issuer, credentials) = signed_in("invoices:read").await?;
        let invoices = serving(MockTool::write("void_invoice").scope("invoices:write")).protected_by(&issuer);
        let billing = pair("billing", invoices, &|billing| billing.oauth(credentials.clone())).await?;

        Ok(Self { ledger, desk, archive, crm, billing })
    }
}

fn ticket_exists() -> Result<ReadBack, TemplateError> {
    let expect =
        Expect::new().equals("/structuredContent/found", true)?.fresh("/structuredContent/created_at")?;
    Ok(ReadBack::new("find_ticket", json!({"title": "{/arguments/title}"}))?.expect(expect))
}

/// An authorization server, and a sign-in to it with this scope.
async fn signed_in(scope: &str) -> Result<(MockOAuth, OAuth), Failure> {
    let issuer = MockOAuth::start().await;
    let tokens = issuer.issue(scope);
    let credentials = OAuth::new()
        .token_url(issuer.token_url().parse().map_err(Failure::failed)?)
        .client_id("demo")
        .access_token(tokens.access)
        .refresh_token(tokens.refresh);
    Ok((issuer, credentials))
}
