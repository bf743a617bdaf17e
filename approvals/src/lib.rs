//! Human approvals as a pure state machine.
