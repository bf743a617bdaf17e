//! The parts of MCP's transports that both ends need, for a program that also serves, as the proxy does.

mod lines;
mod mirror;

pub use self::{
    lines::{Line, Lines, Remnant},
    mirror::{Mirror, decode_header, standard_headers},
};
pub use crate::mcp::era::unsupported_version;
