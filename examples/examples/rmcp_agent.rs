//! An rmcp agent that asks again when a call fails, and a server that commits and then loses its reply.
//! Only the transport differs between the two runs.

use std::error::Error;

use rmcp::{
    Peer, RoleClient, ServiceExt, model::CallToolRequestParams, object,
    transport::StreamableHttpClientTransport,
};
use surecall::{Ledger, Surecall};
use surecall_testkit::{MockServer, Script};

async fn agent(client: &Peer<RoleClient>) {
    let request =
        CallToolRequestParams::new("create_ticket").with_arguments(object!({"title": "Printer jams"}));
    for _ in 0..3 {
        if client.call_tool(request.clone()).await.is_ok_and(|result| result.is_error != Some(true)) {
            return;
        }
    }
}

async fn flaky_desk() -> (MockServer, String) {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::reset().after_commit());
    let url = desk.listen().await;
    (desk, url)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let (desk, url) = flaky_desk().await;
    let transport = StreamableHttpClientTransport::from_uri(url);
    agent(&*().serve(transport).await?).await;
    println!("rmcp alone:    {} tickets", desk.effects("create_ticket"));
    assert_eq!(desk.effects("create_ticket"), 2);

    let (desk, url) = flaky_desk().await;
    let transport = Surecall::http(url, Ledger::memory()).build()?.into_rmcp();
    agent(&*().serve(transport).await?).await;
    println!("with surecall: {} ticket", desk.effects("create_ticket"));
    assert_eq!(desk.effects("create_ticket"), 1);
    Ok(())
}
