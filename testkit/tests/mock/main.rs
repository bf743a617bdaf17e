//! The mock does what its scripts say, and counts truly, on each transport.

mod http;
mod memory;
mod oauth;
mod stdio;
