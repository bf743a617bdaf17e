//! W3C trace context in a call's `_meta`.

use std::collections::HashMap;

use opentelemetry::{propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use surecall_health_core::Call;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes `span` a child of the context that `call` carries, and has the call carry the span's instead.
///
/// If spans are not exported, the call stays as it is, so the caller's trace is not broken.
pub(crate) fn propagate(span: &Span, mut call: Call) -> Call {
    let propagator = TraceContextPropagator::new();
    let carried = |key: &str| Some((key.to_owned(), call.meta(key)?.as_text()?.into_owned()));
    let incoming: HashMap<_, _> = propagator.fields().filter_map(carried).collect();
    let parent = propagator.extract_with_context(&opentelemetry::Context::new(), &incoming);
    if parent.span().span_context().is_valid() && span.set_parent(parent).is_err() {
        return call;
    }

    let mut outgoing = HashMap::new();
    propagator.inject_context(&span.context(), &mut outgoing);
    for (key, value) in outgoing.into_iter().filter(|(_, value)| !value.is_empty()) {
        call = call.with_meta(&key, value.as_str());
    }
    call
}
