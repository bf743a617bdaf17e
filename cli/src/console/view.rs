//! The parts that pages are made of. Templates escape all text; here it is also made visible.

use std::{fmt::Display, time::Duration};

use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::StatusCode;
use surecall::{
    gate::{ApprovalError, Filter, Line},
    health::{Layers, Timestamp, text::visible},
    ledger::LedgerError,
};

use super::door::Person;

/// The most items that one list shows.
pub(super) const LISTED: usize = 200;

pub(super) type Page = Result<Html<String>, Problem>;

#[derive(Template)]
#[template(path = "shell.html")]
struct Shell<'a> {
    /// Links are relative to this path.
    root: &'a str,
    here: &'a str,
    title: &'a str,
    section: &'a str,
    /// The path, name and count of each section.
    sections: [(&'a str, &'a str, String); 5],
    person: String,
    csrf: &'a str,
    body: String,
}

impl Person {
    /// `body` inside the navigation, as a page of `section`.
    pub(super) async fn page(&self, section: &str, title: &str, body: impl Template) -> Page {
        let (ledger, approvals) = (&self.console.ledger, self.console.ledger.approvals());
        let (pending, incidents, doubts) = tokio::try_join!(
            approvals.list(Filter::Pending, 100),
            ledger.incidents(),
            ledger.operations_in_doubt()
        )?;
        let count = |count: usize| match count {
            0 => String::new(),
            1..100 => count.to_string(),
            _ => "99+".into(),
        };
        let sections = [
            ("approvals", "Review", count(pending.len())),
            ("incidents", "Incidents", count(incidents.len())),
            ("operations", "In doubt", count(doubts.len())),
            ("charts", "Charts", String::new()),
            ("audit", "Audit", String::new()),
        ];
        let (person, csrf) = (text(&self.session.name), &self.session.csrf);
        let (root, here, body) = (self.console.url.path(), &self.here, body.render()?);
        Ok(Html(Shell { root, here, title, section, sections, person, csrf, body }.render()?))
    }

    pub(super) fn go_to(&self, page: &str) -> Redirect {
        Redirect::to(&format!("{}{page}", self.console.url.path()))
    }
}

/// A page that only says why there is no other.
#[derive(Template)]
#[template(path = "problem.html")]
pub(super) struct Problem {
    status: StatusCode,
    title: &'static str,
    advice: String,
    /// Where the way back leads.
    back: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, title: &'static str, advice: impl Into<String>) -> Self {
        Self { status, title, advice: text(advice.into()), back: "/".into() }
    }

    pub(super) fn forbidden(advice: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Nothing was changed", advice)
    }

    pub(super) fn not_found(what: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "Not found",
            format!("There is no such {what}. It may have aged out."),
        )
    }

    pub(super) fn internal(error: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong", sentence(error))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Html(self.render().unwrap_or_default())).into_response()
    }
}

impl From<askama::Error> for Problem {
    fn from(error: askama::Error) -> Self {
        Self::internal(error)
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::UnknownOperation => Self::not_found("operation"),
            LedgerError::Unresolvable(_) => Self {
                back: "../operations".into(),
                ..Self::new(StatusCode::CONFLICT, "Nothing was changed", sentence(error))
            },
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, "The state cannot be used", sentence(error)),
        }
    }
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::Ledger(error) => error.into(),
            ApprovalError::UnknownRequest(_) => Self::not_found("request"),
            ApprovalError::Refused { ref id, .. } => Self {
                back: format!("../approvals/{id}"),
                ..Self::new(StatusCode::CONFLICT, "Nothing was changed", sentence(&error))
            },
            _ => Self::internal(error),
        }
    }
}

/// One value, with how it looks.
#[derive(Default, Template)]
#[template(path = "cell.html")]
pub(super) struct Cell {
    text: String,
    class: String,
    link: String,
    hint: String,
}

impl Cell {
    pub(super) fn plain(value: impl Display) -> Self {
        Self { text: text(value), ..Self::default() }
    }

    pub(super) fn maybe(value: Option<impl Display>) -> Self {
        value.map_or_else(|| Self::plain("–").styled("faint"), Self::plain)
    }

    pub(super) fn code(value: impl Display) -> Self {
        Self::plain(value).styled("code")
    }

    /// The name of an enum's value, in words.
    pub(super) fn words(name: impl Display) -> Self {
        Self::plain(name.to_string().replace('_', " "))
    }

    /// A state in the colour of its first word.
    pub(super) fn badge(state: impl Display) -> Self {
        let badge = Self::words(state);
        let tone = match badge.text.split([' ', ',']).next().unwrap_or_default() {
            "approved" | "used" | "verified" | "cleared" | "executed" | "applied" => "good",
            "open" | "stuck" | "failed" | "denied" | "revoked" | "glass" => "bad",
            "pending" | "waiting" | "uncertain" | "recovering" | "escalated" => "warn",
            _ => "calm",
        };
        badge.styled(&format!("badge {tone}"))
    }

    /// How long ago or how far ahead, with the exact time as a hint.
    pub(super) fn when(time: Timestamp) -> Self {
        let ahead = time.duration_since(Timestamp::now());
        let words = match (ahead.unsigned_abs(), ahead.is_positive()) {
            (gap, false) if gap.as_secs() < 60 => "just now".into(),
            (gap, true) if gap.as_secs() < 60 => "under a minute left".into(),
            (gap, false) => format!("{} ago", span(gap)),
            (gap, true) => format!("{} left", span(gap)),
        };
        Self { hint: Self::time(time).text, ..Self::plain(words).styled("time") }
    }

    pub(super) fn time(time: Timestamp) -> Self {
        Self::plain(time.strftime("%F %T UTC")).styled("time")
    }

    pub(super) fn styled(self, class: &str) -> Self {
        Self { class: class.into(), ..self }
    }

    pub(super) fn linked(self, link: String) -> Self {
        Self { link, ..self }
    }
}

/// Rows under headings. On a phone each row becomes a list of labelled values.
#[derive(Template)]
#[template(path = "table.html")]
pub(super) struct Table {
    headings: Vec<&'static str>,
    rows: Vec<Vec<(&'static str, Cell)>>,
}

impl Table {
    /// `None` if there are no rows.
    pub(super) fn of<const N: usize>(
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> Option<Self> {
        let rows: Vec<_> = rows.into_iter().map(|row| headings.into_iter().zip(row).collect()).collect();
        (!rows.is_empty()).then(|| Self { headings: headings.into(), rows })
    }
}

/// Labelled values.
#[derive(Template)]
#[template(path = "facts.html")]
pub(super) struct Facts(Vec<(String, Cell)>);

impl Facts {
    pub(super) fn of<L: Display>(facts: impl IntoIterator<Item = (L, Cell)>) -> Self {
        Self(facts.into_iter().map(|(label, cell)| (text(label), cell)).collect())
    }

    pub(super) fn of_lines(lines: Vec<Line>) -> Self {
        Self::of(lines.into_iter().map(|line| (line.label, Cell::plain(line.value))))
    }
}

/// Words in which backticks mark commands. One that has a page here becomes a link to that.
#[derive(Default, Template)]
#[template(source = "{% for part in self.0 %}{{ part|safe }}{% endfor %}", ext = "html")]
pub(super) struct Prose(Vec<Cell>);

impl Prose {
    pub(super) fn of(words: String) -> Self {
        let part = |(index, part): (usize, &str)| match part {
            _ if index % 2 == 0 => Cell::plain(part),
            "surecall approvals list" => Cell::plain("the review queue").linked("approvals".into()),
            "surecall operations" => Cell::plain("the In doubt page").linked("operations".into()),
            _ => Cell::code(part),
        };
        Self(words.split('`').enumerate().map(part).collect())
    }
}

/// The five layers, each with its state.
#[derive(Template)]
#[template(path = "ladder.html")]
pub(super) struct Ladder(pub(super) Layers);

pub(super) fn text(value: impl Display) -> String {
    visible(&value.to_string()).into_owned()
}

/// An error's text as a sentence.
pub(super) fn sentence(words: impl Display) -> String {
    let mut words = text(words) + ".";
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    words
}

/// A duration in its largest fitting unit.
pub(super) fn span(duration: Duration) -> String {
    match duration.as_secs() {
        0 if duration.as_millis() < 10 => format!("{:.1} ms", duration.as_secs_f64() * 1e3),
        0 => format!("{} ms", duration.as_millis()),
        1..10 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
