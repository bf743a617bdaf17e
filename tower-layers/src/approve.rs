//! Holds a gated call until a person approves it.
