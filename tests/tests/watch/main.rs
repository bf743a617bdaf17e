//! Incidents, notices, the breaker and the rig adapter, through the public API.

mod incidents;
mod notices;
mod rig;

use std::time::Duration;

use surecall::{Builder, Ledger, RetryPolicy, Surecall};
use surecall_testkit::MockServer;

const ONCE: RetryPolicy = RetryPolicy { attempts: 1, deadline: Duration::from_secs(45) };

/// The stack over `desk`, with no retries.
fn guard(desk: &MockServer, ledger: &Ledger) -> Builder {
    Surecall::service(desk.clone(), ledger.clone()).name("desk").agent("bot").retry(ONCE)
}
