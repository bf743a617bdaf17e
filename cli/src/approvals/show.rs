//! Requests on the terminal, and as JSON.

use std::{collections::BTreeMap, io};

use serde::Serialize;
use surecall::{
    Json,
    gate::{Change, Changes, Emergency, Field, Grant, Request, RuleRef, State, Vote},
    health::{Digest, Pointer, Timestamp, text::one_line},
};

use crate::{options::Format, output};

/// A request as programs get it.
#[derive(Serialize)]
pub(super) struct Document<'a> {
    id: &'a str,
    state: State,
    status: String,
    fingerprint: Digest,
    made_at: Timestamp,
    due_at: Option<Timestamp>,
    agent: &'a str,
    user: Option<&'a str>,
    server: &'a str,
    tool: &'a str,
    arguments: &'a Json,
    fields: &'a BTreeMap<Field, Option<Json>>,
    current_state: Option<&'a Json>,
    changes: Option<&'a Changes>,
    rule: &'a RuleRef,
    valid: String,
    bound: Option<&'a [Pointer]>,
    reviewers: String,
    confirmation: Option<&'a Vote>,
    approvals: &'a [Vote],
    approvals_needed: usize,
    denial: Option<&'a Vote>,
    uses: u32,
    break_glass: Option<&'a Emergency>,
    rollback: Option<&'a Vote>,
    repeats: u32,
}

impl<'a> Document<'a> {
    pub(super) fn of(request: &'a Request) -> Self {
        let (proposal, asked) = (&request.proposal, &request.proposal.asked);
        Self {
            id: &request.id,
            state: request.state,
            status: request.status(),
            fingerprint: request.fingerprint(),
            made_at: request.made_at,
            due_at: request.due_at,
            agent: &asked.agent,
            user: asked.user.as_deref(),
            server: &asked.server,
            tool: &asked.tool,
            arguments: &asked.arguments,
            fields: &proposal.fields,
            current_state: asked.state.as_ref(),
            changes: request.changes.as_ref(),
            rule: &proposal.rule,
            valid: request.grant.map_or(proposal.validity, |grant| grant.validity).to_string(),
            bound: proposal.bound.as_deref(),
            reviewers: request.deciders(),
            confirmation: request.confirmation.as_ref(),
            approvals: &request.approvals,
            approvals_needed: request.approvals_needed(),
            denial: request.denial.as_ref(),
            uses: request.grant.map_or(0, |grant| grant.uses),
            break_glass: request.emergency.as_ref(),
            rollback: request.rollback.as_ref(),
            repeats: request.repeats,
        }
    }
}

pub(super) fn table(requests: &[Request]) -> io::Result<()> {
    let row = |request: &Request| {
        let asked = &request.proposal.asked;
        let mut arguments: String = asked.arguments.raw().chars().take(61).collect();
        if arguments.len() < asked.arguments.raw().len() {
            arguments.push('…');
        }
        let tool = format!("{}/{}", asked.server, asked.tool);
        [
            request.id.clone(),
            output::time(request.made_at),
            asked.agent.clone(),
            tool,
            request.status(),
            arguments,
        ]
    };
    output::table(["id", "asked", "agent", "tool", "state", "arguments"], requests.iter().map(row))
}

pub(super) fn whole(request: &Request, format: Format) -> io::Result<()> {
    if format.json {
        return output::json(&Document::of(request));
    }
    let due = request.due_at.map(|due| format!(", until {}", output::time(due))).unwrap_or_default();
    let heading =
        format!("Request {} of {}: {}{due}", request.id, output::time(request.made_at), request.status());
    output::line(format_args!("{}\n\n{request}", ::console::style(heading).bold()))?;

    let emergency = request.emergency.as_ref();
    let votes = (request.confirmation.iter().map(|vote| ("confirmed", vote)))
        .chain(request.approvals.iter().map(|vote| ("approved", vote)))
        .chain(request.denial.iter().map(|vote| ("denied", vote)))
        .chain(emergency.map(|emergency| ("glass broken", &emergency.broken)))
        .chain(emergency.and_then(|emergency| emergency.reviewed.as_ref()).map(|vote| ("reviewed", vote)))
        .chain(request.rollback.iter().map(|vote| ("rolled back", vote)));
    let votes: Vec<_> =
        votes.map(|(what, vote)| (what, format!("{} by {}", output::time(vote.at), said(vote)))).collect();
    if !votes.is_empty() {
        output::line("")?;
    }
    output::fields(votes)
}

/// A person's name, with their reason.
pub(super) fn said(vote: &Vote) -> String {
    one_line(&vote.reason.iter().fold(vote.by.clone(), |by, reason| format!("{by}: {reason}")))
}

pub(super) fn decided(request: &Request, format: Format) -> io::Result<()> {
    if format.json {
        return output::json(&Document::of(request));
    }
    let next = match request.grant {
        Some(Grant { validity, .. }) if request.state == State::Approved => {
            format!(" The agent may now run it {validity}.")
        }
        _ => String::new(),
    };
    let tool = one_line(&request.proposal.asked.tool);
    output::line(format_args!("Request {} for {tool} is {}.{next}", request.id, request.status()))
}

pub(super) fn accepted(tool: &str, changes: &[Change], format: Format) -> io::Result<()> {
    if format.json {
        return output::json(&serde_json::json!({ "tool": tool, "changes": changes }));
    }
    output::line(format_args!("From now on {} is destructive only if its server says so.", one_line(tool)))?;
    changes.iter().try_for_each(|change| output::line(format_args!("  {change}")))
}
