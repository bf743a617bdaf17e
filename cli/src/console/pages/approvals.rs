//! The review queue, and one request with its decision.

use askama::Template;
use axum::{extract::Path, response::Redirect};
use serde::Deserialize;
use surecall::{
    gate::{Action, AuditQuery, Change, Decision, Filter, Request, State, pretty},
    health::{Digest, text::one_line},
};

use super::audit;
use crate::console::{
    door::{Person, Posted},
    view::{Cell, Facts, LISTED, Page, Problem, Table, sentence, text},
};

const RECENT: usize = 20;

/// Each action with its value in a form, and the words and look of its button.
const BUTTONS: [(Action, &str, &str, &str); 6] = [
    (Action::Approve, "approve", "Approve", "primary"),
    (Action::Deny, "deny", "Deny", "danger"),
    (Action::BreakGlass, "break_glass", "Break the glass", "danger"),
    (Action::Revoke, "revoke", "Revoke the grant", "danger"),
    (Action::CloseReview, "close_review", "Close the break-glass review", ""),
    (Action::RecordRollback, "record_rollback", "Record a rollback", ""),
];

#[derive(Template)]
#[template(path = "queue.html")]
struct Queue {
    pending: Vec<Card>,
    is_cut: bool,
    others: Vec<(&'static str, Table)>,
}

/// What is shown of a request wherever it appears: the typed risk fields come first.
struct Card {
    id: String,
    tool: String,
    status: Cell,
    deadline: Option<Cell>,
    risk: Option<Facts>,
    context: Facts,
    preview: String,
    has_changed: bool,
}

impl Card {
    fn of(request: &Request) -> Self {
        let is_context = |label| matches!(label, "actor" | "tool");
        let (mut context, risk): (Vec<_>, Vec<_>) =
            request.facts().into_iter().partition(|it| is_context(it.label));
        context.retain(|line| line.label == "actor");
        let asked = &request.proposal.asked;
        let more = [("server", Cell::plain(&asked.server)), ("asked", Cell::when(request.made_at))];
        Self {
            id: request.id.clone(),
            tool: one_line(&asked.tool),
            status: Cell::badge(request.status()),
            deadline: request
                .due_at
                .filter(|_| matches!(request.state, State::Pending | State::Approved))
                .map(Cell::when),
            risk: (!risk.is_empty()).then(|| Facts::of_lines(risk)),
            context: Facts::of(context.into_iter().map(|it| (it.label, Cell::plain(it.value))).chain(more)),
            preview: one_line(asked.arguments.raw()),
            has_changed: changes(request).is_some(),
        }
    }
}

pub(in crate::console) async fn queue(person: Person) -> Page {
    let approvals = person.console.ledger.approvals();
    let pending = approvals.list(Filter::Pending, LISTED).await?;
    let mut unused = approvals.list(Filter::Granted, LISTED).await?;
    unused.retain(Request::is_unused);
    let mut recent = approvals.list(Filter::All, RECENT + pending.len()).await?;
    recent.retain(|request| request.state != State::Pending && !unused.iter().any(|it| it.id == request.id));
    let others = [
        ("Break-glass reviews that are open", approvals.list(Filter::AwaitingReview, LISTED).await?),
        ("Approved, and not used yet", unused),
        ("Recent", recent),
    ];
    let queue = Queue {
        is_cut: pending.len() == LISTED,
        pending: pending.iter().map(Card::of).collect(),
        others: others.iter().filter_map(|(heading, requests)| Some((*heading, table(requests)?))).collect(),
    };
    person.page("approvals", "Review", queue).await
}

fn table(requests: &[Request]) -> Option<Table> {
    let row = |request: &Request| {
        let (asked, votes) = (&request.proposal.asked, request.approvals.iter().chain(&request.denial));
        let people: Vec<_> = votes.map(|vote| vote.by.as_str()).collect();
        [
            Cell::plain(format!("{}/{}", asked.server, asked.tool))
                .linked(format!("approvals/{}", request.id)),
            Cell::plain(&asked.agent),
            Cell::badge(request.status()),
            Cell::maybe((!people.is_empty()).then(|| people.join(", "))),
            Cell::when(request.made_at),
        ]
    };
    Table::of(["Tool", "Agent", "State", "Decided by", "Asked"], requests.iter().map(row))
}

#[derive(Template)]
#[template(path = "request.html")]
struct Sheet<'a> {
    card: Card,
    terms: Facts,
    arguments: String,
    /// The earlier request, and what differs from it.
    changes: Option<(String, Table)>,
    history: Option<Table>,
    buttons: Vec<(&'static str, &'static str, &'static str)>,
    /// Why this person cannot approve a pending request.
    hindrance: Option<String>,
    fingerprint: Digest,
    csrf: &'a str,
}

pub(in crate::console) async fn request(person: Person, Path(id): Path<String>) -> Page {
    let (approvals, me) = (person.console.ledger.approvals(), person.reviewer());
    let request = approvals.get(&id).await?;
    let history = approvals.audit(AuditQuery { request: Some(id), ..AuditQuery::default() }).await?;
    let allowed = BUTTONS.into_iter().filter(|(action, ..)| request.allows(*action, &me).is_ok());
    let sheet = Sheet {
        card: Card::of(&request),
        terms: Facts::of_lines(request.terms()),
        arguments: pretty(&request.proposal.asked.arguments),
        changes: changes(&request),
        history: audit::table(&history),
        buttons: allowed.map(|(_, value, words, look)| (value, words, look)).collect(),
        hindrance: request
            .allows(Action::Approve, &me)
            .err()
            .filter(|_| request.state == State::Pending)
            .map(sentence),
        fingerprint: request.fingerprint(),
        csrf: &person.session.csrf,
    };
    person.page("approvals", &one_line(&request.proposal.asked.tool), sheet).await
}

fn changes(request: &Request) -> Option<(String, Table)> {
    let changes = request.changes.as_ref()?;
    let parts = [
        ("arguments", &changes.arguments),
        ("state", &changes.state),
        ("tool definition", &changes.definition),
        ("rule", &changes.rule),
    ];
    let side = |value: &Option<String>, look| {
        value.as_ref().map_or(Cell::maybe(None::<&str>), |it| Cell::plain(it).styled(look))
    };
    let row = |(part, change): (&str, &Change)| {
        [
            Cell::plain(part),
            Cell::code(&change.at),
            side(&change.before, "code before"),
            side(&change.after, "code after"),
        ]
    };
    let rows =
        parts.into_iter().flat_map(|(part, list)| list.iter().map(move |change| (part, change))).map(row);
    Some((text(&changes.since), Table::of(["In", "At", "Before", "Now"], rows)?))
}

#[derive(Deserialize)]
pub(in crate::console) struct Choice {
    action: Action,
    /// Of the request that was on the screen.
    fingerprint: Digest,
    #[serde(default)]
    reason: String,
}

pub(in crate::console) async fn decide(
    Path(id): Path<String>,
    Posted(person, choice): Posted<Choice>,
) -> Result<Redirect, Problem> {
    let decision = Decision::new(choice.action, person.reviewer()).because(choice.reason);
    let decided =
        person.console.ledger.approvals().decide(&id, decision.having_seen(choice.fingerprint)).await?;
    Ok(person.go_to(&format!("approvals/{}", decided.id)))
}
