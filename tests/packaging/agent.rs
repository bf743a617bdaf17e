//! A user's crate, for `check`. Its arguments are the filesystem server and the folder that it serves.

use serde_json::json;
use surecall::{Ledger, Status, Surecall, Tool, verifiers::File};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server: Vec<_> = std::env::args().skip(1).collect();
    let written = File::new(&server[1], "{/arguments/path}")?.content("{/arguments/content}")?;
    let files = Surecall::stdio(server, Ledger::open("state")?)
        .tool("write_file", Tool::write().verify(written))
        .connect()
        .await?;

    let outcome = files.call("write_file", json!({"path": "b", "content": "Hello."})).await;
    files.close().await;
    assert_eq!(outcome.verdict().status, Status::Verified, "{}", outcome.verdict());
    Ok(())
}
