//! The headers in which revision 2026-07-28 repeats parts of a request, for gateways to route by.

use std::{borrow::Cow, collections::HashMap};

use arc_swap::ArcSwap;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use surecall_health_core::{Json, Object, mcp::method::TOOLS_CALL, text::one_line};

const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";
/// Far more headers than any server takes.
const MOST_PARAMETERS: usize = 1024;

/// The arguments that each tool wants in headers, as learnt from the tool lists that pass by.
#[derive(Debug, Default)]
pub struct Mirror(ArcSwap<HashMap<String, Vec<Parameter>>>);

#[derive(Clone, Debug)]
struct Parameter {
    header: HeaderName,
    path: Vec<String>,
}

/// `Mcp-Method`, and `Mcp-Name` if the request has one, each with the text that it must carry.
pub fn standard_headers<'a>(
    method: &'a str,
    params: &'a Object,
) -> impl Iterator<Item = (HeaderName, Cow<'a, str>)> {
    let name = match method {
        TOOLS_CALL | "prompts/get" => params.text("name"),
        "resources/read" => params.text("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params.text("taskId"),
        _ => None,
    };
    [(METHOD, method.into())].into_iter().chain(name.map(|name| (NAME, name)))
}

impl Mirror {
    /// Each header that repeats an argument of this request, and the argument unless it is absent or `null`.
    pub fn arguments(&self, method: &str, params: &Object) -> Vec<(HeaderName, Option<Json>)> {
        let tools = self.0.load();
        let tool = (method == TOOLS_CALL && !tools.is_empty()).then(|| params.text("name")).flatten();
        let argument =
            |path: &[String]| path.iter().try_fold(params.get("arguments")?.clone(), |it, key| it.get(key));
        let parameters = tool.and_then(|tool| tools.get(&*tool)).into_iter().flatten();
        parameters.map(|it| (it.header.clone(), argument(&it.path).filter(|it| !it.is_null()))).collect()
    }

    pub(crate) fn add_headers(&self, method: &str, params: &Object, headers: &mut HeaderMap) {
        for (header, text) in standard_headers(method, params) {
            headers.insert(header, encode(&text));
        }
        for (header, argument) in self.arguments(method, params) {
            if let Some(text) = argument.as_ref().and_then(plain) {
                headers.insert(header, encode(&text));
            }
        }
    }

    /// Notes the annotations in one page of `tools/list`. If some are invalid, returns the other tools.
    pub fn learn(&self, page: &Object) -> Option<Json> {
        let tools = page.get("tools").filter(|it| !self.0.load().is_empty() || it.raw().contains(ANNOTATION));
        let mut tools = tools?.as_array()?;
        let (listed, mut learnt) = (tools.len(), Vec::new());
        tools.retain(|tool| {
            let tool = tool.as_object().unwrap_or_default();
            let name = tool.text("name").unwrap_or_default().into_owned();
            let found = parameters(tool.get("inputSchema"));
            if let Err(reason) = found {
                tracing::warn!(
                    tool = one_line(&name),
                    "the tool is not valid on HTTP: an {ANNOTATION} {reason}"
                );
            }
            found.map(|found| learnt.push((name, found))).is_ok()
        });
        self.0.rcu(|known| {
            let mut known = HashMap::clone(known);
            known.extend(learnt.iter().cloned());
            known.retain(|_, parameters| !parameters.is_empty());
            known
        });
        (tools.len() < listed).then(|| Json::from_iter(tools))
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
                if found.len() == MOST_PARAMETERS {
                    return Err("is one too many");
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
        && base64_in(text).is_none();
    let value = if is_safe {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", BASE64_STANDARD.encode(text)))
    };
    value.expect("both forms are printable ASCII")
}

/// The text of a header that comes exactly once, and may be in MCP's Base64 form.
pub fn decode_header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, str>> {
    let mut values = headers.get_all(name).iter();
    let value = values.next().filter(|_| values.next().is_none())?.to_str().ok()?;
    match base64_in(value) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}

fn base64_in(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}
