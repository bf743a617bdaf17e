//! The writes that may or may not have happened, and a person's word on them.

use askama::Template;
use axum::{
    extract::{Path, Query},
    response::Redirect,
};
use serde::Deserialize;
use surecall::{
    Json,
    health::operation::{Operation, Resolution},
};

use super::given;
use crate::console::{
    door::{Person, Posted},
    view::{Cell, Facts, LISTED, Ladder, Page, Problem, sentence, text},
};

#[derive(Template)]
#[template(path = "operations.html")]
struct List<'a> {
    cards: Vec<Card>,
    more: usize,
    /// What the word that was just given has done.
    news: Option<String>,
    may_resolve: bool,
    csrf: &'a str,
}

struct Card {
    id: String,
    subject: String,
    cause: String,
    ladder: Option<Ladder>,
    shown: Option<Facts>,
    facts: Facts,
    is_open: bool,
}

impl Card {
    fn of(operation: &Operation) -> Self {
        let (intent, verdict) = (&operation.intent, operation.verdict.as_ref());
        let shown = intent.shown.as_ref().and_then(Json::as_object);
        Self {
            id: intent.id.clone(),
            subject: text(format_args!("{}/{}", intent.server, intent.tool)),
            cause: verdict.and_then(|it| it.cause.as_ref()).map(sentence).unwrap_or_default(),
            ladder: verdict.map(|it| Ladder(it.layers)),
            shown: shown.map(|it| {
                Facts::of(
                    it.iter()
                        .map(|(at, value)| (at.trim_start_matches('/').to_owned(), Cell::plain(value.raw()))),
                )
            }),
            facts: Facts::of([
                ("agent", Cell::plain(&intent.agent)),
                ("sent", Cell::time(operation.started_at)),
                ("operation", Cell::code(&intent.id)),
                ("idempotency key", Cell::maybe(intent.key.as_ref().map(Json::raw))),
            ]),
            is_open: operation.is_open(),
        }
    }
}

#[derive(Deserialize)]
pub(in crate::console) struct Options {
    resolved: Option<String>,
}

pub(in crate::console) async fn list(person: Person, Query(options): Query<Options>) -> Page {
    let ledger = &person.console.ledger;
    let resolved = match options.resolved {
        Some(id) => ledger.operation(&id).await?,
        None => None,
    };
    let news = resolved.and_then(|it| {
        let next = if it.resolution.as_ref()?.applied {
            "applied. Its next repeat is told so, and is not sent."
        } else {
            "not applied. Its next repeat is sent."
        };
        Some(text(format_args!("{}/{} is recorded as {next}", it.intent.server, it.intent.tool)))
    });
    let doubts = ledger.operations_in_doubt().await?;
    let list = List {
        cards: doubts.iter().take(LISTED).map(Card::of).collect(),
        more: doubts.len().saturating_sub(LISTED),
        news,
        may_resolve: person.is_operator(),
        csrf: &person.session.csrf,
    };
    person.page("operations", "In doubt", list).await
}

#[derive(Deserialize)]
pub(in crate::console) struct Word {
    outcome: Outcome,
    #[serde(default)]
    reason: String,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Applied,
    NotApplied,
}

pub(in crate::console) async fn resolve(
    Path(id): Path<String>,
    Posted(person, word): Posted<Word>,
) -> Result<Redirect, Problem> {
    let (applied, reason) = (word.outcome == Outcome::Applied, given(&word.reason));
    let resolved =
        person.console.ledger.resolve(&id, Resolution { applied, by: person.as_operator()?, reason }).await?;
    Ok(person.go_to(&format!("operations?resolved={}", resolved.id())))
}
