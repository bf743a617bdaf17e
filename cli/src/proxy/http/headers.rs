//! Checks that a request's headers say what its body says, since gateways route by the one and we act on the other.

use http::{HeaderMap, HeaderName, StatusCode, header};
use surecall::{
    Code, Json, Object,
    endpoint::wire::{decode_header, standard_headers, unsupported_version},
    health::{Frame, Message, RpcError},
};

use super::response::Refusal;
use crate::proxy::dialect::{self, CANCELLED, CLIENT_CAPABILITIES, Era, LEGACY_VERSIONS, MODERN_VERSION};

const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(super) fn takes_events(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(header::ACCEPT).iter().filter_map(|it| it.to_str().ok()).peekable();
    accepted.peek().is_none() || accepted.any(|it| it.contains("text/event-stream") || it.contains("*/*"))
}

/// Clients of earlier revisions stumble over the empty event that makes a stream resumable.
pub(super) fn can_resume(headers: &HeaderMap) -> bool {
    text(headers, &VERSION) == Some("2025-11-25")
}

pub(super) fn is_cancellation(frame: &Frame) -> bool {
    matches!(frame, Frame::Single(Ok(Message::Notification { method, .. })) if method == CANCELLED)
}

/// Refuses a GET or DELETE in a revision that is not known.
pub(super) fn check_version(headers: &HeaderMap) -> Result<(), Refusal> {
    match text(headers, &VERSION).filter(|it| *it != MODERN_VERSION && !LEGACY_VERSIONS.contains(it)) {
        Some(version) => Err(Refusal::with(StatusCode::BAD_REQUEST, unsupported_version(version))),
        None => Ok(()),
    }
}

/// The era of a POST, unless it is one that must be refused.
pub(super) fn check(headers: &HeaderMap, frame: &Frame) -> Result<Era, Refusal> {
    let bad = |error| Refusal::with(StatusCode::BAD_REQUEST, error);
    let version = text(headers, &VERSION);
    let is_legacy = version.is_none_or(|version| LEGACY_VERSIONS.contains(&version));
    match frame {
        Frame::Single(Err(invalid)) if invalid.has_method || invalid.id.is_none() => {
            let id = invalid.id.clone().filter(|id| id.is_string() || id.is_number());
            Err(bad(dialect::unreadable(invalid)).of(&id.unwrap_or(Json::NULL)))
        }
        Frame::Single(Ok(Message::Request { id, method, params })) => {
            let is_greeting = method == dialect::INITIALIZE && dialect::version(params).is_none();
            if is_greeting || (is_legacy && Era::of(method, params) == Era::Legacy) {
                return Ok(Era::Legacy);
            }
            check_modern(headers, method, params).map(|()| Era::Modern).map_err(|refusal| refusal.of(id))
        }
        _ if is_legacy => Ok(Era::Legacy),
        Frame::Single(Ok(Message::Notification { .. })) if version == Some(MODERN_VERSION) => Ok(Era::Modern),
        _ if version == Some(MODERN_VERSION) => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "in this revision a body is one request or notification",
        )),
        _ => Err(bad(unsupported_version(version.unwrap_or_default()))),
    }
}

fn check_modern(headers: &HeaderMap, method: &str, params: &Object) -> Result<(), Refusal> {
    let bad = |error| Err(Refusal::with(StatusCode::BAD_REQUEST, error));
    let invalid = |rpc_code, cause: &str| dialect::refusal(rpc_code, Code::InvalidRequest, cause);
    let meta = params.object("_meta").unwrap_or_default();
    let (Some(version), Some(_)) = (meta.text(dialect::VERSION), meta.get(CLIENT_CAPABILITIES)) else {
        check_version(headers)?;
        let cause = "`_meta` must hold the protocol version and the client's capabilities";
        return bad(invalid(RpcError::INVALID_PARAMS, cause));
    };
    for (header, expected) in [(VERSION, version.clone())].into_iter().chain(standard_headers(method, params))
    {
        // Only a name may be in Base64. A gateway does not look for that in the others.
        let is_readable = header == "mcp-name" || text(headers, &header) == Some(&*expected);
        if !is_readable || decode_header(headers, &header) != Some(expected) {
            return Err(mismatch(&header));
        }
    }
    if version != MODERN_VERSION {
        return bad(unsupported_version(&version));
    }
    if method == dialect::INITIALIZE {
        let error = invalid(RpcError::METHOD_NOT_FOUND, "this revision has no `initialize`");
        return Err(Refusal::with(StatusCode::NOT_FOUND, error));
    }
    Ok(())
}

/// Checks the headers in which a tool's arguments are repeated.
pub(super) fn check_mirrored(
    headers: &HeaderMap,
    expected: Vec<(HeaderName, Option<Json>)>,
) -> Result<(), Refusal> {
    for (name, argument) in expected {
        let agrees = match (argument, decode_header(headers, &name)) {
            (None, _) => !headers.contains_key(&name),
            (Some(_), None) => false,
            (Some(argument), Some(text)) if argument.is_string() => argument.as_text() == Some(text),
            (Some(argument), Some(text)) => text.parse().is_ok_and(|it: Json| it.same_value(&argument)),
        };
        if !agrees {
            return Err(mismatch(&name));
        }
    }
    Ok(())
}

fn mismatch(header: &HeaderName) -> Refusal {
    let cause = format!("the header {header} is missing, or is not what the body says");
    Refusal::with(
        StatusCode::BAD_REQUEST,
        dialect::refusal(RpcError::HEADER_MISMATCH, Code::InvalidRequest, &cause),
    )
}
