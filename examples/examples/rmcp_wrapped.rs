//! The stack above an rmcp client. A reply is lost after the commit, and the ticket is found, not sent again.

use std::error::Error;

use rmcp::{
    ServiceExt,
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::json;
use surecall::{
    Ledger, Surecall, Tool,
    rmcp::Rmcp,
    verifiers::{Expect, ReadBack},
};
use surecall_testkit::{MockServer, Script};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = MockServer::help_desk();
    server.once("create_ticket", Script::reset().after_commit());

    let config = StreamableHttpClientTransportConfig::with_uri(server.listen().await);
    let client =
        Rmcp::over_http(config, |config| ().serve(StreamableHttpClientTransport::from_config(config)));
    let ticket_exists = ReadBack::new("find_ticket", json!({"title": "{/arguments/title}"}))?
        .expect(Expect::new().equals("/structuredContent/found", true)?);
    let desk = Surecall::rmcp(client, Ledger::memory())
        .tool("create_ticket", Tool::write().verify(ticket_exists))
        .connect()
        .await?;

    let outcome = desk.call("create_ticket", json!({"title": "Printer jams"})).await;
    println!("{}", outcome.for_model());
    assert!(outcome.into_result()?.is_verified());
    assert_eq!((server.calls("create_ticket"), server.effects("create_ticket")), (1, 1));
    Ok(())
}
