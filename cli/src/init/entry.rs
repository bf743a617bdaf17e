//! One server in a client's config.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

use super::client::{Edit, Fields};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    /// The keys that lead to it. The last is its name.
    pub(super) at: Vec<String>,
    pub(super) fields: Fields,
}

/// The surroundings in which a client starts a server.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) folder: PathBuf,
    /// Whether the client adds values that cannot be known here, such as those that it prompts for.
    pub(super) incomplete: bool,
}

impl Entry {
    pub(super) fn name(&self) -> &str {
        self.at.last().map_or("", String::as_str)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    pub(super) fn list(&self, key: &str) -> Vec<String> {
        self.fields.get(key).and_then(Value::as_array).into_iter().flatten().map(as_word).collect()
    }

    pub(super) fn table(&self, key: &str) -> BTreeMap<String, String> {
        let members = self.fields.get(key).and_then(Value::as_object).into_iter().flatten();
        members
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), as_word(value)))
            .collect()
    }

    /// Whether it starts surecall's proxy, whatever the program has been renamed to.
    pub(super) fn is_proxy(&self) -> bool {
        let program = self.text("command").and_then(|command| command.rsplit(['/', '\\']).next());
        let is_by_hand = program.is_some_and(|name| name.starts_with("surecall"))
            && self.list("args").first().is_some_and(|it| it == "proxy");
        is_by_hand || self.guard().is_some()
    }

    /// The config file and the server in it, if `init` has put the proxy here.
    pub(super) fn guard(&self) -> Option<(PathBuf, String)> {
        match <[String; 5]>::try_from(self.list("args")).ok()? {
            [proxy, config, file, server, name]
                if proxy == "proxy" && config == "--config" && server == "--server" =>
            {
                Some((file.into(), name))
            }
            _ => None,
        }
    }

    /// How a client that works in `project` would start it.
    pub(super) fn launch(&self, project: &Path) -> Launch {
        let mut incomplete = self.fields.contains_key("envFile");
        let mut fill = |text: &str| {
            let filled = fill_variables(text, project);
            incomplete |= filled.contains("${");
            filled
        };
        let env = self.table("env").into_iter().map(|(name, value)| (name, fill(&value))).collect();
        let folder = project.join(self.text("cwd").map(fill).unwrap_or_default());
        Launch { env, folder, incomplete }
    }

    /// The changes that turn it into `other`, down to single variables.
    pub(super) fn edits_to(&self, other: &Self) -> Vec<Edit> {
        fn compare(parents: &[String], old: &Fields, new: &Fields) -> Vec<Edit> {
            let mut keys = Vec::from_iter(old.keys().chain(new.keys()).collect::<BTreeSet<_>>());
            keys.sort_by_key(|key| *key != "command");
            let edits = |key: &String| match (old.get(key), new.get(key)) {
                (old, new) if old == new => Vec::new(),
                (Some(Value::Object(old)), Some(Value::Object(new))) => {
                    compare(&[parents, std::slice::from_ref(key)].concat(), old, new)
                }
                (old, new) => vec![Edit {
                    parents: parents.into(),
                    key: key.clone(),
                    old: old.cloned(),
                    new: new.cloned(),
                }],
            };
            keys.into_iter().flat_map(edits).collect()
        }
        compare(&self.at, &self.fields, &other.fields)
    }
}

/// People write ports and flags without quotes, and clients take them.
pub(super) fn as_word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Fills in `${NAME}`, `${NAME:-default}`, `${env:NAME}` and the editors' folders. Others stay as they are.
fn fill_variables(text: &str, project: &Path) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(?:env:)?(\w+|/)(?::-([^}]*))?\}").expect("the pattern is valid"));
    let value = |found: &Captures<'_>| {
        let known = match &found[1] {
            "workspaceFolder" | "workspaceRoot" => Some(project.display().to_string()),
            "workspaceFolderBasename" => project.file_name().map(|name| name.display().to_string()),
            "userHome" => std::env::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
            name => std::env::var(name).ok(),
        };
        known.unwrap_or_else(|| found.get(2).map_or(&found[0], |default| default.as_str()).to_owned())
    };
    VARIABLE.replace_all(text, value).into_owned()
}
