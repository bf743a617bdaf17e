//! Verifiers that look at the destination of a tool call.
