//! The whole stack against a mock server that counts what really happened.

mod answers;
mod config;
mod outcomes;
mod repeats;
mod tools;
mod writes;

use std::time::Duration;

use serde_json::{Value, json};
use surecall::{
    Builder, Call, Ledger, Outcome, Surecall, Tool,
    verifiers::{Expect, ReadBack},
};
use surecall_testkit::MockServer;

const SECOND: Duration = Duration::from_secs(1);
const CREATE: &str = "create_ticket";

fn ticket() -> Value {
    json!({"title": "Printer jams", "floor": 3})
}

fn create() -> Call {
    Call::tool(CREATE, ticket())
}

/// A stack in front of `server` with no socket between, for tests on the paused clock.
fn in_memory(server: &MockServer) -> Builder {
    Surecall::service(server.clone(), Ledger::memory()).timeout(10 * SECOND)
}

/// A help desk, and a stack in front of it with these settings for its write.
fn desk_with(tool: Tool) -> (MockServer, Surecall) {
    let server = MockServer::help_desk();
    let desk = in_memory(&server).tool(CREATE, tool).build().unwrap();
    (server, desk)
}

fn found() -> Expect {
    Expect::new().equals("/structuredContent/found", true).unwrap()
}

fn verified_by(expect: Expect) -> Tool {
    let lookup = ReadBack::new("find_ticket", json!({"title": "{/arguments/title}"})).unwrap();
    Tool::write().verify(lookup.expect(expect))
}

fn verified() -> Tool {
    verified_by(found())
}

fn keyed() -> Tool {
    Tool::write().idempotency_key("/arguments/request_id")
}

/// "status code effect".
fn told(outcome: &Outcome) -> String {
    let verdict = outcome.verdict();
    format!("{} {} {}", verdict.status, verdict.code.map_or("-", |code| code.as_str()), verdict.effect)
}
