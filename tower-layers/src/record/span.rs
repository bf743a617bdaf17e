//! The span of a call, named as OpenTelemetry's conventions for MCP say.

use std::borrow::Cow;

use surecall_health_core::{
    Status,
    event::{Event, Origin, Outcome, Stage},
};
use tracing::{Span, field::Empty};

pub(super) fn open(origin: &Origin) -> Span {
    tracing::info_span!(
        target: "surecall",
        "tools/call",
        otel.name = format_args!("tools/call {}", origin.tool),
        otel.kind = "client",
        otel.status_code = Empty,
        mcp.method.name = "tools/call",
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = &*origin.tool,
        gen_ai.agent.name = &*origin.agent,
        error.type = Empty,
        rpc.status_code = Empty,
        surecall.server = &*origin.server,
        surecall.run = origin.run.as_deref(),
        surecall.status = Empty,
        surecall.layer = Empty,
        surecall.code = Empty,
        surecall.effect = Empty,
        surecall.attempts = Empty,
        surecall.operation = Empty,
    )
}

/// Logs `event`, and makes the last of a call the fields of its `span`.
pub(super) fn note(span: &Span, event: &Event) {
    let outcome = &event.outcome;
    tracing::debug!(
        target: "surecall",
        parent: span,
        stage = outcome.stage.as_str(),
        attempt = outcome.attempt,
        status = outcome.status.as_str(),
        cause = outcome.cause.as_deref(),
        "health event",
    );
    if span.is_disabled() || outcome.stage == Stage::Retried {
        return;
    }
    let error = error_type(outcome);
    tracing::record_all!(
        span,
        otel.status_code = error.as_ref().map(|_| "error"),
        error.type = error.as_deref(),
        rpc.status_code = outcome.rpc_code.map(|code| code.to_string()),
        surecall.status = outcome.status.as_str(),
        surecall.layer = outcome.layer.map(|layer| layer.as_str()),
        surecall.code = outcome.code.map(|code| code.as_str()),
        surecall.effect = outcome.effect.as_str(),
        surecall.attempts = i64::from(outcome.attempt),
        surecall.operation = event.operation.as_deref(),
    );
}

/// OpenTelemetry's `error.type` of a call that failed or is uncertain: the JSON-RPC code, else the HTTP
/// status, else surecall's own code, which for a result with `isError` is `tool_error`.
pub fn error_type(outcome: &Outcome) -> Option<Cow<'static, str>> {
    let code = outcome.code.filter(|_| matches!(outcome.status, Status::Failed | Status::Uncertain))?;
    let number = outcome.rpc_code.or(outcome.http_status.map(i64::from));
    Some(number.map_or(code.as_str().into(), |number| number.to_string().into()))
}
