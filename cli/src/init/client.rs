//! A client's config file: finds its servers, and changes their keys while all else stays as it is.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

use super::entry::Entry;
use crate::exit::Failure;

pub(super) type Fields = Map<String, Value>;

/// Claude Code's file holds its history too, so this is generous.
const LARGEST: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(super) struct Client {
    /// With links resolved, so that saving does not replace one.
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
    /// Where the client would start a server.
    pub(super) folder: PathBuf,
    /// Whether it is a project's own file, which whoever made the project may have written.
    pub(super) is_projects: bool,
    text: String,
    is_toml: bool,
}

impl Client {
    pub(super) fn read(path: &Path, project: &Path) -> Result<Self, Failure> {
        let unreadable = |error: std::io::Error| refuse(path, error);
        if path.metadata().map_err(unreadable)?.len() > LARGEST {
            return Err(refuse(path, format!("it is over {} MiB", LARGEST >> 20)));
        }
        let own = super::places::project_of(&std::path::absolute(path)?).map(Path::to_owned);
        let (is_projects, folder) = (own.is_some(), own.unwrap_or(project.into()));
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let path = path.canonicalize().map_err(unreadable)?;
        let bytes = std::fs::read(&path).map_err(unreadable)?;
        Self {
            path,
            bytes: Vec::new(),
            entries: Vec::new(),
            folder,
            is_projects,
            text: String::new(),
            is_toml,
        }
        .holding(bytes)
    }

    /// The same file, if it held `bytes`.
    pub(super) fn holding(&self, bytes: Vec<u8>) -> Result<Self, Failure> {
        let text = surecall::config::text_of(&bytes).map_err(|error| refuse(&self.path, error))?;
        let root = if self.is_toml { read_toml(&text) } else { read_json(&text) };
        let root = root.map_err(|error| refuse(&self.path, error))?;

        let mut lists = [&["mcpServers"][..], &["servers"], &["mcp", "servers"], &["mcp.servers"]]
            .map(<[_]>::to_vec)
            .to_vec();
        if self.is_toml {
            lists = vec![vec!["mcp_servers"]];
        }
        // Claude Code keeps the servers of each project under its folder.
        let projects = root.get("projects").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let is_here =
            |project: &&String| Path::new(project).canonicalize().ok() == self.folder.canonicalize().ok();
        lists.extend(projects.filter(is_here).map(|project| vec!["projects", project, "mcpServers"]));

        let mut entries = Vec::new();
        for list in lists {
            let servers = list.iter().try_fold(&root, |parent, key| parent.get(key));
            for (name, fields) in servers.and_then(Value::as_object).into_iter().flatten() {
                let at = list.iter().copied().chain([name.as_str()]).map(String::from).collect();
                entries.push(Entry { at, fields: fields.as_object().cloned().unwrap_or_default() });
            }
        }
        Ok(Self {
            path: self.path.clone(),
            bytes,
            entries,
            folder: self.folder.clone(),
            is_projects: self.is_projects,
            text,
            is_toml: self.is_toml,
        })
    }

    /// The file's bytes with `changed` in place of the entries at the same keys.
    pub(super) fn with(&self, changed: &[Entry]) -> Result<Vec<u8>, Failure> {
        let mut edits = Vec::new();
        for entry in changed {
            let old = self.entries.iter().find(|old| old.at == entry.at);
            edits.extend(old.map(|old| old.edits_to(entry)).unwrap_or_default());
        }
        let text = if self.is_toml { edit_toml(&self.text, &edits) } else { edit_json(&self.text, &edits) };
        let bytes = text.map(|text| self.encode(&text));

        // A key that the file has twice, say, would leave the client with something else than was shown.
        let is_as_meant = |bytes: &Vec<u8>| {
            self.holding(bytes.clone())
                .is_ok_and(|after| changed.iter().all(|entry| after.entries.contains(entry)))
        };
        let why = "it cannot be edited safely; look for a key that it has twice";
        bytes.filter(is_as_meant).ok_or_else(|| Failure::usage(format!("{}: {why}", self.path.display())))
    }

    /// `text` in the encoding that the file has.
    fn encode(&self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self.bytes[..] {
            [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
            [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into(),
        }
    }
}

fn refuse(path: &Path, why: impl Display) -> Failure {
    Failure::usage(format!("cannot read {}: {why}", path.display()))
}

/// One key to set, or with no value to remove.
#[derive(Debug)]
pub(super) struct Edit {
    pub(super) parents: Vec<String>,
    pub(super) key: String,
    pub(super) old: Option<Value>,
    pub(super) new: Option<Value>,
}

/// Comments and trailing commas, and none of the guesses that clients do not make either.
fn jsonc() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        ..ParseOptions::default()
    }
}

fn read_json(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &jsonc())
        .map_err(|error| format!("{error}{}", hint_for_line(text, error.line_display())))
}

fn read_toml(text: &str) -> Result<Value, String> {
    // The error's own text quotes the line, which may hold a secret.
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!("line {line}: {}{}", error.message().trim(), hint_for_line(text, line))
    })
}

fn hint_for_line(text: &str, number: usize) -> &'static str {
    surecall::config::typing_hint(text.lines().nth(number.saturating_sub(1)).unwrap_or_default())
}

fn edit_json(text: &str, edits: &[Edit]) -> Option<String> {
    fn input(value: &Value) -> CstInputValue {
        match value {
            Value::Null => CstInputValue::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(number) => CstInputValue::Number(number.to_string()),
            Value::String(text) => text.into(),
            Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
            Value::Object(members) => CstInputValue::Object(
                members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
            ),
        }
    }

    let root = CstRootNode::parse(text, &jsonc()).ok()?;
    for Edit { parents, key, new, .. } in edits {
        let parent = parents.iter().try_fold(root.object_value()?, |parent, key| parent.object_value(key))?;
        match (parent.get(key), new) {
            (Some(member), Some(value)) => member.set_value(input(value)),
            (None, Some(value)) => _ = parent.append(key, input(value)),
            (member, None) => member?.remove(),
        }
    }
    Some(root.to_string())
}

fn edit_toml(text: &str, edits: &[Edit]) -> Option<String> {
    let mut document: DocumentMut = text.replace("\r\n", "\n").parse().ok()?;
    for Edit { parents, key, new, .. } in edits {
        let root: &mut dyn TableLike = document.as_table_mut();
        let parent = parents.iter().try_fold(root, |parent, key| parent.get_mut(key)?.as_table_like_mut())?;
        let Some(new) = new else {
            parent.remove(key);
            continue;
        };
        let mut value: toml_edit::Value = toml::Value::try_from(new).ok()?.to_string().parse().ok()?;
        match parent.get_mut(key) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            _ => _ = parent.insert(key, value.into()),
        }
    }
    // toml_edit writes only line feeds.
    Some(if text.contains("\r\n") {
        document.to_string().replace('\n', "\r\n")
    } else {
        document.to_string()
    })
}
