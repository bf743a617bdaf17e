//! Runnable examples of surecall.
