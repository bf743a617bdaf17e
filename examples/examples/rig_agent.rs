//! A rig agent whose model repeats a write that timed out. The ticket is created once.
//!
//! ```text
//! cargo run -p surecall-examples --example rig_agent
//! ```

use std::{error::Error, time::Duration};

use rig_agent::AgentBuilder;
use rig_core::test_utils::{MockCompletionModel, MockTurn};
use serde_json::json;
use surecall::{Ledger, Surecall, Tool};
use surecall_testkit::{MockServer, Script};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The server creates the ticket, and never says so.
    let server = MockServer::help_desk();
    server.once("create_ticket", Script::hang().after_commit());

    // The model takes a timeout for a failure, as models do.
    let ticket = json!({"title": "Printer jams"});
    let model = MockCompletionModel::from_turns([
        MockTurn::tool_call("first", "create_ticket", ticket.clone()),
        MockTurn::tool_call("again", "create_ticket", ticket),
        MockTurn::text("The ticket may have been created. Please check before I try again."),
    ]);

    let desk = Surecall::http(&server.listen().await, Ledger::memory())
        .tool("create_ticket", Tool::write().timeout(Duration::from_secs(1)))
        .build()?;
    let agent = AgentBuilder::new(model.clone()).dynamic_tools(desk.rig_tools().await?).build();
    let answer = agent.prompt("Report that the printer jams.").max_turns(5).await?;
    desk.close().await;

    println!("the agent says: {answer}");
    println!("tickets created: {}", server.effects("create_ticket"));
    let last_request = serde_json::to_string(&model.requests().pop())?;
    assert!(last_request.contains("was not sent again"), "the model is told that its repeat was held");
    assert_eq!((server.calls("create_ticket"), server.effects("create_ticket")), (1, 1));
    Ok(())
}
