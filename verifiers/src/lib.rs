//! Verifiers look at the destination of a tool call and say: present, absent, or cannot tell.

mod verifier;

pub use verifier::{Anchor, Probe, Verifier};
