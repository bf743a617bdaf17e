//! Finds the mistakes in rules that would leave a call less guarded than its author meant.

use std::collections::{HashMap, HashSet};

use surecall_health_core::{Json, Pointer, text::one_line};

use crate::{Ask, Groups, Panel, Route, Rule, Rules, Shown, route::one_person};

/// A rule cannot do what its author meant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the approval rule for `{rule}` {problem}")]
#[non_exhaustive]
pub struct RuleError {
    /// The rule's name, or what it covers.
    pub rule: String,
    /// What is wrong, and what to do.
    pub problem: String,
}

impl RuleError {
    /// An error that reads "the approval rule for `rule` *problem*".
    pub fn new(rule: &Rule, problem: impl Into<String>) -> Self {
        Self { rule: rule.to_string(), problem: problem.into() }
    }
}

pub(crate) fn together(rules: &[Rule], groups: &Groups) -> Result<(), RuleError> {
    let mut seen = HashMap::new();
    for rule in rules {
        alone(rule, groups).map_err(|problem| RuleError::new(rule, problem))?;
        let mut tools = rule.names().to_vec();
        tools.sort();
        let calls = crate::digest_of(&(tools, rule.tools == crate::Tools::All, &rule.when, rule.ask));
        // Validities combine. Any other difference would silently drop one rule's terms.
        let terms = crate::digest_of(&(&rule.bind, &rule.state, &rule.route));
        if seen.insert(calls, terms).is_some_and(|other| other != terms) {
            let problem = "conflicts with another that covers the same calls on other terms; merge the two";
            return Err(RuleError::new(rule, problem));
        }
    }
    Ok(())
}

fn alone(rule: &Rule, groups: &Groups) -> Result<(), String> {
    let route = &rule.route;
    let panels = || route.panels(usize::MAX);
    if let Some(group) = panels().flat_map(|it| &it.groups).find(|group| !groups.0.contains_key(*group)) {
        let hint = nearest(group, groups.0.keys().map(String::as_str));
        return Err(format!("names the group `{group}`, which is not among the reviewer groups{hint}"));
    }
    let only_people = panels().all(|panel| panel.groups.is_empty() && !panel.is_open());
    let people: HashSet<_> =
        panels().flat_map(|panel| &panel.reviewers).map(|name| one_person(name)).collect();
    let for_user = Route { deadline: route.deadline, on_deadline: route.on_deadline, ..Route::default() };
    let glass = route.break_glass.as_ref();
    if let Some(pointer) = pointers(rule).find(|it| it.as_str().starts_with("/arguments/")) {
        let fixed = &pointer.as_str()["/arguments".len()..];
        return Err(format!(
            "points at `{pointer}`, but its pointers start inside the arguments: write `{fixed}`"
        ));
    }
    let faults = [
        (rule.tools == crate::Tools::Named(Vec::new()), "names no tool"),
        (
            rule.bind.as_ref().is_some_and(Vec::is_empty),
            "has an empty `bind`; leave it out to bind every argument",
        ),
        (
            rule.when.iter().filter_map(|it| it.limit()).any(|it| !it.is_number()),
            "needs a number for `above`",
        ),
        (
            rule.valid.life.is_zero() || glass.is_some_and(|it| it.life.is_zero()),
            "is valid for no time at all",
        ),
        (route.deadline.is_zero(), "has a `deadline` of zero"),
        (route.escalate.iter().any(Panel::is_open), "escalates to nobody; name reviewers or groups"),
        (
            only_people && people.len() < route.quorum.get() as usize,
            "has a `quorum` larger than its list of reviewers",
        ),
        (glass.is_some_and(|it| it.people.is_empty()), "names no people for `break_glass`"),
        (
            rule.ask == Ask::User && *route != for_user,
            "asks the user and also sets reviewers' terms; write two rules",
        ),
    ];
    faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, problem)| Err(problem.into()))
}

impl Rules {
    /// Checks the rules' tools and pointers against the definitions that the server lists, by name.
    pub fn check(&self, listed: &HashMap<String, Json>) -> Result<(), RuleError> {
        for rule in self.iter() {
            let find = |tool: &String| {
                listed.get(tool).ok_or_else(|| {
                    let hint = nearest(tool, listed.keys().map(String::as_str));
                    RuleError::new(
                        rule,
                        format!("names the tool `{tool}`, which the server does not list{hint}"),
                    )
                })
            };
            rule.state.as_ref().map(|read| find(&read.tool)).transpose()?;
            let covered: Vec<_> = match rule.names() {
                [] => listed.values().collect(),
                names => names.iter().map(find).collect::<Result<_, _>>()?,
            };
            for pointer in pointers(rule) {
                // One tool that has the argument is enough: a rule may cover tools of different shapes.
                let misses: Option<Vec<_>> = covered.iter().map(|tool| missing(pointer, tool)).collect();
                if let Some(hint) = misses.and_then(|hints| hints.into_iter().max()) {
                    let problem = format!("points at `{pointer}`, which the tool's inputSchema lacks{hint}");
                    return Err(RuleError::new(rule, problem));
                }
            }
        }
        Ok(())
    }
}

fn pointers(rule: &Rule) -> impl Iterator<Item = &Pointer> {
    let shown = rule.show.values().filter_map(|shown| match shown {
        Shown::Argument(pointer) => Some(pointer),
        Shown::Text(_) => None,
    });
    let tested = rule.when.iter().map(|threshold| &threshold.argument);
    let read = rule.state.iter().flat_map(|read| &read.uses);
    rule.bind.iter().flatten().chain(tested).chain(read).chain(&rule.notify).chain(shown)
}

/// A hint, if the tool's schema lists its properties and `pointer` leads to none of them.
fn missing(pointer: &Pointer, definition: &Json) -> Option<String> {
    const OPEN: [&str; 7] =
        ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref"];
    let mut schema = definition.get("inputSchema")?.as_object()?;
    for step in pointer.steps() {
        let properties = schema.object("properties").filter(|properties| !properties.is_empty())?;
        if properties.get(&step).is_none() {
            let is_open =
                OPEN.iter().any(|key| schema.get(key).is_some_and(|it| it.as_bool() != Some(false)));
            let names: Vec<_> = properties.iter().map(|(name, _)| name).collect();
            return (!is_open).then(|| nearest(&step, names.iter().map(AsRef::as_ref)));
        }
        schema = properties.object(&step)?;
    }
    None
}

fn nearest<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> String {
    let scored =
        known.map(|name| (strsim::jaro_winkler(wanted, name), name)).filter(|(score, _)| *score > 0.7);
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
    best.map(|(_, name)| format!("; did you mean `{}`?", one_line(name))).unwrap_or_default()
}
