//! Health events: one for each attempt.
