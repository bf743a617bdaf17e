//! One module for each section of the console.

pub(super) mod approvals;
pub(super) mod audit;
pub(super) mod charts;
pub(super) mod incidents;
pub(super) mod operations;

/// A reason that was typed into a form, unless it was left blank.
fn given(reason: &str) -> Option<String> {
    Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty())
}
