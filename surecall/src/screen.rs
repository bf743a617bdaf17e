//! What is read from a request before it is given a stack.

use std::borrow::Cow;

use surecall_health_core::{Call, Kind, mcp, meta, text};

/// The tool that a `tools/call` names, unless a server could read the call otherwise than the stack does.
pub(crate) fn tool_of(call: &Call) -> Result<Cow<'_, str>, String> {
    if !matches!(call.kind(), Kind::Request(_)) {
        Err("a tools/call needs an id, or nobody would hear its verdict".into())
    } else if let Some(key) = mcp::miscased_arguments(call.params()) {
        Err(format!("the params have `{}` where `arguments` is meant", text::one_line(&key)))
    } else if !call.arguments().is_object() {
        Err("the arguments must be a JSON object".into())
    } else {
        call.tool_name().ok_or_else(|| "a tools/call needs the tool's `name`".into())
    }
}

/// Takes the user and the run from `_meta`, unless the caller has set them.
pub(crate) fn identify(mut call: Call) -> Call {
    let Some(meta) = call.params().object("_meta") else { return call };
    let read = |key| {
        meta.get(key).filter(|it| !it.is_null()).map(|it| it.as_text().unwrap_or(it.raw().into()).into())
    };
    let caller = call.caller_mut();
    caller.user = caller.user.take().or_else(|| read(meta::USER));
    caller.run = caller.run.take().or_else(|| read(meta::RUN));
    call
}

/// The requests of MCP that can be sent twice. A method that is not known here is never resent.
pub(crate) fn is_harmless(method: &str) -> bool {
    matches!(
        method,
        "initialize"
            | "server/discover"
            | "ping"
            | "completion/complete"
            | "logging/setLevel"
            | "tools/list"
            | "prompts/list"
            | "prompts/get"
            | "tasks/get"
            | "tasks/list"
            | "tasks/result"
            | "resources/list"
            | "resources/templates/list"
            | "resources/read"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "subscriptions/listen"
    )
}
