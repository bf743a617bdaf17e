//! A tool's `outputSchema`. The server wrote it, so it may be costly by accident or by design.

use std::{
    collections::HashSet,
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use jsonschema::{
    Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind, json::JsonText,
};
use serde_json::Value;
use surecall_health_core::{Json, text::one_line};

use super::{
    metered::{MeteredText, Part, within},
    worker,
};

const MOST_BYTES: usize = 1 << 20;
const MOST_OBJECTS: usize = 10_000;
/// The limit on [`Survey::compiled_objects`].
const MOST_COMPILED: usize = 50_000;
/// Shared out between a schema's patterns.
const PATTERN_MEMORY: usize = 32 << 20;
const BACKTRACKS: usize = 100_000;
/// A check gets this long, and a second more for each so many bytes of content.
const TIME: Duration = Duration::from_secs(2);
const BYTES_A_SECOND: usize = 4 << 20;

/// What is small enough to try on the caller's thread, and what it may use there.
const SMALL_BYTES: usize = 256 << 10;
const SMALL_OBJECTS: usize = 256;
const SHORT_TIME: Duration = Duration::from_millis(5);
const SHORT_STACK: usize = 128 << 10;

/// The error says why not, and quotes no value.
pub(super) type Checked = Result<(), String>;

pub(super) struct Schema {
    source: Json,
    survey: Result<Survey, String>,
    validator: OnceLock<Result<Validator<MeteredText>, String>>,
    /// One slow check at a time, so that a tool's calls do not use up each other's time.
    turn: tokio::sync::Mutex<()>,
}

/// What makes a schema costly. It errs on the high side, since it does not tell keywords from names.
#[derive(Default)]
struct Survey {
    objects: usize,
    /// How many parts have an `$id` of their own.
    resources: usize,
    /// The references that may lead out of a resource, each with that resource's number.
    crossings: HashSet<(usize, String)>,
    patterns: HashSet<String>,
    tracks_evaluation: bool,
}

impl Schema {
    pub(super) fn new(source: &Json) -> Self {
        let (validator, turn) = Default::default();
        Self { source: source.clone(), survey: Survey::of(source), validator, turn }
    }

    /// The outcome, if it can be had without holding up the other calls on this thread.
    pub(super) fn check_here(&self, content: &Json) -> Option<Checked> {
        let is_small = self.survey.as_ref().map_or(true, Survey::is_light)
            && self.source.raw().len().max(content.raw().len()) <= SMALL_BYTES;
        // Without unwinding, a check that has begun cannot be ended.
        (is_small && cfg!(panic = "unwind")).then(|| self.check(content, SHORT_TIME, SHORT_STACK))?
    }

    pub(super) async fn check_apart(self: Arc<Self>, content: Json) -> Checked {
        let _turn = self.turn.lock().await;
        let this = self.clone();
        let checked = tokio::task::spawn_blocking(move || this.check_blocking(content)).await;
        checked.unwrap_or_else(|_| Err("the check was interrupted".into()))
    }

    pub(super) fn check_blocking(self: Arc<Self>, content: Json) -> Checked {
        let time = TIME + Duration::from_secs((content.raw().len() / BYTES_A_SECOND) as u64);
        let checked = worker::run(time, move || self.check(&content, time, worker::STACK / 4));
        checked.flatten().unwrap_or_else(|| {
            Err(format!("the check is too costly, and was ended within {} s", time.as_secs()))
        })
    }

    fn check(&self, content: &Json, time: Duration, stack: usize) -> Option<Checked> {
        let validator = match self.validator.get_or_init(|| self.compile()) {
            Ok(validator) => validator,
            Err(flaw) => return Some(Err(format!("nothing can be checked, as the schema {flaw}"))),
        };
        let content = content.without_lone_surrogates();
        // The text is well-formed, so nothing else fails here.
        let Ok(document) = JsonText::parse(content.as_bytes()) else {
            return Some(Err("it has a number that is too large to check".into()));
        };
        let root = Part(document.root());
        if within(Instant::now() + time, stack, || validator.is_valid(root))? {
            return Some(Ok(()));
        }
        // Finding the place keeps the errors of every branch, which can take far more time and memory.
        let reason = within(Instant::now() + SHORT_TIME, stack, || validator.validate(root).err().map(unmet));
        Some(Err(reason.flatten().unwrap_or_else(|| "it does not meet it".into())))
    }

    fn compile(&self) -> Result<Validator<MeteredText>, String> {
        let share = PATTERN_MEMORY / self.survey.as_ref()?.patterns.len().max(4);
        let mut schema = decode(&self.source)?;
        if Draft::default().detect(&schema) == Draft::Unknown {
            schema.as_object_mut().and_then(|schema| schema.remove("$schema"));
        }
        let patterns = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS).size_limit(share);
        // Formats are annotations: a server whose timestamps lack a zone has still done its work.
        let options = jsonschema::options_for::<MeteredText>().offline().should_validate_formats(false);
        options.with_pattern_options(patterns).build(&schema).map_err(|error| match error.kind() {
            ValidationErrorKind::Referencing(_) => "refers to something that is not in it".into(),
            _ => format!("is not valid at `{}`", one_line(error.instance_path().as_str())),
        })
    }
}

fn decode(schema: &Json) -> Result<Value, String> {
    schema.decode().map_err(|_| "has a number that is too large".into())
}

fn unmet(error: ValidationError<'_>) -> String {
    let place = one_line(error.schema_path().as_str());
    match error.kind() {
        ValidationErrorKind::BacktrackLimitExceeded { .. } => format!("the pattern at {place} is too costly"),
        _ => format!("it does not meet {place}"),
    }
}

impl Survey {
    fn of(schema: &Json) -> Result<Self, String> {
        if schema.raw().len() > MOST_BYTES {
            return Err(format!("is over the limit of {MOST_BYTES} bytes"));
        }
        let mut survey = Self::default();
        survey.add(&decode(schema)?, 0);
        if survey.objects > MOST_OBJECTS {
            Err(format!("has more than {MOST_OBJECTS} objects"))
        } else if survey.compiled_objects() > MOST_COMPILED {
            Err("has too many references between parts with an `$id`".into())
        } else {
            Ok(survey)
        }
    }

    fn add(&mut self, value: &Value, mut resource: usize) {
        let is_resource = |key| value[key].as_str().is_some_and(|id| !id.starts_with('#'));
        if self.objects > 0 && (is_resource("$id") || is_resource("id")) {
            self.resources += 1;
            resource = self.resources;
        }
        self.objects += usize::from(value.is_object());
        value.as_array().into_iter().flatten().for_each(|item| self.add(item, resource));
        for (key, member) in value.as_object().into_iter().flatten() {
            match (key.as_str(), member) {
                ("pattern", Value::String(pattern)) => _ = self.patterns.insert(pattern.clone()),
                ("patternProperties", Value::Object(patterns)) => {
                    self.patterns.extend(patterns.keys().cloned())
                }
                ("$ref", Value::String(target)) if target.starts_with('#') => {}
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(target)) => {
                    self.crossings.insert((resource, target.clone()));
                }
                ("unevaluatedItems" | "unevaluatedProperties", _) => self.tracks_evaluation = true,
                _ => {}
            }
            self.add(member, resource);
        }
    }

    /// A part is compiled again for each path of resources that leads to it, and nothing can end that.
    fn compiled_objects(&self) -> usize {
        let crossings = if self.resources == 0 { 0 } else { self.crossings.len() };
        (1..=crossings).fold(self.objects, usize::saturating_mul)
    }

    /// Whether it compiles at once, and does little between two steps.
    fn is_light(&self) -> bool {
        self.objects <= SMALL_OBJECTS
            && self.patterns.is_empty()
            && self.crossings.is_empty()
            && !self.tracks_evaluation
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.source).finish()
    }
}
