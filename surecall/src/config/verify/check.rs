//! Finds what would make a `verify` table mean something else than it seems to.

use std::collections::BTreeMap;

use surecall_health_core::{JsonTemplate, Object, Pointer, Template};

use super::{Texts, Verify};

const CONDITIONS: &[&str] =
    &["expect", "contains", "stored", "fresh", "allowance", "each", "truncated", "gone"];
const HEADERS: &[&str] = &["headers", "headers_env", "bearer_token_env"];
/// These belong to the verify layer, of which a tool has one.
const TIMING: &[&str] = &["settle", "absent_is_final", "timeout"];

/// The key that names each kind of verifier, and the keys that go with it.
const KINDS: &[(&str, &[&[&str]])] = &[
    ("tool", &[&["arguments", "not_found"], CONDITIONS]),
    ("file", &[&["root", "content", "includes", "sha256", "any_age", "gone"]]),
    ("http", &[HEADERS, CONDITIONS]),
    ("deployment", &[&["revision", "expect", "contains", "fresh", "allowance"], HEADERS]),
    ("command", &[CONDITIONS]),
    ("judge", &[&["criteria", "bar"]]),
    ("human", &[]),
    ("result", &[CONDITIONS]),
    ("all", &[]),
    ("any", &[]),
];

impl Verify {
    pub(super) fn check(&self) -> Result<(), String> {
        let keys = self.keys();
        let kinds: Vec<_> = KINDS.iter().filter(|(kind, _)| keys.contains(kind)).collect();
        let (kind, own) = match kinds[..] {
            [only] => only,
            [] => {
                let kinds: Vec<_> = KINDS.iter().map(|(kind, _)| *kind).collect();
                return Err(format!("does not say where to look: give it one of {}", kinds.join(", ")));
            }
            [(first, _), (second, _), ..] => {
                return Err(format!(
                    "has both `{first}` and `{second}`: to use both, list them under `all` or `any`"
                ));
            }
        };
        let own = own.concat();
        let fits = |key: &&&str| [*kind, "unless"].contains(key) || own.contains(key) || TIMING.contains(key);
        if let Some(stray) = keys.iter().find(|key| !fits(key)) {
            let takes = if own.is_empty() { "no keys of its own".into() } else { own.join(", ") };
            return Err(format!("has `{stray}`, which does not go with `{kind}`; that takes {takes}"));
        }
        if let Some(problem) = self.contradiction(kind, &keys) {
            return Err(problem.into());
        }
        self.check_pointers(kind)?;

        for (index, member) in self.all.iter().chain(&self.any).flatten().enumerate() {
            let checked = match member.keys().into_iter().find(|key| TIMING.contains(key)) {
                Some(key) => Err(format!("has `{key}`, which holds for the whole verifier: move it up")),
                None => member.check(),
            };
            checked.map_err(|problem| format!("item {} of `{kind}` {problem}", index + 1))?;
        }
        Ok(())
    }

    /// The keys that are given. `false` is as good as none.
    fn keys(&self) -> Vec<&'static str> {
        macro_rules! given {
            ($($key:ident)* ; $($flag:ident)*) => {{
                // No `..`, so that a new key cannot be forgotten here.
                let Self { $($key,)* $($flag,)* } = self;
                [$((stringify!($key), $key.is_some()),)* $((stringify!($flag), *$flag == Some(true)),)*]
            }};
        }
        let keys = given! {
            tool arguments not_found file root content includes sha256 http deployment revision headers
            headers_env bearer_token_env command judge criteria bar all any expect contains stored fresh
            allowance each truncated unless settle timeout;
            any_age human result gone absent_is_final
        };
        keys.into_iter().filter_map(|(key, given)| given.then_some(key)).collect()
    }

    fn contradiction(&self, kind: &str, keys: &[&str]) -> Option<&'static str> {
        let has = |wanted: &[&str]| wanted.iter().any(|key| keys.contains(key));
        let no_condition = self.targets().next().is_none();
        let is_list = |arguments: &JsonTemplate| {
            arguments.pointers().next().is_none()
                && arguments.render(&Object::new()).is_ok_and(|it| !it.is_object())
        };
        let uses_item = self.placeholders().any(|pointer| starts_at(pointer, &["item"]));
        Some(match kind {
            "tool" if no_condition && !has(&["not_found"]) => {
                "needs `expect`, as in expect = { \"/structuredContent/found\" = true }: that the tool answers \
                 does not show that it found anything"
            }
            "tool" if self.arguments.as_ref().is_some_and(is_list) => "needs a table as its `arguments`",
            "tool" if Texts::of(&self.not_found).iter().any(|text| text.trim().is_empty()) => {
                "has an empty `not_found`, which would take every error for a missing record"
            }
            "result" if no_condition => "needs `expect`, `contains` or `stored` to hold the result to",
            "deployment" if self.revision.as_ref().is_none_or(|revision| revision.len() != 1) => {
                "needs one `revision`, as in revision = { \"/version\" = \"{/arguments/version}\" }"
            }
            "judge" if self.criteria.as_ref().is_none_or(Vec::is_empty) => {
                "needs `criteria` for its judge to score"
            }
            "judge" if self.bar.is_some_and(|bar| !(bar > 0.0 && bar <= 1.0)) => {
                "needs a `bar` above 0 and at most 1"
            }
            "all" | "any" if self.all.iter().chain(&self.any).any(Vec::is_empty) => {
                "has an empty list of verifiers"
            }
            _ if has(&["gone"]) && has(&["stored", "fresh", "content", "includes", "sha256", "any_age"]) => {
                "has `gone`, so there is nothing whose content or age could be checked"
            }
            _ if has(&["allowance"]) && !has(&["fresh"]) => {
                "has an `allowance`, but no `fresh` that it applies to"
            }
            _ if uses_item != has(&["each"]) => {
                "needs `each` and {/item} together, as in each = \"/arguments/rows\" with \"{/item/id}\" in `expect`"
            }
            _ => return None,
        })
    }

    fn check_pointers(&self, kind: &str) -> Result<(), String> {
        let mut into_call = self.each.iter().chain(&self.unless).map(|at| &at.0);
        if let Some(pointer) =
            into_call.find(|pointer| !starts_at(pointer, &["arguments", "result", "_meta"]))
        {
            return Err(format!(
                "has \"{pointer}\", which must point into the call: write \"/arguments{pointer}\""
            ));
        }
        // A pointer that finds nothing would turn every good write into a failure.
        let is_stray =
            |pointer: &&Pointer| !starts_at(pointer, &["structuredContent", "content", "isError", "_meta"]);
        match self.targets().find(is_stray).filter(|_| matches!(kind, "tool" | "result")) {
            Some(pointer) => Err(format!(
                "has \"{pointer}\", which must point into a tool's result: start it with /structuredContent, \
                 or with /content/0/text for JSON in text"
            )),
            None => Ok(()),
        }
    }

    /// Where the conditions point in the answer.
    fn targets(&self) -> impl Iterator<Item = &Pointer> {
        let values = self.expect.iter().chain(&self.stored).flat_map(BTreeMap::keys);
        values.chain(self.contains.iter().flat_map(BTreeMap::keys)).chain(self.fresh.iter().map(|at| &at.0))
    }

    /// What the conditions take from the call.
    fn placeholders(&self) -> impl Iterator<Item = &Pointer> {
        let values = self.expect.iter().chain(&self.stored).flat_map(BTreeMap::values);
        let texts = self.contains.iter().flat_map(BTreeMap::values);
        values.flat_map(JsonTemplate::pointers).chain(texts.flat_map(Template::pointers))
    }
}

fn starts_at(pointer: &Pointer, roots: &[&str]) -> bool {
    pointer.steps().next().is_some_and(|first| roots.contains(&&*first))
}
