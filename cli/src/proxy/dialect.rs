//! What the proxy says in its own words, in either era of MCP. Nothing here does I/O.

use bytes::Bytes;
pub(super) use surecall::health::mcp::{
    LEGACY_VERSIONS, MODERN_VERSION,
    key::{CLIENT_CAPABILITIES, SERVER_INFO, SUBSCRIPTION, VERSION},
    method::{
        ACKNOWLEDGED, CANCELLED, DISCOVER, INITIALIZE, INITIALIZED, LISTEN, PING, PROGRESS, TOOLS_CALL,
        TOOLS_CHANGED,
    },
};
use surecall::{
    Code, Json, Object, Reply, Verdict,
    endpoint::wire::Remnant,
    health::{Answer, Body, Frame, InvalidMessage, JsonError, RpcError, meta},
};

/// The lists that a server can say have changed.
pub(super) const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Era {
    /// Up to 2025-11-25: `initialize` opens a session, in which the server may send requests.
    Legacy,
    /// From 2026-07-28: every request stands alone.
    Modern,
}

impl Era {
    /// The era that a request is written in.
    pub(super) fn of(method: &str, params: &Object) -> Self {
        match method {
            INITIALIZE => Self::Legacy,
            DISCOVER | LISTEN => Self::Modern,
            _ if version(params).is_some() => Self::Modern,
            _ => Self::Legacy,
        }
    }

    /// Makes a result valid in this era.
    pub(super) fn complete(self, result: &mut Object) {
        if self == Self::Modern && result.get("resultType").is_none() {
            result.set("resultType", "complete");
        }
    }

    /// A result that holds only for now, and only for this client.
    pub(super) fn fleeting(self, result: Object) -> Object {
        match self {
            Self::Legacy => result,
            Self::Modern => {
                result.with("resultType", "complete").with("ttlMs", 0).with("cacheScope", "private")
            }
        }
    }
}

/// The revision that a modern request names.
pub(super) fn version(params: &Object) -> Option<Json> {
    params.get("_meta").filter(|meta| meta.raw().contains("protocolVersion"))?.get(VERSION)
}

/// Reads what a client sent. A broken message keeps its id wherever that can be found.
pub(super) fn parse(bytes: Bytes) -> Frame {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).map_or(bytes.clone(), |rest| bytes.slice_ref(rest));
    let mut frame = Frame::parse(bytes.clone());
    if let Frame::Single(Err(invalid @ InvalidMessage { id: None, .. })) = &mut frame {
        invalid.id = Remnant::of(&bytes).id;
    }
    frame
}

/// Asks a modern client for input. It sends the call again with the answers and `state`.
pub(super) fn input_required(requests: Object, state: &str) -> Reply {
    let result = Object::new().with("resultType", "input_required").with("inputRequests", requests);
    let mut reply = Reply::not_sent(Code::InputRequired, "the call needs input");
    reply.body = Body::Result(result.with("requestState", state));
    reply
}

pub(super) fn list_changed(list: &str) -> String {
    format!("notifications/{list}/list_changed")
}

/// The answer to a request other than `tools/call`: the server's own, if it gave one.
pub(super) fn passed(reply: Reply) -> Answer {
    match reply.body {
        Body::Result(result) => Ok(result),
        Body::Error(error) => Err(error),
        _ => Err(explained(RpcError::INTERNAL_ERROR, &trouble(&reply), &reply.verdict)),
    }
}

/// Why there is no answer, with the last words of the server if it left any.
pub(super) fn trouble(reply: &Reply) -> String {
    let cause = reply.verdict.cause.as_deref().unwrap_or("the server did not answer");
    match &reply.body {
        Body::Fault(fault) if let Some(said) = &fault.said => format!("{cause}: {said}"),
        _ => cause.into(),
    }
}

/// The error for a request that the proxy did not send.
pub(super) fn refusal(rpc_code: i64, code: Code, cause: &str) -> RpcError {
    explained(rpc_code, cause, &Verdict::not_sent(code, cause))
}

pub(super) fn too_large(limit: usize) -> RpcError {
    let cause = format!("the message is over the limit of {limit} bytes");
    refusal(RpcError::INVALID_REQUEST, Code::TooLarge, &cause)
}

/// The error for a message that cannot be read.
pub(super) fn unreadable(invalid: &InvalidMessage) -> RpcError {
    let code = if invalid.json == Some(JsonError::TooDeep) { Code::TooLarge } else { Code::InvalidRequest };
    let rpc_code = invalid.to_error().code().unwrap_or(RpcError::INVALID_REQUEST);
    refusal(rpc_code, code, &format!("the message was refused: {invalid}"))
}

fn explained(rpc_code: i64, message: &str, verdict: &Verdict) -> RpcError {
    let RpcError(error) = RpcError::new(rpc_code, &format!("[surecall] {message}"));
    RpcError(error.with("data", Object::new().with(meta::VERDICT, verdict.to_json())))
}
