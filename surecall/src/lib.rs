//! Guarded tool calls for AI agents: true verdicts, no accidental repeats.
