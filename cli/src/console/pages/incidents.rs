//! Incidents, and the attempts behind each.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use askama::Template;
use axum::{extract::Path, response::Redirect};
use serde::Deserialize;
use surecall::{
    health::incident::{Closure, State},
    watch::{Event, Incident},
};

use super::given;
use crate::console::{
    door::{Person, Posted},
    view::{Cell, Facts, LISTED, Ladder, Page, Problem, Prose, Table, sentence, span},
};

const CLEARED: usize = 20;
const ATTEMPTS: usize = 50;

#[derive(Template)]
#[template(path = "incident-card.html")]
struct Card {
    id: String,
    subject: String,
    code: Cell,
    state: Cell,
    detail: Prose,
    ladder: Option<Ladder>,
    row: Facts,
    /// Who must do what, unless it is over.
    action: Option<Prose>,
}

impl Card {
    fn of(it: &Incident) -> Self {
        let authority = it.authority.as_str().replace('_', " ");
        Self {
            id: it.id.clone(),
            subject: it.subject(),
            code: Cell::code(it.cause.code),
            state: Cell::badge(it.state),
            detail: it.detail.as_ref().map(sentence).map(Prose::of).unwrap_or_default(),
            ladder: it.cause.layer.map(|_| Ladder(it.layers)),
            row: Facts::of([
                ("agent", names(&it.agents)),
                ("impact", Cell::plain(it.impact())),
                ("evidence", Cell::when(it.evidence_time)),
                ("confidence", Cell::plain(it.confidence)),
                ("retries", Cell::plain(it.retries)),
                ("authority", Cell::plain(&authority)),
                ("verification", Cell::plain(it.verification)),
            ]),
            action: (it.state != State::Cleared)
                .then(|| Prose::of(format!("The {authority} must {}.", it.action()))),
        }
    }
}

fn names(names: &BTreeSet<Arc<str>>) -> Cell {
    Cell::maybe((!names.is_empty()).then(|| Vec::from_iter(names.iter().cloned()).join(", ")))
}

#[derive(Template)]
#[template(path = "incidents.html")]
struct List {
    cards: Vec<Card>,
    more: usize,
    cleared: Option<Table>,
    dropped: u64,
}

pub(in crate::console) async fn list(person: Person) -> Page {
    let ledger = &person.console.ledger;
    let (incidents, cleared) = (ledger.incidents().await?, ledger.cleared_incidents(CLEARED).await?);
    let row = |it: &Incident| {
        [
            Cell::plain(it.subject()).linked(format!("incidents/{}", it.id)),
            Cell::maybe(it.cause.layer),
            Cell::code(it.cause.code),
            Cell::plain(it.impact()),
            Cell::plain(it.verification),
            Cell::when(it.changed_at),
        ]
    };
    let list = List {
        cards: incidents.iter().take(LISTED).map(Card::of).collect(),
        more: incidents.len().saturating_sub(LISTED),
        cleared: Table::of(
            ["Where", "Layer", "Code", "Impact", "Verification", "Cleared"],
            cleared.iter().map(row),
        ),
        dropped: ledger.events_dropped(None).await?,
    };
    person.page("incidents", "Incidents", list).await
}

#[derive(Template)]
#[template(path = "incident.html")]
struct One<'a> {
    card: Card,
    more: Facts,
    attempts: Option<Table>,
    may_close: bool,
    csrf: &'a str,
}

pub(in crate::console) async fn one(person: Person, Path(id): Path<String>) -> Page {
    let ledger = &person.console.ledger;
    let it = ledger.incident(&id).await?.ok_or_else(|| Problem::not_found("incident"))?;
    let row = |event: &Event| {
        let Event { origin, outcome, .. } = event;
        [
            Cell::time(event.at),
            Cell::plain(&origin.agent),
            Cell::maybe(origin.run.as_ref()),
            Cell::plain(&origin.tool),
            Cell::plain(outcome.attempt),
            Cell::badge(outcome.status),
            Cell::words(outcome.delivery),
            Cell::maybe(outcome.http_status.map(i64::from).or(outcome.rpc_code)),
            Cell::plain(span(Duration::from_micros(event.attempt_us))).styled("time"),
            Cell::maybe(outcome.retry_owner),
        ]
    };
    let headings =
        ["Time", "Agent", "Run", "Tool", "Attempt", "Status", "Delivery", "Answer", "Took", "Resent by"];
    let closed =
        it.closed.as_ref().map(|it| it.reason.iter().fold(it.by.clone(), |by, why| format!("{by}: {why}")));
    let doubts = if it.operations.is_empty() { String::new() } else { "operations".into() };
    let one = One {
        card: Card::of(&it),
        more: Facts::of([
            ("opened", Cell::time(it.opened_at)),
            ("tools", names(&it.tools)),
            ("writes in doubt", names(&it.operations).linked(doubts)),
            ("closed by", Cell::maybe(closed)),
        ]),
        attempts: Table::of(headings, ledger.attempts_of(&it, ATTEMPTS).await?.iter().map(row)),
        may_close: it.state != State::Cleared && person.is_operator(),
        csrf: &person.session.csrf,
    };
    person.page("incidents", &it.subject(), one).await
}

#[derive(Deserialize)]
pub(in crate::console) struct Why {
    #[serde(default)]
    reason: String,
}

pub(in crate::console) async fn close(
    Path(id): Path<String>,
    Posted(person, why): Posted<Why>,
) -> Result<Redirect, Problem> {
    let closure = Closure { by: person.as_operator()?, reason: given(&why.reason) };
    let closed = person.console.ledger.close_incident(&id, closure).await?;
    Ok(person.go_to(&format!("incidents/{}", closed.ok_or_else(|| Problem::not_found("incident"))?.id)))
}
