//! The real binary on a durable state: killed, restarted and shared.
//!
//! Every test runs on SQLite, and on Postgres too when `SURECALL_TEST_POSTGRES` holds a server's URL,
//! as it does under `tests/postgres/run`.

mod commands;
mod fleet;
mod kills;
mod site;
mod stores;
mod stories;
mod tally;
mod team;
