//! What is called, how often at once, and with which features on.

use std::sync::OnceLock;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const KB: usize = 1_000;
const MB: usize = 1_000_000;

/// A tool of the canned server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tool {
    Small,
    Medium,
    Large,
    Larger,
    Largest,
    Text,
    Base64,
    Nested,
    Escapes,
    Typed,
    Patterned,
    Upload,
    Write,
}

impl Tool {
    /// Each tool with its name, in the order of the variants.
    pub(crate) const ALL: [(Self, &str); 13] = [
        (Self::Small, "small"),
        (Self::Medium, "medium"),
        (Self::Large, "large"),
        (Self::Larger, "larger"),
        (Self::Largest, "largest"),
        (Self::Text, "text"),
        (Self::Base64, "base64"),
        (Self::Nested, "nested"),
        (Self::Escapes, "escapes"),
        (Self::Typed, "typed"),
        (Self::Patterned, "patterned"),
        (Self::Upload, "upload"),
        (Self::Write, "write"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The part that the result's `data` repeats, how often, and what encloses the repeats.
    fn pattern(self) -> (String, usize, [&'static str; 2]) {
        const ROW: &str = r#"{"id":48213,"title":"Printer jams on tray two","open":true,"score":0.75,"tags":["hardware","floor-3"]},"#;
        let (list, string) = (["[", "null]"], ["\"", "\""]);
        let (part, size, around): (String, _, _) = match self {
            Self::Small | Self::Patterned | Self::Upload | Self::Write => (ROW.into(), ROW.len(), list),
            Self::Medium | Self::Typed => (ROW.into(), 17 * KB, list),
            Self::Large => (ROW.into(), MB, list),
            Self::Larger => (ROW.into(), 15 * MB, list),
            Self::Largest => (ROW.into(), 60 * MB, list),
            Self::Text => ("The printer on floor three jams — again. ".into(), MB, string),
            Self::Base64 => ("iVBORw0KGgoAAAANSUhEUg+/".into(), MB, string),
            Self::Nested => (format!("{}1{},", r#"{"a":["#.repeat(50), "]}".repeat(50)), MB, list),
            Self::Escapes => (r#"{\"path\":\"C:\\tmp\"}\n\t"#.into(), MB, string),
        };
        let times = size / part.len();
        (part, times, around)
    }

    /// The JSON text of the result's `data`.
    pub(crate) fn data(self) -> Bytes {
        static BUILT: [OnceLock<Bytes>; Tool::ALL.len()] = [const { OnceLock::new() }; Tool::ALL.len()];
        let build = || {
            let (part, times, [open, close]) = self.pattern();
            [open, &part.repeat(times), close].concat().into()
        };
        BUILT[self as usize].get_or_init(build).clone()
    }

    /// The least that a whole result can measure. It builds no data, which would count as a client's memory.
    pub(crate) fn size(self) -> usize {
        let (part, times, _) = self.pattern();
        part.len() * times
    }

    /// The arguments of the call with this number. No two are alike, so that no write is held as a repeat.
    pub(crate) fn arguments(self, sequence: u64) -> Value {
        match self {
            Self::Upload => json!({"sequence": sequence, "text": "x".repeat(MB)}),
            _ => json!({"sequence": sequence}),
        }
    }

    pub(crate) fn definition(self) -> Value {
        let mut definition = definition(self.name(), self != Self::Write);
        if matches!(self, Self::Typed | Self::Patterned) {
            let mut fields =
                json!({"id": {"type": "integer"}, "title": {"type": "string"}, "tags": {"type": "array"}});
            if self == Self::Patterned {
                fields["title"]["pattern"] = "^[A-Z][a-z ]+$".into();
            }
            let row = json!({"type": ["object", "null"], "properties": fields, "required": ["id", "title"]});
            definition["outputSchema"] =
                json!({"type": "object", "properties": {"data": {"type": "array", "items": row}}});
        }
        definition
    }
}

pub(crate) fn definition(name: &str, read_only: bool) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": read_only}})
}

/// What sets a workload apart from a plain one: JSON replies over HTTP, and a SQLite ledger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Feature {
    Plain,
    EventStreams,
    Stdio,
    ManyTools,
    Verifier,
    Gate,
    OAuth,
    Postgres,
}

/// How many more tools [`Feature::ManyTools`] lists, and how many rules [`Feature::Gate`] has.
pub(crate) const MANY: usize = 1_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub(crate) tool: Tool,
    pub(crate) in_flight: usize,
    pub(crate) feature: Feature,
}

impl Workload {
    pub(crate) const fn of(tool: Tool) -> Self {
        Self { tool, in_flight: 16, feature: Feature::Plain }
    }

    pub(crate) const fn in_flight(self, in_flight: usize) -> Self {
        Self { in_flight, ..self }
    }

    pub(crate) const fn with(self, feature: Feature) -> Self {
        Self { feature, ..self }
    }

    /// The path at which the canned server behaves as this workload needs.
    pub(crate) fn path(self) -> &'static str {
        match self.feature {
            Feature::EventStreams => "/events",
            Feature::ManyTools | Feature::Gate => "/many",
            _ => "/mcp",
        }
    }
}
