//! What `init` says about each server.

use std::{fmt, path::PathBuf};

use ::console::style;
use serde::Serialize;
use serde_json::Value;
use surecall::health::text;

use super::{client::Client, entry::Entry, secret::must_stay};
use crate::{exit::Failure, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// `--write` would put the proxy in front.
    Ready,
    Guarded,
    AlreadyGuarded,
    Restored,
    /// It is left as it is, on purpose.
    Skipped,
    Failed,
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    /// The server's name in the client.
    id: String,
    file: PathBuf,
    pub(super) state: State,
    detail: String,
    /// The keys that change, as lines that start with `-` or `+`. Secrets are hidden.
    change: Vec<String>,
    pub(super) backup: Option<PathBuf>,
}

impl Row {
    pub(super) fn new(client: &Client, entry: &Entry, state: State, detail: impl Into<String>) -> Self {
        let (id, file) = (entry.name().into(), client.path.clone());
        Self { id, file, state, detail: detail.into(), change: Vec::new(), backup: None }
    }

    /// Notes how saving the client's file went.
    pub(super) fn written(&mut self, backup: &Result<PathBuf, Failure>) {
        match backup {
            Ok(backup) => (self.state, self.backup) = (State::Guarded, Some(backup.clone())),
            Err(failure) => (self.state, self.detail) = (State::Failed, failure.to_string()),
        }
    }

    pub(super) fn changing(mut self, old: &Entry, new: &Entry) -> Self {
        for edit in old.edits_to(new) {
            let key = [&edit.parents[old.at.len()..], std::slice::from_ref(&edit.key)].concat().join(".");
            for (sign, value) in [('-', &edit.old), ('+', &edit.new)] {
                let is_ours = key == "args" && (if sign == '-' { old } else { new }).is_proxy();
                let shown =
                    value.as_ref().map(|value| if is_ours { value.clone() } else { masked(&key, value) });
                self.change.extend(shown.map(|value| format!("{sign} {key}: {value}")));
            }
        }
        self
    }
}

/// `value` without what may be a secret.
fn masked(key: &str, value: &Value) -> Value {
    let hidden = || Value::from("…");
    let words = |words: &mut dyn Iterator<Item = String>| -> Vec<Value> {
        let mut before = String::new();
        let mask = |word: String| {
            if must_stay(&std::mem::replace(&mut before, word.clone()), &word) {
                hidden()
            } else {
                word.into()
            }
        };
        words.map(mask).collect()
    };
    match (key, value) {
        ("type" | "transport" | "env_vars" | "bearer_token_env_var", _) => value.clone(),
        ("args", Value::Array(items)) => words(&mut items.iter().map(super::entry::as_word)).into(),
        ("command" | "url" | "serverUrl" | "httpUrl", Value::String(line)) => {
            let has_secret = words(&mut line.split_whitespace().map(String::from)).contains(&hidden());
            if has_secret && !std::path::Path::new(line).exists() { hidden() } else { value.clone() }
        }
        (_, Value::Object(members)) => members.keys().map(|key| (key.clone(), hidden())).collect(),
        _ => hidden(),
    }
}

/// Prints the rows under the names of their files.
pub(super) fn print(rows: &[Row]) -> std::io::Result<()> {
    for rows in rows.chunk_by(|a, b| a.file == b.file) {
        output::line(style(text::visible(&rows[0].file.to_string_lossy())).bold())?;
        rows.iter().try_for_each(output::line)?;
        if let Some(backup) = rows.iter().find_map(|row| row.backup.as_ref()) {
            output::line(format_args!("  The backup is {}", backup.display()))?;
        }
        output::line("")?;
    }
    Ok(())
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            State::Ready => style("ready").cyan(),
            State::Guarded => style("guarded").green(),
            State::AlreadyGuarded => style("guarded already").green(),
            State::Restored => style("restored").green(),
            State::Skipped => style("skipped").yellow(),
            State::Failed => style("left as it is").red(),
        };
        let colon = if self.detail.is_empty() { "" } else { ": " };
        let detail = text::visible(&self.detail).replace('\n', " ");
        write!(f, "  {}  {state}{colon}{detail}", text::one_line(&self.id))?;
        self.change.iter().try_for_each(|line| {
            let shown = style(text::visible(line).replace('\n', " "));
            write!(f, "\n    {}", if line.starts_with('-') { shown.red() } else { shown.green() })
        })
    }
}
