//! Recognises an answer that shows only part of what the destination holds. A miss in it proves nothing.

use std::collections::BTreeSet;

use surecall_health_core::{Json, Pointer};

use super::{Check, records::select};

/// Members that say "there is more", in lower case and without underscores.
const FLAGS: &[&str] = &[
    "truncated",
    "istruncated",
    "hasmore",
    "hasnextpage",
    "incompleteresults",
    "nextcursor",
    "nextlink",
    "@odata.nextlink",
    "nextpage",
    "nextpagetoken",
    "nexttoken",
];

/// Whether anything on the way to what `checks` point at is flagged as a page, or is broken JSON text.
pub(super) fn is_cut(answer: &Json, checks: &[Check], flag: Option<&Pointer>) -> bool {
    let on_the_way: BTreeSet<_> = checks
        .iter()
        .map(|check| check.at.as_str())
        .flat_map(|at| at.match_indices('/').map(|(end, _)| &at[..end]))
        .chain(["/_meta"])
        .collect();
    // A single record may have a `next` of its own.
    let is_list = checks.iter().any(|check| check.at.as_str().contains("/*"));
    let is_page =
        |parent: &Json| is_flagged(parent) || (is_list && parent.get("next").is_some_and(|it| is_set(&it)));
    flag.is_some_and(|flag| select(flag.as_str(), answer).iter().any(is_set))
        || on_the_way.into_iter().flat_map(|at| select(at, answer)).any(|parent| match parent.as_text() {
            Some(text) if text.trim_start().starts_with(['{', '[']) => {
                text.parse::<Json>().ok().is_none_or(|inner| is_page(&inner))
            }
            _ => is_page(&parent),
        })
}

fn is_flagged(parent: &Json) -> bool {
    let is_flag = |name: &str| FLAGS.contains(&name.replace('_', "").to_ascii_lowercase().as_str());
    parent
        .as_object()
        .is_some_and(|object| object.iter().any(|(name, value)| is_flag(&name) && is_set(value)))
}

fn is_set(value: &Json) -> bool {
    !matches!(value.raw(), "null" | "false" | "0" | r#""""#)
}

/// What is left of a string that ends in a mark of omission.
pub(super) fn kept_start(value: &Json) -> Option<String> {
    let text = value.as_text()?;
    let marks = ["[truncated]", "(truncated)", "…", "..."];
    let start = marks.iter().fold(text.trim_end(), |text, mark| text.trim_end_matches(mark).trim_end());
    (start.len() < text.trim_end().len()).then(|| start.to_owned())
}

/// Whether `found` is the start of `wanted`, and then a mark of omission.
pub(super) fn is_start_of(found: &Json, wanted: &Json) -> bool {
    kept_start(found).zip(wanted.as_text()).is_some_and(|(start, whole)| whole.starts_with(&start))
}
