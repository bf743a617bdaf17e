//! A tool's output as an MCP result.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::json;
use surecall_health_core::{Attempt, Json, Object};

pub(super) fn text(text: &str) -> Json {
    Object::new().with("type", "text").with("text", text).into()
}

/// A success with this output. A JSON object is also the `structuredContent`, digit for digit.
pub(super) fn success(output: Bytes, media_type: Option<&str>) -> Object {
    let media_type = media_type.unwrap_or("application/octet-stream");
    let content = match (std::str::from_utf8(&output), media_type.split('/').next()) {
        (Ok(output), _) => text(output),
        (_, Some("text")) => text(&String::from_utf8_lossy(&output)),
        (_, Some(kind @ ("image" | "audio"))) => {
            json!({"type": kind, "mimeType": media_type, "data": BASE64_STANDARD.encode(&output)}).into()
        }
        _ => {
            let blob = BASE64_STANDARD.encode(&output);
            json!({"type": "resource", "resource": {"uri": "surecall:output", "mimeType": media_type, "blob": blob}}).into()
        }
    };
    let result = Object::new().with("content", Json::from_iter([content]));
    match Json::parse(output) {
        Ok(structured) if structured.is_object() => result.with("structuredContent", structured),
        _ => result,
    }
}

/// The tool ran, and says that it failed.
pub(super) fn tool_error(words: &str) -> Attempt {
    Attempt::answered(Ok(Object::new()
        .with("content", Json::from_iter([text(words)]))
        .with("isError", Json::TRUE)))
}
