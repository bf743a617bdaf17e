//! The error of a JSON-RPC response.

use std::{borrow::Cow, fmt};

use crate::Object;

/// A JSON-RPC error object, with any members that the server added.
#[derive(Clone, PartialEq, Eq)]
pub struct RpcError(pub Object);

#[allow(missing_docs, reason = "the codes are those of JSON-RPC and MCP")]
impl RpcError {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
}

impl RpcError {
    /// An error with no `data`.
    pub fn new(code: i64, message: &str) -> Self {
        Self(Object::new().with("code", code).with("message", message))
    }

    /// The error's code, if it is an integer.
    pub fn code(&self) -> Option<i64> {
        self.0.get("code")?.as_i64()
    }

    /// The server's words.
    pub fn message(&self) -> Cow<'_, str> {
        self.0.text("message").unwrap_or_default()
    }
}

/// Leaves out the message, which may quote the arguments.
impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RpcError").field(&self.code()).finish()
    }
}
