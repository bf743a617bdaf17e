//! A write whose reply is lost is found at its destination, and happens once.

use std::time::Duration;

use serde_json::json;
use surecall::{
    Ledger, Outcome, Surecall, Tool,
    verifiers::{Expect, ReadBack},
};
use surecall_testkit::{MockServer, Script};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (server, state) = (MockServer::help_desk(), tempfile::tempdir()?);

    let ticket_exists = ReadBack::new("find_ticket", json!({"title": "{/arguments/title}"}))?
        .expect(Expect::new().equals("/structuredContent/found", true)?);
    let desk = Surecall::http(server.listen().await, Ledger::open(&state)?)
        .tool("create_ticket", Tool::write().timeout(Duration::from_secs(10)).verify(ticket_exists))
        .connect()
        .await?;

    server.once("create_ticket", Script::reset().after_commit());
    let outcome = desk.call("create_ticket", json!({"title": "Printer jams"})).await;
    println!("{}", outcome.for_model());
    assert!(matches!(outcome, Outcome::Success(done) if done.is_verified()));

    server.once("create_ticket", Script::pretend());
    let outcome = desk.call("create_ticket", json!({"title": "Lift is stuck"})).await;
    println!("{}", outcome.for_model());
    assert!(matches!(outcome, Outcome::Failed(_)));

    assert_eq!(server.effects("create_ticket"), 1);
    desk.close().await;
    Ok(())
}
