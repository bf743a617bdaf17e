//! Adds the token, and refreshes it once.
