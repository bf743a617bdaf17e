//! A local command as a guarded tool. A value is one argument and never code, and an exit code other than 0
//! is a failure.

use std::error::Error;

use serde_json::json;
use surecall::{
    Code, Ledger, Surecall,
    endpoint::{Command, LocalTool},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let make = LocalTool::new("make_folder", Command::new(["mkdir", "--", "{/arguments/name}"])?)
        .description("Makes a folder.")
        .input_schema(json!({"properties": {"name": {"type": "string", "pattern": "^[^/]+$"}}}))?;
    let files = Surecall::local([make], Ledger::memory()).current_dir(folder.path()).connect().await?;

    files.call("make_folder", json!({"name": "a; touch b"})).await.into_result()?;
    assert!(folder.path().join("a; touch b").is_dir() && !folder.path().join("b").exists());

    for (name, code) in [("a; touch b", Code::ToolError), ("../outside", Code::InvalidParams)] {
        let outcome = files.call("make_folder", json!({"name": name})).await;
        println!("{}\n", outcome.for_model());
        assert_eq!(outcome.verdict().code, Some(code));
    }
    Ok(())
}
