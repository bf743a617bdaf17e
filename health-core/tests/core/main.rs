//! The pure decisions, one table for each.

mod messages;
mod repeats;
mod verdicts;
