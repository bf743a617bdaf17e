//! A REST endpoint as a tool.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use serde_json::{Value, json};
use surecall_health_core::{
    Attempt, Call, Code, EffectClass, Fault, Json, JsonTemplate, Object, Pointer, RenderError, UrlTemplate,
    text::{one_line, visible},
};
use url::Url;

use super::output;
use crate::{
    SetupError,
    web::{self, Address, Incoming, Origin, Outgoing, Response},
};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const PREFER_JSON: HeaderValue = HeaderValue::from_static("application/json, */*;q=0.5");
/// An API's JSON error tells a model what to change, so this much of it is kept.
const ERROR_DETAIL: usize = 4096;

/// One HTTP request, filled in from a call's arguments.
///
/// `GET` and `HEAD` are reads, `PUT` and `DELETE` are idempotent, and the others are writes. A 2xx reply is
/// the tool's result, and any other is judged as an MCP server's would be.
///
/// ```
/// # use surecall_transports::Rest;
/// let comment = Rest::new("POST", "https://desk.example/tickets/{/arguments/id}/comments")?
///     .body(serde_json::json!({"text": "{/arguments/text}", "public": "{/arguments/public?}"}))?
///     .header("X-Team", "support")?;
/// # Ok::<(), surecall_transports::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Rest {
    method: Method,
    url: UrlTemplate,
    body: Option<JsonTemplate>,
    /// Where the value of the `Idempotency-Key` header is in the params.
    pub(super) key: Option<Pointer>,
    pub(super) origin: Origin,
    /// The method and the templates, as they were written.
    pub(super) recipe: Vec<String>,
}

pub(super) struct Rendered {
    url: Url,
    body: Option<Json>,
    key: Option<HeaderValue>,
}

impl Rest {
    /// A request with no body. `url` is a [`UrlTemplate`].
    pub fn new(method: &str, url: &str) -> Result<Self, SetupError> {
        let known = [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let known = known.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method.trim()));
        let method = known.ok_or_else(|| SetupError::Method(one_line(method)))?;
        let recipe = vec![method.to_string(), url.to_owned()];
        let url: UrlTemplate = url.parse()?;
        Ok(Self { method, origin: Origin::new(url.origin().as_str())?, url, body: None, key: None, recipe })
    }

    /// Sends this [`JsonTemplate`] as the body. `"{/arguments}"` sends all the arguments.
    pub fn body(mut self, template: impl Into<Value>) -> Result<Self, SetupError> {
        let template = template.into();
        self.recipe.push(template.to_string());
        Ok(Self { body: Some(template.try_into()?), ..self })
    }

    /// Sends this header too. It is taken for a secret, so the URL must be HTTPS or loopback.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, SetupError> {
        self.origin.add_header(name, value).map(|()| self)
    }

    pub(super) fn class(&self) -> EffectClass {
        match self.method {
            Method::GET | Method::HEAD => EffectClass::Read,
            Method::PUT | Method::DELETE => EffectClass::Idempotent,
            _ => EffectClass::Write,
        }
    }

    pub(super) fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.url.pointers().chain(self.body.iter().flat_map(JsonTemplate::pointers))
    }

    pub(super) fn render(&self, params: &Object) -> Result<Rendered, RenderError> {
        let url = self.url.render(params)?;
        let body = self.body.as_ref().map_or(Ok(None), |body| body.render_optional(params))?;
        let key = self.key.as_ref().and_then(|pointer| Some((pointer, pointer.find_in(params)?)));
        let key = key.map(|(pointer, key)| {
            // A key that went missing on the way would make a retry unsafe.
            let text = key.as_text().or_else(|| key.is_number().then(|| key.raw().into()));
            text.filter(|text| !text.trim().is_empty())
                .and_then(|text| HeaderValue::from_str(&text).ok())
                .ok_or_else(|| {
                    RenderError::Refused(pointer.clone(), "cannot be sent as an Idempotency-Key header")
                })
        });
        Ok(Rendered { url, body, key: key.transpose()? })
    }

    pub(super) async fn run(&self, params: &Object, call: &Call) -> Result<Attempt, RenderError> {
        let Rendered { url, body, key } = self.render(params)?;
        let needs_length =
            body.is_none() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        let Some(to) = Address::new(url) else {
            return Ok(Attempt::refused(Fault::new(
                Code::InvalidParams,
                "the arguments make the URL too long",
            )));
        };
        let headers = || {
            let mut headers = self.origin.headers();
            headers.entry(header::ACCEPT).or_insert(PREFER_JSON);
            if body.is_some() {
                headers.entry(header::CONTENT_TYPE).or_insert(web::JSON);
            } else if needs_length {
                headers.insert(header::CONTENT_LENGTH, 0.into());
            }
            headers.extend(key.clone().map(|key| (IDEMPOTENCY_KEY, key)));
            headers
        };
        let outgoing = Outgoing {
            method: self.method.clone(),
            to: &to,
            body: body.clone().map(Json::into_bytes),
            token: call.token(),
            signals: call.signals(),
        };
        let sent = self.origin.send(&outgoing, &headers).await;
        call.signals().set_unsent(false);
        Ok(match sent {
            Ok(Incoming { response, moved }) if response.status().is_success() => {
                self.success(response, moved.filter(|target| !same_path(&target.url, &to.url))).await
            }
            Ok(Incoming { response, .. }) => {
                let (mut status, body) = web::refusal(response).await;
                let detail = Json::parse(body.clone()).ok().filter(|json| json.raw().len() <= ERROR_DETAIL);
                let detail = detail.map(|json| visible(&json.raw().replace(['\r', '\n'], " ")).into_owned());
                status.text = detail.or_else(|| web::words(&body));
                Attempt::http(status)
            }
            Err(failure) => failure,
        })
    }

    async fn success(&self, mut response: Response, moved: Option<Arc<Address>>) -> Attempt {
        if let Err(fault) = web::uncompressed(&response) {
            return Attempt::lost(fault);
        }
        let body = match web::read_body(response.body_mut(), self.origin.max_message_size).await {
            Ok(body) => body,
            Err(fault) => return Attempt::lost(fault),
        };
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let (status, media_type) = (response.status(), header(header::CONTENT_TYPE));
        if moved.is_some() && media_type.is_some_and(|it| it.to_ascii_lowercase().starts_with("text/html")) {
            return Attempt::lost(web::led_astray());
        }
        let status_line = Bytes::from(format!("HTTP {status}"));
        let mut result = output::success(if body.is_empty() { status_line } else { body }, media_type);
        if status == StatusCode::ACCEPTED {
            let content = result.get("content").and_then(Json::as_array).unwrap_or_default();
            let note =
                output::text("The server has accepted the request, and may not have carried it out yet.");
            result.set("content", content.into_iter().chain([note]).collect::<Json>());
        }
        let http = json!({"status": status.as_u16(), "location": header(header::LOCATION)});
        Attempt::answered(Ok(result.with("_meta", json!({"surecall/http": http}))))
    }
}

fn same_path(one: &Url, other: &Url) -> bool {
    one.path().trim_end_matches('/') == other.path().trim_end_matches('/')
}

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rest").field(&self.method).field(&self.origin.authority()).finish()
    }
}
