//! An agent migrates a real SQLite database, and a person approves exactly what runs.
//!
//! `cargo run -p surecall-examples --example migration`

use std::{
    error::Error,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::Connection;
use serde_json::{Value, json};
use surecall::{
    Code, Json, Ledger, Outcome, Status, Surecall, Tool,
    gate::{Decision, Field, Reviewer, Rule, StateRead},
    verifiers::{Expect, ReadBack},
};
use surecall_testkit::{MockServer, MockTool, Script};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("shop.db");
    let database = Connection::open(&file)?;
    database.execute_batch("CREATE TABLE migrations (name TEXT); CREATE TABLE orders (id INTEGER)")?;
    let server = database_server(&file);

    // The grant is bound to a digest of the arguments, and to the schema's version.
    let rule = Rule::tools(["migrate"])
        .state(StateRead::new("schema_version", json!({}), "/structuredContent/version".parse()?)?)
        .show(Field::Target, "/name".parse()?)
        .show(Field::Action, "/sql".parse()?)
        .describe(Field::Reversibility, "only from a backup");
    let recorded = ReadBack::new("find_migration", json!({"name": "{/arguments/name}"}))?
        .expect(Expect::new().equals("/structuredContent/applied", true)?);
    let agent = Surecall::http(server.listen().await, Ledger::open(folder.path().join("state"))?)
        .name("shop")
        .agent("deploy-bot")
        .tool("migrate", Tool::write().timeout(Duration::from_secs(2)).verify(recorded))
        .approval(rule)
        .connect()
        .await?;
    let migration = |sql| json!({"name": "0007_add_status", "sql": sql});

    println!("1. The agent proposes a migration, and a person approves it.\n");
    let first = agent.call("migrate", migration("ALTER TABLE orders ADD status TEXT")).await;
    review(&agent, &first).await?;

    println!("2. The agent rewrites it. That approval does not cover the new text.\n");
    let second = agent.call("migrate", migration("ALTER TABLE orders ADD status TEXT DEFAULT 'new'")).await;
    review(&agent, &second).await?;
    let checkpoint = agent.checkpoint(&second).ok_or("the call should wait")?;

    println!("3. Someone else changes the schema first, so it goes back to review.\n");
    database.execute_batch("CREATE TABLE coupons (code TEXT)")?;
    review(&agent, &agent.resume(&checkpoint).await).await?;
    assert_eq!(server.calls("migrate"), 0);

    println!("4. It runs and commits, and the answer never comes. The migration record is read.\n");
    server.once("migrate", Script::hang().after_commit());
    for _ in 0..2 {
        let outcome = agent.resume(&checkpoint).await;
        println!("{}\n", outcome.for_model());
        assert_eq!(outcome.verdict().status, Status::Verified);
    }
    let applied: i64 = database.query_row("SELECT COUNT(*) FROM migrations", [], |row| row.get(0))?;
    assert_eq!((server.calls("migrate"), applied), (1, 1));
    database.execute("INSERT INTO orders (id, status) VALUES (1, 'paid')", [])?;
    println!("It was sent once, and applied once.");
    agent.close().await;
    Ok(())
}

/// What a person does with `surecall approvals review`.
async fn review(agent: &Surecall, outcome: &Outcome) -> Result<()> {
    assert_eq!(outcome.verdict().code, Some(Code::ApprovalPending));
    let checkpoint = agent.checkpoint(outcome).ok_or("the call should wait")?;
    let approvals = agent.ledger().approvals();
    let request = approvals.get(checkpoint.approval()).await?;
    println!("{request}\n");
    let decision = Decision::approve(Reviewer::new("dana")).having_seen(request.fingerprint());
    approvals.decide(&request.id, decision).await?;
    Ok(())
}

/// An MCP server whose three tools work on the database in `file`.
fn database_server(file: &Path) -> MockServer {
    type Work = fn(&mut Connection, &Value) -> rusqlite::Result<Value>;
    let on_file = |work: Work| {
        let file = PathBuf::from(file);
        move |arguments: &Json| {
            let arguments = arguments.decode().expect("the arguments are an object");
            Connection::open(&file).and_then(|mut it| work(&mut it, &arguments)).expect("the database works")
        }
    };
    let version = on_file(|database, _| {
        database.query_row("PRAGMA schema_version", [], |row| Ok(json!({"version": row.get::<_, i64>(0)?})))
    });
    let find = on_file(|database, arguments| {
        let mut named = database.prepare("SELECT 1 FROM migrations WHERE name = ?1")?;
        Ok(json!({"applied": named.exists([arguments["name"].as_str()])?}))
    });
    let migrate = on_file(|database, arguments| {
        let transaction = database.transaction()?;
        transaction.execute_batch(arguments["sql"].as_str().unwrap_or_default())?;
        transaction.execute("INSERT INTO migrations VALUES (?1)", [arguments["name"].as_str()])?;
        transaction.commit().map(|()| json!({"applied": true}))
    });
    MockServer::new()
        .with_tool(MockTool::read("schema_version").returning(version))
        .with_tool(MockTool::read("find_migration").returning(find))
        .with_tool(MockTool::write("migrate").returning(migrate))
}
