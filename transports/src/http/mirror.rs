//! The headers in which revision 2026-07-28 repeats parts of a request, for gateways to route by.

use std::{borrow::Cow, collections::HashMap};

use arc_swap::ArcSwap;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use surecall_health_core::{Json, Object, text::one_line};

const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";

/// The arguments that each tool wants in headers, as learnt from the tool lists that pass by.
#[derive(Default)]
pub(super) struct Mirror(ArcSwap<HashMap<String, Vec<Parameter>>>);

#[derive(Clone)]
struct Parameter {
    header: HeaderName,
    path: Vec<String>,
}

pub(super) fn add_method(method: &str, headers: &mut HeaderMap) {
    headers.insert(METHOD, encode(method));
}

impl Mirror {
    pub(super) fn add_headers(&self, method: &str, params: &Object, headers: &mut HeaderMap) {
        add_method(method, headers);
        let name = match method {
            "tools/call" | "prompts/get" => params.text("name"),
            "resources/read" => params.text("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.text("taskId"),
            _ => None,
        };
        let Some(name) = name else { return };
        headers.insert(NAME, encode(&name));
        let tools = self.0.load();
        let parameters = tools.get(&*name).filter(|_| method == "tools/call");
        for Parameter { header, path } in parameters.into_iter().flatten() {
            let arguments = params.get("arguments").cloned();
            let value = arguments.and_then(|root| path.iter().try_fold(root, |value, key| value.get(key)));
            if let Some(text) = value.as_ref().and_then(plain) {
                headers.insert(header, encode(&text));
            }
        }
    }

    /// Notes the annotations in one page of `tools/list`, and takes out the tools whose own are invalid.
    pub(super) fn learn(&self, page: &mut Object) {
        let Some(tools) = page.get("tools") else { return };
        if self.0.load().is_empty() && !tools.raw().contains(ANNOTATION) {
            return;
        }
        let Some(mut tools) = tools.as_array() else { return };
        let (listed, mut learnt) = (tools.len(), Vec::new());
        tools.retain(|tool| {
            let tool = tool.as_object().unwrap_or_default();
            let name = tool.text("name").unwrap_or_default().into_owned();
            let found = parameters(tool.get("inputSchema"));
            if let Err(reason) = found {
                tracing::warn!(tool = one_line(&name), "the tool is left out: an {ANNOTATION} {reason}");
            }
            found.map(|found| learnt.push((name, found))).is_ok()
        });
        self.0.rcu(|known| {
            let mut known = HashMap::clone(known);
            known.extend(learnt.iter().cloned());
            known.retain(|_, parameters| !parameters.is_empty());
            known
        });
        if tools.len() < listed {
            page.set("tools", Json::from_iter(tools));
        }
    }
}

fn parameters(schema: Option<&Json>) -> Result<Vec<Parameter>, &'static str> {
    let mut found = Vec::new();
    if let Some(schema) = schema.filter(|schema| schema.raw().contains(ANNOTATION)) {
        collect(&schema.decode().map_err(|_| "is in a schema that cannot be read")?, &[], &mut found)?;
    }
    Ok(found)
}

fn collect(schema: &Value, path: &[String], found: &mut Vec<Parameter>) -> Result<(), &'static str> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let name = value.as_str().filter(|name| !name.is_empty());
                let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
                let header = header.ok_or("is not a header name")?;
                if path.is_empty() || !is_primitive(&schema["type"]) {
                    return Err("is not on a string, integer or boolean");
                }
                if found.iter().any(|other| other.header == header) {
                    return Err("is used twice");
                }
                found.push(Parameter { header, path: path.to_vec() });
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    collect(property, &[path, std::slice::from_ref(name)].concat(), found)?;
                }
            }
            _ if hides_annotation(keyword, value) => return Err("is not reached through properties alone"),
            _ => {}
        }
    }
    Ok(())
}

fn is_primitive(kind: &Value) -> bool {
    match kind {
        Value::Array(kinds) => kinds.iter().all(|kind| kind == "null" || is_primitive(kind)),
        kind => matches!(kind.as_str(), Some("string" | "integer" | "boolean")),
    }
}

fn hides_annotation(keyword: &str, value: &Value) -> bool {
    match value {
        // These hold data, not schemas.
        _ if matches!(keyword, "const" | "default" | "enum" | "examples") => false,
        Value::Object(members) => members.iter().any(|(keyword, value)| hides_annotation(keyword, value)),
        Value::Array(items) => items.iter().any(|item| hides_annotation("", item)),
        _ => keyword == ANNOTATION,
    }
}

fn plain(value: &Json) -> Option<Cow<'_, str>> {
    value.as_text().or_else(|| (value.is_number() || value.as_bool().is_some()).then(|| value.raw().into()))
}

/// The text itself if a header carries it unchanged, and otherwise in MCP's Base64 form.
fn encode(text: &str) -> HeaderValue {
    let is_safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_safe {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", BASE64_STANDARD.encode(text)))
    };
    value.expect("both forms are printable ASCII")
}
