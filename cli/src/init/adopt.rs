//! Splits a client's entry in two: settings for surecall, and an entry that starts the proxy.
//!
//! Secrets go into neither the settings nor any other new file. Each becomes a variable in the client's
//! own entry, and the settings name the variable.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{entry::Entry, secret::must_stay};

const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
/// What else clients take only beside a URL.
const HTTP_KEYS: [&str; 8] = [
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "oauth_resource",
    "auth",
    "scopes",
];

/// The proxy that entries are to start.
#[derive(Clone, Copy)]
pub(super) struct Proxy<'a> {
    pub(super) program: &'a Path,
    pub(super) config: &'a Path,
}

#[derive(Clone, Debug)]
pub(super) struct Adoption {
    /// The server's name in the config.
    pub(super) server: String,
    /// Its keys there, in the order that they are written in.
    pub(super) settings: Vec<(&'static str, toml::Value)>,
    /// The server's command, if it has one.
    pub(super) command: Vec<String>,
    pub(super) entry: Entry,
    /// The variables that the client sets, or passes on, for that command.
    pub(super) variables: Vec<String>,
    /// The variables that were made for secrets.
    moved: BTreeMap<String, String>,
}

impl Adoption {
    /// The error says why `entry` is left as it is.
    pub(super) fn of(entry: &Entry, server: &str, proxy: Proxy<'_>) -> Result<Self, &'static str> {
        let flag = |key| entry.fields.get(key).and_then(Value::as_bool);
        let url = URL_KEYS.iter().find_map(|key| entry.text(key));
        let transport = entry.text("type").or(entry.text("transport")).unwrap_or_default().to_lowercase();
        let (settings, command, variables, moved) = Default::default();
        let mut adoption =
            Self { server: server.into(), settings, command, entry: entry.clone(), variables, moved };

        match (entry.text("command"), url) {
            _ if flag("disabled") == Some(true) || flag("enabled") == Some(false) => {
                return Err("it is disabled");
            }
            _ if matches!(&*transport, "sse" | "ws") => {
                return Err("surecall speaks stdio and Streamable HTTP; ask the server for its /mcp address");
            }
            _ if entry.fields.contains_key("headersHelper") => {
                return Err("its headers come from a helper program");
            }
            _ if entry.fields.get("args").is_some_and(|args| !args.is_array() && !args.is_null()) => {
                return Err("its `args` is not a list");
            }
            (Some(_), Some(_)) => return Err("it has both a command and a URL"),
            (None, None) => return Err("it has neither a `command` nor a `url`"),
            (Some(program), None) => {
                adoption.take_command(program, entry.list("args"));
                adoption.variables = entry.table("env").into_keys().chain(entry.list("env_vars")).collect();
            }
            (None, Some(url)) => adoption.take_url(url, entry),
        }

        let fields = &mut adoption.entry.fields;
        fields.insert("command".into(), json!(proxy.program.to_string_lossy()));
        fields.insert(
            "args".into(),
            json!(["proxy", "--config", proxy.config.to_string_lossy(), "--server", server]),
        );
        for (name, value) in &adoption.moved {
            let env = fields.entry("env").or_insert(Value::Null);
            if !env.is_object() {
                *env = json!({});
            }
            env[name] = json!(value);
        }
        Ok(adoption)
    }

    fn take_command(&mut self, program: &str, arguments: Vec<String>) {
        // Cursor takes a whole command line here.
        let is_line = arguments.is_empty() && !program.contains('\\') && !Path::new(program).exists();
        let line = is_line.then(|| shlex::split(program)).flatten().filter(|words| !words.is_empty());
        self.command = line.unwrap_or_else(|| [program.to_owned()].into_iter().chain(arguments).collect());

        let mut words = Vec::new();
        for (index, word) in self.command.clone().into_iter().enumerate() {
            let stays = match index {
                0 => word.contains("${") || word.contains('='),
                _ => must_stay(&self.command[index - 1], &word),
            };
            words.push(if stays && !word.is_empty() {
                self.variable(&format!("arg_{index}"), word)
            } else {
                word
            });
        }
        // The server is to run where the client would have started it.
        self.settings.extend([("command", words.into()), ("cwd", "${PWD}".into())]);
    }

    fn take_url(&mut self, url: &str, old: &Entry) {
        let url = if must_stay("", url) { self.variable("url", url.into()) } else { url.into() };
        self.settings.push(("url", url.into()));

        let written = old.table("headers").into_iter().chain(old.table("http_headers"));
        let mut headers = BTreeMap::new();
        for (name, value) in written.filter(|(_, value)| !value.is_empty()) {
            headers.insert(name.clone(), self.variable(&name, value));
        }
        // Codex names the variables itself, but hands a program only those that are listed in `env_vars`.
        let (by_name, bearer) = (old.table("env_http_headers"), old.text("bearer_token_env_var"));
        let passed: Vec<_> = by_name.values().map(String::as_str).chain(bearer).collect();
        if !passed.is_empty() {
            self.entry.fields.insert("env_vars".into(), json!(passed));
        }
        headers.extend(by_name.iter().map(|(name, variable)| (name.clone(), format!("${{{variable}}}"))));
        self.settings.extend((!headers.is_empty()).then(|| ("headers", headers.into())));
        self.settings.extend(bearer.map(|variable| ("bearer_token_env", variable.into())));

        self.entry.fields.retain(|key, _| !URL_KEYS.contains(&&**key) && !HTTP_KEYS.contains(&&**key));
        for key in ["type", "transport"] {
            self.entry.fields.entry(key).and_modify(|kind| *kind = json!("stdio"));
        }
    }

    /// Keeps `value` in the client's entry, and gives what stands for it in the settings.
    fn variable(&mut self, what: &str, value: String) -> String {
        let plain = |char: char| if char.is_ascii_alphanumeric() { char.to_ascii_uppercase() } else { '_' };
        let mut name: String = format!("SURECALL_{}_{what}", self.server).chars().map(plain).collect();
        while self.moved.contains_key(&name) {
            name.push('_');
        }
        self.moved.insert(name.clone(), value);
        format!("${{{name}}}")
    }

    /// Whether the `settings` of a server in the config lead to the same place, and drop none of its headers.
    pub(super) fn is_at(&self, settings: &toml::Value) -> bool {
        self.settings.iter().all(|(key, ours)| match (*key, ours.as_table()) {
            ("cwd", _) => true,
            (key, Some(headers)) => {
                headers.keys().all(|name| settings.get(key).and_then(|it| it.get(name)).is_some())
            }
            (key, None) => settings.get(key) == Some(ours),
        })
    }

    /// The secrets that `current` has in place of those that were moved into it, each after its old value.
    pub(super) fn renewed_in(&self, current: &Entry) -> BTreeMap<&str, String> {
        let mut now = current.table("env");
        let renewed = self.moved.iter().filter_map(|(name, old)| Some((old.as_str(), now.remove(name)?)));
        renewed.filter(|(old, new)| old != new).collect()
    }
}
