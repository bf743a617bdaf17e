//! The shared types and pure decisions of surecall.
