//! What a reviewer reads. Every value is data from the call or the rule, with hidden characters made visible.

use std::fmt::{self, Write};

use surecall_health_core::{Json, text::visible};

use crate::{Change, Confirm, Field, Request, State};

/// One fact, on one line.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Its heading.
    pub label: &'static str,
    /// Its value, safe to print. A page must still escape it as HTML.
    pub value: String,
}

impl Field {
    /// Its heading.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Action => "action",
            Self::Target => "target",
            Self::Amount => "amount",
            Self::Destination => "destination",
            Self::DataClass => "data class",
            Self::Reversibility => "reversibility",
            Self::ExpectedResult => "expected result",
        }
    }
}

/// No value may start a line of its own, where it could pass for another fact.
fn flat(text: &str) -> String {
    visible(text).replace('\n', r"\n").replace('\t', r"\t")
}

fn line(label: &'static str, value: impl fmt::Display) -> Line {
    Line { label, value: flat(&value.to_string()) }
}

impl Request {
    /// What the call would do: actor, tool, the typed fields and the target's state.
    pub fn facts(&self) -> Vec<Line> {
        let asked = &self.proposal.asked;
        let user = asked.user.as_ref().map(|user| format!(", for {user}")).unwrap_or_default();
        let mut lines = vec![
            line("actor", format_args!("{}{user}", asked.agent)),
            line("tool", format_args!("{} on {}", asked.tool, asked.server)),
        ];
        // Text keeps its quotes, so that "20" is not taken for 20.
        let fields = self.proposal.fields.iter();
        lines.extend(
            fields.map(|(field, value)| line(field.label(), value.as_ref().map_or("(absent)", Json::raw))),
        );
        lines.extend(asked.state.as_ref().map(|state| line("current state", state)));
        lines
    }

    /// What approving it would allow, and who must.
    pub fn terms(&self) -> Vec<Line> {
        let proposal = &self.proposal;
        let bound = proposal.bound.as_ref().map_or("every argument".into(), |pointers| {
            let pointers: Vec<_> = pointers.iter().map(|pointer| pointer.as_str()).collect();
            format!("{}; any other argument may change", pointers.join(", "))
        });
        let validity = self.grant.map_or(proposal.validity, |grant| grant.validity);
        let mut lines = vec![line("rule", &proposal.rule), line("valid", validity), line("bound to", bound)];
        if proposal.confirm != Confirm::Only {
            lines.push(line("reviewers", format_args!("{} of: {}", proposal.route.quorum, self.deciders())));
        }
        lines
    }

    /// Where it stands, in a few words.
    pub fn status(&self) -> String {
        let note = match self.state {
            State::Pending if self.awaits_user() => ", awaits the user".into(),
            State::Pending if !self.approvals.is_empty() => {
                format!(", needs {} more", self.approvals_needed())
            }
            State::Pending if self.due_at.is_none() => ", paused".into(),
            State::Pending if self.escalations > 0 => ", escalated".into(),
            State::Approved | State::Lapsed if self.is_unused() => ", unused".into(),
            _ => String::new(),
        };
        let review = if self.awaits_review() { ", break-glass review open" } else { "" };
        format!("{}{note}{review}", self.state)
    }
}

/// The whole sheet as plain text: facts, terms, arguments and changes.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Line { label, value } in self.facts().into_iter().chain(self.terms()) {
            writeln!(f, "{label:<16} {value}")?;
        }
        write!(f, "\narguments\n{}", pretty(&self.proposal.asked.arguments))?;
        let Some(changes) = &self.changes else { return Ok(()) };
        let parts = [
            ("rule", &changes.rule),
            ("tool definition", &changes.definition),
            ("state", &changes.state),
            ("arguments", &changes.arguments),
        ];
        for (what, list) in parts.into_iter().filter(|(_, list)| !list.is_empty()) {
            write!(f, "\n\n{what} changed since request {}", changes.since)?;
            list.iter().try_for_each(|change| write!(f, "\n  {change}"))?;
        }
        Ok(())
    }
}

/// One line, safe to print.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|it| flat(it.as_deref().unwrap_or("(absent)")));
        let at = if self.at.is_empty() { String::new() } else { format!("{}: ", flat(&self.at)) };
        write!(f, "{at}{before} → {after}")
    }
}

/// `json` indented, digit for digit, and safe to print.
///
/// ```
/// assert_eq!(surecall_approvals::pretty(&r#"{"n":9007199254740993}"#.parse()?), "{\n  \"n\": 9007199254740993\n}");
/// # Ok::<(), surecall_health_core::JsonError>(())
/// ```
pub fn pretty(json: &Json) -> String {
    let mut text = String::new();
    indent(json, 0, &mut text).expect("writing to a String cannot fail");
    text
}

fn indent(json: &Json, depth: usize, out: &mut String) -> fmt::Result {
    /// Deeper values stay on one line, so that the text grows no faster than the JSON.
    const DEEPEST: usize = 8;
    let key = |key: &str| format!("{}: ", flat(Json::from(key).raw()));
    let (brackets, members): (_, Vec<_>) = match (json.as_object(), json.as_array()) {
        (Some(object), _) => (['{', '}'], object.iter().map(|(name, it)| (key(&name), it.clone())).collect()),
        (_, items) => (['[', ']'], items.into_iter().flatten().map(|it| (String::new(), it)).collect()),
    };
    if members.is_empty() || depth == DEEPEST {
        return out.write_str(&flat(json.raw()));
    }
    for (index, (key, value)) in members.iter().enumerate() {
        let lead = if index == 0 { brackets[0] } else { ',' };
        write!(out, "{lead}\n{:1$}{key}", "", 2 * depth + 2)?;
        indent(value, depth + 1, out)?;
    }
    write!(out, "\n{:1$}{2}", "", 2 * depth, brackets[1])
}
