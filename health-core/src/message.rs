//! JSON-RPC messages: an envelope around raw JSON.

use std::{borrow::Cow, collections::HashSet};

use bytes::Bytes;
use bytestring::ByteString;

use crate::{
    RpcError,
    json::{self, Json, JsonError, Object, scan::Scanner},
    mcp::{method::TOOLS_CALL, miscased_arguments},
    text::{caseless, one_line},
};

/// The most messages that a batch may hold.
pub const MAX_BATCH: usize = 1024;
/// Past this size, a value is worth a part of its own in a line.
const LARGE: usize = 262_144;

/// One JSON-RPC message.
///
/// ```
/// # use surecall_health_core::Message;
/// let line = r#"{"jsonrpc":"2.0","id":"a","method":"ping","params":{}}"#;
/// assert_eq!(Message::parse(line)?.to_line(), line);
/// # Ok::<(), surecall_health_core::InvalidMessage>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of JSON-RPC")]
pub enum Message {
    /// Expects an answer under `id`.
    Request { id: Json, method: String, params: Object },
    /// Expects no answer.
    Notification { method: String, params: Object },
    /// Answers the request with that `id`, which is `null` if the peer could not tell.
    Response { id: Json, answer: Answer },
}

/// What a response holds.
pub type Answer = Result<Object, RpcError>;

/// What one line, event or body holds. Revision 2025-03-26 allows batches.
#[derive(Debug)]
pub enum Frame {
    /// Anything but an array.
    Single(Result<Message, InvalidMessage>),
    /// An array, each item read by itself.
    Batch(Vec<Result<Message, InvalidMessage>>),
}

/// Some text is not a JSON-RPC message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct InvalidMessage {
    /// The id, if it could be read, so that whoever waits on it can be told.
    pub id: Option<Json>,
    /// Whether it has a `method`, and so was not meant as a response.
    pub has_method: bool,
    /// What is wrong with the JSON itself, if anything.
    pub json: Option<JsonError>,
    reason: String,
}

impl InvalidMessage {
    fn bad_json(id: Option<Json>, has_method: bool, error: JsonError) -> Self {
        Self { id, has_method, reason: error.to_string(), json: Some(error) }
    }

    /// The error that answers such a request.
    pub fn to_error(&self) -> RpcError {
        let unreadable = matches!(self.json, Some(JsonError::Syntax { .. } | JsonError::NotUtf8));
        let code = if unreadable { RpcError::PARSE_ERROR } else { RpcError::INVALID_REQUEST };
        RpcError::new(code, &format!("The message was refused: {self}."))
    }
}

impl Frame {
    /// Reads a message or a batch.
    pub fn parse(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        if !bytes.trim_ascii_start().starts_with(b"[") {
            return Self::Single(Message::parse(bytes));
        }
        match batch_items(bytes) {
            Ok(items) if items.len() > MAX_BATCH => {
                let reason = format!("a batch holds at most {MAX_BATCH} messages");
                Self::Single(Err(InvalidMessage { id: None, has_method: false, json: None, reason }))
            }
            Ok(items) => Self::Batch(items.into_iter().map(Message::parse).collect()),
            Err(error) => Self::Single(Err(InvalidMessage::bad_json(None, false, error))),
        }
    }

    /// Every message, whether or not it came in a batch.
    pub fn messages(self) -> impl Iterator<Item = Result<Message, InvalidMessage>> {
        let (single, batch) = match self {
            Self::Single(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        single.into_iter().chain(batch)
    }
}

/// The items of an array, up to the first that is one too many: each takes far more room than its text.
fn batch_items(bytes: Bytes) -> Result<Vec<Bytes>, JsonError> {
    let text = json::utf8(bytes)?;
    let (mut scanner, mut items) = (Scanner::new(&text), Vec::new());
    scanner.array(|scanner| {
        let span = scanner.value()?;
        if items.len() <= MAX_BATCH {
            items.push(Json::at(&text, span).into_bytes());
        }
        Ok(())
    })?;
    scanner.end().map(|()| items)
}

impl Message {
    /// Checks `bytes` and splits the envelope and its payload, all in one pass and without copying.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, InvalidMessage> {
        let mut envelope = Envelope::default();
        match json::utf8(bytes.into()).and_then(|text| envelope.scan(&text)) {
            Ok(()) => envelope.into_message(),
            Err(error) => Err(InvalidMessage::bad_json(envelope.id, envelope.method.is_some(), error)),
        }
    }

    /// The message as one line, without its line end.
    pub fn to_line(&self) -> String {
        match self {
            Self::Request { id, method, params } => Self::request_line(Some(id), method, params),
            Self::Notification { method, params } => Self::request_line(None, method, params),
            Self::Response { id, answer: Ok(result) } => line(Some(id), None, "result", result),
            Self::Response { id, answer: Err(error) } => line(Some(id), None, "error", &error.0),
        }
    }

    /// The same in three parts, of which the middle one is a large value that was not copied, or is empty.
    pub fn into_parts(mut self) -> [Bytes; 3] {
        let (Self::Request { params: payload, .. }
        | Self::Notification { params: payload, .. }
        | Self::Response { answer: Ok(payload) | Err(RpcError(payload)), .. }) = &mut self;
        let large = payload.largest_mut().filter(|it| it.raw().len() > LARGE && !has_line_break(it.raw()));
        // JSON has no NUL, so that marks the value's place.
        let large = large.map(|it| std::mem::replace(it, Json::NUL).into_bytes());
        let line = Bytes::from(self.to_line());
        match large.and_then(|large| Some((large, memchr::memchr(0, &line)?))) {
            Some((large, at)) => [line.slice(..at), large, line.slice(at + 1..)],
            None => [line, Bytes::new(), Bytes::new()],
        }
    }

    /// The line of a request, or without an `id` of a notification, from borrowed parts.
    pub fn request_line(id: Option<&Json>, method: &str, params: &Object) -> String {
        line(id, Some(method), "params", params)
    }
}

fn line(id: Option<&Json>, method: Option<&str>, key: &str, payload: &Object) -> String {
    /// Room for all but the payload, unless the id is unusually long.
    const ENVELOPE: usize = 128;
    let mut line = String::with_capacity(payload.size().saturating_add(ENVELOPE));
    line.push_str(r#"{"jsonrpc":"2.0","#);
    if let Some(id) = id {
        line.extend([r#""id":"#, id.raw(), ","]);
    }
    if let Some(method) = method {
        line.extend([r#""method":""#, &json::escape(method), r#"","#]);
    }
    line.extend(["\"", key, "\":"]);
    payload.write(&mut line);
    line.push('}');
    if has_line_break(&line) { line.replace(['\n', '\r'], " ") } else { line }
}

/// Well-formed JSON has line breaks only as spacing, and they would end a line or an event.
fn has_line_break(json: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some()
}

#[derive(Default)]
struct Envelope {
    id: Option<Json>,
    method: Option<Json>,
    params: Payload,
    result: Payload,
    error: Payload,
}

#[derive(Default)]
enum Payload {
    /// Missing or `null`.
    #[default]
    Absent,
    Object(Object),
    Other(Json),
}

impl Envelope {
    fn scan(&mut self, text: &ByteString) -> Result<(), JsonError> {
        const KEYS: [&str; 5] = ["id", "method", "params", "result", "error"];
        let mut seen = [false; KEYS.len()];
        let mut duplicate = None;
        let mut scanner = Scanner::new(text);
        scanner.object(|scanner, key| {
            let key = json::unescape(scanner.slice(key));
            if let Some(index) = KEYS.iter().position(|known| *known == key)
                && std::mem::replace(&mut seen[index], true)
            {
                duplicate = Some(KEYS[index]);
            }
            match &*key {
                "id" => self.id = Some(Json::at(text, scanner.value()?)),
                "method" => self.method = Some(Json::at(text, scanner.value()?)),
                "params" => self.params = Payload::scan(text, scanner)?,
                "result" => self.result = Payload::scan(text, scanner)?,
                "error" => self.error = Payload::scan(text, scanner)?,
                _ => _ = scanner.value()?,
            }
            Ok(())
        })?;
        scanner.end()?;
        duplicate.map_or(Ok(()), |key| Err(JsonError::DuplicateKey(key.into())))
    }

    fn into_message(self) -> Result<Message, InvalidMessage> {
        let Self { id, method, params, result, error } = self;
        let has_method = method.is_some();
        let invalid =
            |id, reason: &str| Err(InvalidMessage { id, has_method, json: None, reason: reason.into() });
        let Some(method) = method else {
            let answer = match (error, result) {
                (Payload::Object(error), _) => Err(RpcError(error)),
                (Payload::Other(text), _) if id.is_some() => {
                    Err(RpcError(RpcError::new(RpcError::INTERNAL_ERROR, "").0.with("message", text)))
                }
                (Payload::Absent, Payload::Object(result)) => Ok(result),
                _ => return invalid(id, "it has no method, result object or error"),
            };
            return Ok(Message::Response { id: id.unwrap_or(Json::NULL), answer });
        };
        let Some(method) = method.as_text().map(Cow::into_owned) else {
            return invalid(id, "its method is not a string");
        };
        let params = match params {
            Payload::Absent => Object::new(),
            Payload::Object(params) => params,
            Payload::Other(_) => return invalid(id, "its params are not an object"),
        };
        if let Some(key) = repeated_key(&params) {
            return Err(InvalidMessage::bad_json(id, has_method, key));
        }
        if method == TOOLS_CALL && miscased_arguments(&params).is_some() {
            return invalid(id, "its `arguments` key is not in lower case");
        }
        match id {
            None => Ok(Message::Notification { method, params }),
            Some(id) if id.is_string() || id.is_number() => Ok(Message::Request { id, method, params }),
            Some(_) => invalid(None, "its id is neither a string nor a number"),
        }
    }
}

/// Case is ignored because some parsers, Go's among them, read `Name` as `name`.
fn repeated_key(params: &Object) -> Option<JsonError> {
    // Of the usual keys no two are alike, so there is a quick way to see that none is repeated.
    const USUAL: [&str; 3] = ["name", "arguments", "_meta"];
    if params.iter().count() == USUAL.iter().filter(|key| params.get(key).is_some()).count() {
        return None;
    }
    let mut seen = HashSet::new();
    let (key, _) = params.iter().find(|(key, _)| !seen.insert(caseless(key)))?;
    Some(JsonError::DuplicateKey(one_line(&key)))
}

impl Payload {
    fn scan(text: &ByteString, scanner: &mut Scanner<'_>) -> Result<Self, JsonError> {
        Ok(match scanner.peek() {
            Some(b'{') => Self::Object(Object::scan(text, scanner)?),
            Some(b'n') => scanner.value().map(|_| Self::Absent)?,
            _ => Self::Other(Json::at(text, scanner.value()?)),
        })
    }
}
