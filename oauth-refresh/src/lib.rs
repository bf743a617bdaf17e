//! OAuth credentials with one refresh for all callers.
