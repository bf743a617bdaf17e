//! `[servers.NAME.tools.TOOL.verify]`.

mod build;
mod check;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;
use surecall_health_core::{CommandTemplate, JsonTemplate, Pointer, Template, UrlTemplate};

use super::{
    Config,
    server::set,
    values::{At, Span},
};
use crate::{Error, Tool};

/// How an outcome is checked. Give one of `tool`, `file`, `http`, `deployment`, `command`, `judge`, `human`,
/// `result`, `all` and `any`. Text may hold placeholders such as {/arguments/title} and {/result/…}.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { tool = \"find_ticket\", expect = { … } }")]
pub(super) struct Verify {
    /// Looks the outcome up with this tool of the same server. It must be a read that needs no approval.
    tool: Option<String>,
    /// The arguments for `tool`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, serde_json::Value>>"))]
    arguments: Option<JsonTemplate>,
    /// An error of `tool` that contains this text, or one of these, means that there is no such record.
    not_found: Option<Texts>,

    /// Looks at this file or folder, which must have changed since the call began.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    file: Option<Template>,
    /// The folder or folders that `file` cannot leave. The default is this file's.
    root: Option<Texts>,
    /// The file holds exactly this text.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    content: Option<Template>,
    /// The file contains this text, or each of these.
    #[cfg_attr(feature = "schema", schemars(with = "Option<Texts>"))]
    includes: Option<JsonTemplate>,
    /// The file has this SHA-256 digest, in hex.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    sha256: Option<Template>,
    /// Ignores the file's modification time, which a move keeps.
    any_age: Option<bool>,

    /// Fetches the record at this URL. A 404 or 410 means that it is not there.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    http: Option<UrlTemplate>,
    /// Polls the health endpoint at this URL until it serves `revision` and meets `expect`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    deployment: Option<UrlTemplate>,
    /// Where the health endpoint gives its revision, and the one that is wanted.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, serde_json::Value>>"))]
    revision: Option<BTreeMap<Pointer, JsonTemplate>>,
    /// Headers for `http` or `deployment`.
    headers: Option<BTreeMap<String, String>>,
    /// Headers whose values are secret, each with the name of the variable that holds it.
    headers_env: Option<BTreeMap<String, String>>,
    /// The variable that holds a bearer token for `http` or `deployment`.
    bearer_token_env: Option<String>,

    /// Runs this program with these arguments. Exit code 0 is found, 1 is not found, any other cannot tell.
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<String>>"))]
    command: Option<CommandTemplate>,
    /// Has this command score the result. It reads one JSON object, and prints an array of scores from 0 to 1.
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<String>>"))]
    judge: Option<CommandTemplate>,
    /// What `judge` holds the result to.
    criteria: Option<Vec<String>>,
    /// The score that each criterion must reach. The default is 0.8.
    bar: Option<f64>,
    /// Leaves each call uncertain until a person resolves it.
    human: Option<bool>,
    /// Checks the tool's own result. That can catch a false success, but never verifies.
    result: Option<bool>,
    /// Each of these must see its part of the outcome.
    all: Option<Vec<Verify>>,
    /// One of these must see the outcome.
    any: Option<Vec<Verify>>,

    /// Pointers into the answer, with the values that identify the record. If one differs, nothing is found.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, serde_json::Value>>"))]
    expect: Option<BTreeMap<Pointer, JsonTemplate>>,
    /// The same, with text that must be found there.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, String>>"))]
    contains: Option<BTreeMap<Pointer, Template>>,
    /// Pointers into the answer, with the requested values. If one differs, the outcome is partial.
    #[cfg_attr(feature = "schema", schemars(with = "Option<BTreeMap<String, serde_json::Value>>"))]
    stored: Option<BTreeMap<Pointer, JsonTemplate>>,
    /// Where the answer has the record's time, in RFC 3339 or as Unix time. An older record is not found.
    fresh: Option<At>,
    /// How far the destination's clock may be behind. The default is "3s".
    allowance: Option<Span>,
    /// A list in the call, such as "/arguments/rows". Each item, known as {/item}, must have its record.
    each: Option<At>,
    /// Where the answer says that there is more. A miss in such an answer cannot tell.
    truncated: Option<At>,
    /// The outcome is that the record or file is not there.
    gone: Option<bool>,
    /// Skips the check if the call has `true` here, such as at "/arguments/dryRun".
    unless: Option<At>,

    /// How long the destination may lag. The default is "2s", and "5m" for a deployment.
    settle: Option<Span>,
    /// Your word that nothing commits later than `settle`. A lost write that is absent then is sent again.
    absent_is_final: Option<bool>,
    /// How long one look may take. The default is "30s".
    timeout: Option<Span>,
}

/// One text, or several.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Texts {
    fn of(texts: &Option<Self>) -> &[String] {
        match texts {
            None => &[],
            Some(Self::One(text)) => std::slice::from_ref(text),
            Some(Self::Several(texts)) => texts,
        }
    }
}

impl Verify {
    pub(super) fn apply(&self, config: &Config, mut tool: Tool) -> Result<Tool, Error> {
        self.check().map_err(|problem| Error::config(format!("`verify` {problem}")))?;
        tool = set(tool, self.settle.map(|span| span.0), Tool::settle);
        tool = set(tool, self.timeout.map(|span| span.0), Tool::verify_timeout);
        tool = set(tool, self.absent_is_final, Tool::absent_is_final);
        Ok(tool.verify(self.build(config).map_err(|error| Error::config(format!("`verify`: {error}")))?))
    }
}
