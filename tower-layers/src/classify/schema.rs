//! A tool's `outputSchema`. The server wrote it, so it may be costly by accident or by design.

use std::{
    collections::HashSet,
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use jsonschema::{
    Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind, json::JsonText,
};
use serde_json::Value;
use surecall_health_core::{Json, text::one_line};

use super::{
    metered::{Bounds, MeteredText, Part, within},
    worker,
};

const MOST_BYTES: usize = 1 << 20;
const MOST_OBJECTS: usize = 10_000;
/// The limit on [`Survey::compiled_objects`].
const MOST_COMPILED: usize = 50_000;
/// Shared out between a schema's patterns.
const PATTERN_MEMORY: usize = 32 << 20;
/// A check gets this long, and a second more for each so many bytes of content.
const TIME: Duration = Duration::from_secs(2);
const BYTES_A_SECOND: usize = 4 << 20;
const TIME_TO_EXPLAIN: Duration = Duration::from_millis(50);

/// What is small enough to try on the caller's thread, and what it may use there.
const SMALL_SCHEMA: usize = 32 << 10;
const SMALL_CONTENT: usize = 256 << 10;
const SMALL_OBJECTS: usize = 256;
const SHORT_TIME: Duration = Duration::from_millis(5);
const SHORT_STACK: usize = 128 << 10;
/// A match cannot be interrupted. With no backtracking, its time goes by the compiled size times the text's.
const FEW_PATTERNS: usize = 16;
const SMALL_PATTERN: usize = 32 << 10;
const SHORT_TEXT: usize = 1 << 10;

/// The error says why not, and quotes no value.
pub(super) type Checked = Result<(), String>;

pub(super) struct Schema {
    source: Json,
    survey: Result<Survey, String>,
    validator: OnceLock<Result<Compiled, String>>,
    /// One slow check at a time, so that a tool's calls do not use up each other's time.
    turn: tokio::sync::Mutex<()>,
}

struct Compiled {
    validator: Validator<MeteredText>,
    /// Whether it has patterns, all of them small and free of backtracking.
    has_quick_patterns: bool,
}

/// What makes a schema costly. It errs on the high side, since it does not tell keywords from names.
#[derive(Default)]
struct Survey {
    objects: usize,
    /// The `$id` of each part that has one. They are numbered from 1, and the whole schema is 0.
    resources: Vec<String>,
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
        let (is_light, patterns) =
            self.survey.as_ref().map_or((true, 0), |survey| (survey.is_light(), survey.patterns.len()));
        // Patterns may be slow to compile, so the first check is never made here.
        let is_quick = patterns == 0 || matches!(self.validator.get(), Some(Ok(it)) if it.has_quick_patterns);
        let is_small = self.source.raw().len() <= SMALL_SCHEMA && content.raw().len() <= SMALL_CONTENT;
        // A name may meet all the patterns in one step.
        let bounds = Bounds { time: SHORT_TIME, stack: SHORT_STACK, text: SHORT_TEXT.checked_div(patterns) };
        // Without unwinding, a check that has begun cannot be ended.
        (is_light && is_quick && is_small && cfg!(panic = "unwind")).then(|| self.check(content, bounds))?
    }

    pub(super) async fn check_apart(self: Arc<Self>, content: Json) -> Checked {
        let _turn = self.turn.lock().await;
        let this = self.clone();
        let checked = tokio::task::spawn_blocking(move || this.check_blocking(content)).await;
        checked.unwrap_or_else(|_| Err("the check was interrupted".into()))
    }

    pub(super) fn check_blocking(self: Arc<Self>, content: Json) -> Checked {
        let time = TIME + Duration::from_secs((content.raw().len() / BYTES_A_SECOND) as u64);
        let bounds = Bounds { time, stack: worker::STACK / 4, text: None };
        let checked = worker::run(time, move || self.check(&content, bounds));
        checked.flatten().unwrap_or_else(|| {
            Err(format!("the check is too costly: it needs over {} s, or goes too deep", time.as_secs()))
        })
    }

    fn check(&self, content: &Json, bounds: Bounds) -> Option<Checked> {
        let validator = match self.validator.get_or_init(|| self.compile()) {
            Ok(compiled) => &compiled.validator,
            Err(flaw) => {
                return Some(Err(format!(
                    "nothing can be checked, as the schema {flaw}; `check_output = false` skips the check"
                )));
            }
        };
        let content = content.without_lone_surrogates();
        // The text is well-formed, so nothing else fails here.
        let Ok(document) = JsonText::parse(content.as_bytes()) else {
            return Some(Err("it has a number that is too large to check".into()));
        };
        let root = Part(document.root());
        if within(bounds, || validator.is_valid(root))? {
            return Some(Ok(()));
        }
        // Finding the place keeps the errors of every branch, which can take far more time and memory.
        let reason = within(Bounds { time: bounds.time.min(TIME_TO_EXPLAIN), ..bounds }, || {
            validator.validate(root).err().map(unmet)
        });
        Some(Err(reason.flatten().unwrap_or_else(|| "it does not meet the schema".into())))
    }

    fn compile(&self) -> Result<Compiled, String> {
        let survey = self.survey.as_ref()?;
        let share = PATTERN_MEMORY / survey.patterns.len().max(4);
        let mut schema = decode(&self.source)?;
        // Generators that name no dialect often write an older one.
        let mut drafts = vec![Draft::Draft202012, Draft::Draft7, Draft::Draft4];
        match Draft::Unknown.detect(&schema) {
            Draft::Unknown => _ = schema.as_object_mut().and_then(|schema| schema.remove("$schema")),
            declared => drafts = vec![declared],
        }
        // Formats are annotations: a server whose timestamps lack a zone has still done its work.
        let options = |draft| {
            jsonschema::options_for::<MeteredText>()
                .offline()
                .should_validate_formats(false)
                .with_draft(draft)
        };
        let build = |schema: &Value, draft| {
            let patterns = PatternOptions::fancy_regex().size_limit(share);
            Ok((options(draft).with_pattern_options(patterns).build(schema).map_err(flaw)?, draft))
        };
        let (validator, draft) = build(&schema, drafts[0]).or_else(|first: String| {
            escape_dashes(&mut schema);
            drafts.iter().find_map(|draft| build(&schema, *draft).ok()).ok_or(first)
        })?;

        // The plain engine is only asked whether it could run them. It reads a few patterns otherwise.
        let plain = options(draft).with_pattern_options(PatternOptions::regex().size_limit(SMALL_PATTERN));
        let has_quick_patterns = survey.is_light()
            && !survey.patterns.is_empty()
            && !survey.patterns.iter().any(|pattern| may_backtrack(pattern))
            && plain.build(&schema).is_ok();
        Ok(Compiled { validator, has_quick_patterns })
    }
}

/// Whether it has what the plain engine takes and ours backtracks for, or a flag that could hide that.
fn may_backtrack(pattern: &str) -> bool {
    [r"\b", r"\B", "++", "*+", "?+", "}+"].iter().any(|it| pattern.contains(it))
        || pattern.split("(?").skip(1).any(|group| !group.starts_with([':', '<', 'P']))
}

/// JavaScript reads the dash in `[\w-.]` as itself, and our engine only if it is escaped.
fn escape_dashes(schema: &mut Value) {
    schema.as_array_mut().into_iter().flatten().for_each(escape_dashes);
    for (key, member) in schema.as_object_mut().into_iter().flatten() {
        match member {
            Value::String(pattern) if key == "pattern" && !pattern.contains(r"\\") => {
                for class in [r"\w", r"\d", r"\s"] {
                    *pattern = pattern.replace(&format!("{class}-"), &format!(r"{class}\-"));
                }
            }
            _ => escape_dashes(member),
        }
    }
}

fn flaw(error: ValidationError<'_>) -> String {
    match error.kind() {
        ValidationErrorKind::Referencing(_) => "refers to something that is not in it".into(),
        _ => format!("cannot be compiled at `{}`", one_line(error.instance_path().as_str())),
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
        let id =
            ["$id", "id"].into_iter().find_map(|key| value[key].as_str().filter(|id| !id.starts_with('#')));
        if let Some(id) = id.filter(|_| self.objects > 0) {
            self.resources.push(id.into());
            resource = self.resources.len();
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
        let inner: Vec<_> = self.crossings.iter().filter(|(from, _)| *from > 0).map(|(_, to)| to).collect();
        if inner.is_empty() {
            return self.objects;
        }
        // A path takes only one reference from the top, unless it can get back there.
        let parts: HashSet<_> = self.resources.iter().collect();
        let turns =
            if inner.iter().all(|to| parts.contains(to)) { inner.len() } else { self.crossings.len() };
        let starts = (self.crossings.len() - turns).max(1);
        (1..=turns).fold(self.objects.saturating_mul(starts), usize::saturating_mul)
    }

    /// Whether it compiles at once, and does little between two steps, if its patterns do.
    fn is_light(&self) -> bool {
        self.objects <= SMALL_OBJECTS
            && self.patterns.len() <= FEW_PATTERNS
            && self.crossings.is_empty()
            && !self.tracks_evaluation
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.source).finish()
    }
}
