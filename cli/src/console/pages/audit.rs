//! The audit trail.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use surecall::gate::{
    ApprovalError, AuditQuery, Vote,
    audit::{Entry, Kind},
};

use crate::console::{
    door::Person,
    view::{Cell, Page, Table, sentence},
};

const PAGE: u32 = 50;

#[derive(Deserialize)]
pub(in crate::console) struct Options {
    before: Option<u64>,
    /// Checking reads the whole chain, so it is done when asked for.
    check: Option<String>,
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit {
    entries: Option<Table>,
    older: Option<u64>,
    /// The tone and the words of a check.
    checked: Option<(&'static str, String)>,
}

pub(in crate::console) async fn page(person: Person, Query(options): Query<Options>) -> Page {
    let approvals = person.console.ledger.approvals();
    let entries = approvals.audit(AuditQuery { request: None, before: options.before, limit: PAGE }).await?;
    let checked = match options.check {
        None => None,
        Some(_) => Some(match approvals.verify_audit(None).await {
            Ok(head) => ("good", format!("The chain is whole. Its head is {}:{}", head.entries, head.hash)),
            Err(ApprovalError::Broken(broken)) => ("bad", sentence(broken)),
            Err(error) => return Err(error.into()),
        }),
    };
    let older =
        entries.last().filter(|oldest| entries.len() == PAGE as usize && oldest.id > 1).map(|it| it.id);
    person.page("audit", "Audit", Audit { entries: table(&entries), older, checked }).await
}

pub(super) fn table(entries: &[Entry]) -> Option<Table> {
    let row = |Entry { id, event, .. }: &Entry| {
        let who = |vote: &Vote| vote.via.iter().fold(vote.by.clone(), |by, via| format!("{by} ({via})"));
        let mut people: Vec<_> = event.people.iter().map(who).collect();
        people.extend(event.agent.clone().filter(|_| event.kind == Kind::Requested));
        let details: Vec<_> = (event.people.iter().filter_map(|vote| vote.reason.clone()))
            .chain(event.outcome.map(|it| format!("{}, effect {}", it.status, it.effect)))
            .chain(event.note.clone())
            .collect();
        let link = event.request.as_ref().map(|request| format!("approvals/{request}"));
        [
            Cell::plain(id).styled("faint"),
            Cell::time(event.at),
            Cell::badge(event.kind),
            Cell::plain(format!("{}/{}", event.server, event.tool)).linked(link.unwrap_or_default()),
            Cell::maybe((!people.is_empty()).then(|| people.join(", "))),
            Cell::maybe((!details.is_empty()).then(|| details.join("; "))),
        ]
    };
    Table::of(["No.", "Time", "Event", "Tool", "Who", "Detail"], entries.iter().map(row))
}
