//! Each verifier, against a destination that holds the outcome and one that does not.

mod combine;
#[cfg(unix)]
mod command;
mod expect;
mod file;
mod http;
mod read_back;

use serde_json::Value;
use surecall_health_core::{Call, Finding, Json, Timestamp};
use surecall_verifiers::{Probe, Verifier};

/// A call that began just now, and whose reply is lost.
fn lost(arguments: Value) -> Probe {
    Probe::new(Call::tool("write", arguments), None, Timestamp::now())
}

/// A call that began just now, and reported `result`.
fn answered(arguments: Value, result: Value) -> Probe {
    let mut probe = lost(arguments);
    probe.result = Json::from(result).as_object();
    probe
}

/// What `verifier` finds, as a line that a table can hold.
async fn look(verifier: &impl Verifier, probe: &Probe) -> String {
    match verifier.look(probe).await {
        Finding::Present(seen) => format!("present by {} ({})", seen.method, seen.confidence),
        Finding::Plausible(seen) => format!("plausible by {} ({})", seen.method, seen.confidence),
        Finding::Partial(what) => format!("partial: {what}"),
        Finding::CannotTell(why) => format!("cannot tell: {why}"),
        Finding::Absent => "absent".into(),
        other => panic!("unknown finding {other:?}"),
    }
}

#[track_caller]
fn assert_starts(found: &str, start: &str, row: impl std::fmt::Debug) {
    assert!(found.starts_with(start), "{row:?}: expected {start:?}, found {found:?}");
}

type Outcome = Result<(), Box<dyn std::error::Error>>;
