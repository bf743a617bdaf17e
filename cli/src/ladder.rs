//! A verdict for a person: the five layers as a ladder, then the cause and the next step.

use std::fmt::Write;

use ::console::{Style, StyledObject};
use surecall::{
    Status, Verdict,
    health::{LayerState, text::visible},
};

/// The status in its colour.
pub(crate) fn status(status: Status) -> StyledObject<Status> {
    let style = match status {
        Status::Verified => Style::new().green(),
        Status::Unverified => Style::new().cyan(),
        Status::Failed => Style::new().red(),
        Status::Uncertain | Status::Waiting => Style::new().yellow(),
    };
    style.bold().apply_to(status)
}

/// One rung's mark in its colour.
pub(crate) fn mark(state: LayerState) -> StyledObject<&'static str> {
    match state {
        LayerState::Passed => Style::new().green().apply_to("✓"),
        LayerState::Failed => Style::new().red().apply_to("✗"),
        LayerState::Unobserved => Style::new().dim().apply_to("·"),
    }
}

/// The whole verdict, without a final line end.
pub(crate) fn ladder(verdict: &Verdict) -> String {
    let mut text = String::new();
    for (layer, state) in verdict.layers.iter() {
        let _ = writeln!(text, "{} {layer:13}  {state}", mark(state));
    }
    let code = verdict.code.map(|code| format!(" ({code})")).unwrap_or_default();
    let plural = if verdict.attempts == 1 { "" } else { "s" };
    let _ = write!(
        text,
        "\n{}{code}, effect {}, {} attempt{plural}",
        status(verdict.status),
        verdict.effect,
        verdict.attempts
    );

    let evidence = verdict.verification.as_ref();
    let details = [
        ("cause", verdict.cause.clone()),
        ("scope", verdict.required_scope.clone()),
        (
            "evidence",
            evidence
                .map(|it| format!("{}, {} confidence, at {:.0}", it.method, it.confidence, it.evidence_time)),
        ),
        (
            "repeat",
            verdict.repeat.map(|it| format!("of the call made at {:.0}; this one was not sent", it.first_at)),
        ),
        ("operation", verdict.operation.clone()),
        ("approval", verdict.approval.as_ref().map(|approval| approval.id.clone())),
        ("next", (!verdict.is_success()).then(|| format!("{} {}", verdict.change(), verdict.advice()))),
    ];
    for (label, detail) in details {
        if let Some(detail) = detail {
            let _ = write!(
                text,
                "\n  {}  {}",
                Style::new().dim().apply_to(format!("{label:9}")),
                visible(&detail)
            );
        }
    }
    text
}
