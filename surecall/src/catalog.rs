//! The tools that a server lists.

use std::collections::{BTreeMap, HashSet};

use surecall_health_core::{Call, Code, EffectClass, Json, Object, Reply};
use tower::ServiceExt;

use crate::stack::Stack;

/// A list that goes on past this is taken to be endless.
const MOST_PAGES: usize = 1000;

/// A server's tools, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog(BTreeMap<String, Definition>);

/// One tool, whole, as its server defines it.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    name: String,
    json: Json,
}

impl Catalog {
    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.0.get(name)
    }

    /// Every tool, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        self.0.values()
    }

    /// Every tool's name, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Reads every page of `tools/list`, up to `most_bytes` in all.
    pub(crate) async fn fetch(requests: &Stack, most_bytes: usize) -> Result<Self, Box<Reply>> {
        let (mut catalog, mut params, mut bytes) = (Self::default(), Object::new(), 0);
        let mut cursors = HashSet::new();
        // An empty cursor is a cursor, but some servers mean the end by it. They fail on it, or start over.
        let empty = Json::from("");
        loop {
            let may_have_ended = params.get("cursor") == Some(&empty);
            let call = Call::request("tools/list", params).with_class(EffectClass::Read);
            let Ok(reply) = requests.clone().oneshot(call).await;
            let Some(page) = reply.result().filter(|_| reply.verdict.is_success()) else {
                return if may_have_ended { Ok(catalog) } else { Err(reply.into()) };
            };
            let cursor = catalog.add_page(page).filter(|next| !(may_have_ended && cursors.contains(next)));
            let Some(cursor) = cursor else { return Ok(catalog) };
            bytes += page.size();
            if !cursors.insert(cursor.clone()) || cursors.len() >= MOST_PAGES || bytes > most_bytes {
                return Err(Reply::not_sent(Code::TooLarge, "the server's list of tools does not end").into());
            }
            params = Object::new().with("cursor", cursor);
        }
    }

    /// Adds the tools of one page, and gives the cursor of the next.
    pub(crate) fn add_page(&mut self, page: &Object) -> Option<Json> {
        for json in page.get("tools").and_then(Json::as_array).unwrap_or_default() {
            let Some(name) = json.get("name").as_ref().and_then(Json::as_text).map(String::from) else {
                continue;
            };
            let definition = Definition { name: name.clone(), json };
            // Nobody knows which of two tools with one name will run, so the less harmless one counts.
            if self.get(&name).is_none_or(|first| first.hinted_class() < definition.hinted_class()) {
                self.0.insert(name, definition);
            }
        }
        page.get("nextCursor").filter(|cursor| !cursor.is_null()).cloned()
    }
}

impl Definition {
    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The definition as the server wrote it.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// An annotation such as `destructiveHint`, if it is there and is a boolean.
    pub fn hint(&self, name: &str) -> Option<bool> {
        self.json.get("annotations")?.get(name)?.as_bool()
    }

    /// The effect class that the annotations claim.
    pub(crate) fn hinted_class(&self) -> EffectClass {
        match (self.hint("readOnlyHint"), self.hint("idempotentHint")) {
            (Some(true), _) => EffectClass::Read,
            (_, Some(true)) => EffectClass::Idempotent,
            _ => EffectClass::Write,
        }
    }

    /// The schema that its `structuredContent` must meet.
    pub(crate) fn output_schema(&self) -> Option<Json> {
        self.json.get("outputSchema").filter(|schema| !schema.is_null())
    }
}
