//! What users of this crate rely on, through its public API. Mutation testing runs these tests and no
//! others, so they are quick and use no randomness.

mod briefs;
mod calls;
mod events;
mod findings;
mod headers;
mod incidents;
mod json;
mod messages;
mod pointers;
mod repeats;
mod report;
mod sameness;
mod secrets;
mod story;
mod templates;
mod verdicts;
mod words;

use surecall_health_core::{Json, Object, Pointer, Verdict};

fn json(text: &str) -> Json {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn object(text: &str) -> Object {
    Object::parse(text.to_owned()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn pointer(text: &str) -> Pointer {
    text.parse().unwrap()
}

/// "layer code", which is how tables write why a call did not succeed.
fn cause(verdict: &Verdict) -> String {
    format!("{} {}", verdict.layer.map_or("-", |it| it.as_str()), verdict.code.map_or("-", |it| it.as_str()))
}
