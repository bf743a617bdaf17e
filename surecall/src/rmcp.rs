//! surecall with the official Rust SDK.
