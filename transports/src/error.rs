//! Bad settings, and the faults that every transport can meet.

use surecall_health_core::{Code, Fault, InvalidMessage, JsonError, Pointer, TemplateError};

pub(crate) const SEVERAL_HOSTS: &str =
    "credentials for all tools need REST tools on exactly one host; give each host a server of its own";

/// A transport cannot be set up as asked. The message never quotes a URL or a header's value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The URL cannot be read.
    #[error("the URL is not valid ({0}); write it in full, as in https://example.com/mcp")]
    Url(#[from] url::ParseError),
    /// The URL is well-formed, and HTTP cannot carry it.
    #[error("the URL is too long, or has a character that must be percent-encoded")]
    UnsendableUrl,
    /// The URL is not for HTTP.
    #[error("the URL must start with https:// or http://")]
    Scheme,
    /// A header's name or value has characters that HTTP does not allow.
    #[error("the header {0:?} has a character that HTTP does not allow, such as a line break")]
    Header(String),
    /// Credentials would cross the network in the clear.
    #[error("headers and passwords are sent only over https:// or to this machine; use an https:// URL")]
    Insecure,
    /// A URL, body, command or input is not a usable template.
    #[error(transparent)]
    Template(#[from] TemplateError),
    /// A REST tool's method is not one of HTTP's.
    #[error("{0:?} is not an HTTP method; use GET, HEAD, POST, PUT, PATCH or DELETE")]
    Method(String),
    /// A tool's schema is not a JSON Schema for an object.
    #[error("the schema is not valid: {0}")]
    Schema(String),
    /// A tool has an idempotency key that nothing passes on to it.
    #[error("the idempotency key at {0} never reaches the tool; make it an argument that the tool uses")]
    UnusedKey(Pointer),
    /// Credentials for all tools would go to more than one host.
    #[error("{SEVERAL_HOSTS}")]
    SeveralHosts,
}

pub(crate) fn too_large(limit: usize) -> Fault {
    Fault::new(Code::TooLarge, format!("the reply is over the limit of {limit} bytes (max_message_size)"))
}

pub(crate) fn unreadable(invalid: &InvalidMessage) -> Fault {
    let code = if invalid.json == Some(JsonError::TooDeep) { Code::TooLarge } else { Code::NoAnswer };
    Fault::new(code, format!("the reply cannot be read as JSON-RPC: {invalid}"))
}

pub(crate) fn cancelled() -> Fault {
    Fault::new(Code::Cancelled, "the caller cancelled")
}

pub(crate) fn closed() -> Fault {
    Fault::new(Code::Unavailable, "the transport was closed")
}
