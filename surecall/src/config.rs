//! The TOML file. It maps onto the [`Builder`], and has no policy of its own.

mod auth;
pub mod console;
mod endpoint;
mod gate;
pub mod inspect;
pub mod listen;
mod read;
mod server;
mod values;
mod verify;
mod watch;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde::Deserialize;
use surecall_ledger::Ledger;

pub use self::read::{read_text, text_of, typing_hint};
use crate::{Builder, Error, error::suggest};

/// A config file that has been read and checked.
///
/// ```
/// let text = r#"servers.desk.url = "https://desk.example/mcp""#;
/// let config = surecall::config::Config::parse(text, ".")?;
/// assert_eq!(config.servers().collect::<Vec<_>>(), ["desk"]);
/// # Ok::<(), surecall::Error>(())
/// ```
pub struct Config {
    file: File,
    /// The same settings, untyped.
    table: toml::Table,
    /// Where relative paths start.
    folder: PathBuf,
    path: Option<PathBuf>,
    ledger: OnceLock<Ledger>,
}

/// The settings of surecall.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct File {
    /// Who is asking. The default is the OS user.
    agent: Option<String>,
    /// A folder or a postgres:// URL. The default is $SURECALL_STATE, else the user's data folder.
    state: Option<String>,
    /// The servers, by name.
    #[serde(default)]
    servers: BTreeMap<String, server::Server>,
    /// The calls that a person must approve.
    #[serde(default)]
    approvals: Vec<gate::Rule>,
    /// Who may approve them.
    #[serde(default)]
    reviewers: gate::Reviewers,
    /// Who is told of incidents and approval requests.
    #[serde(default)]
    notify: Vec<watch::Notify>,
    /// How long a call may wait for a sign-in or an approval before its incident is stuck. The default is "15m".
    stuck_after: Option<values::Span>,
    /// How long events are kept.
    #[serde(default)]
    retention: watch::Retention,
    /// How `surecall proxy --listen` serves, and whom.
    #[serde(default)]
    listen: listen::Listen,
    /// How `surecall console` serves, and whom.
    #[serde(default)]
    console: console::Console,
}

impl Config {
    /// Reads a file. Relative paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = read_text(path)?;
        let absolute = std::path::absolute(path).map_err(Error::config)?;
        let config = Self::parse(&text, absolute.parent().unwrap_or(&absolute));
        let config = config.map_err(|error| Error::config(format!("{}: {error}", path.display())))?;
        Ok(Self { path: Some(absolute), ..config })
    }

    /// Reads the text of a file. Relative paths in it start at `folder`.
    pub fn parse(text: &str, folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let (file, table) = read::parse(text)?;
        let config = Self { file, table, folder: folder.into(), path: None, ledger: OnceLock::new() };
        gate::check(&config)?;
        Ok(config)
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The names of the servers.
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.file.servers.keys().map(String::as_str)
    }

    /// The server called `name`, or without a name the only one.
    pub fn pick(&self, name: Option<&str>) -> Result<&str, Error> {
        let names: Vec<_> = self.servers().collect();
        let problem = match (name, &*names) {
            (_, []) => {
                "no server is set up: give --url URL, or -- COMMAND, or a config with [servers.NAME]".into()
            }
            (None, [only]) => return Ok(only),
            (None, _) => format!("there are several servers: pick one of {} with --server", names.join(", ")),
            (Some(name), _) => match names.iter().find(|known| **known == name) {
                Some(found) => return Ok(found),
                None => format!("there is no server `{name}`{}", suggest(name, names.iter().copied())),
            },
        };
        Err(Error::Config(problem))
    }

    /// The builder for the server called `name`, or without a name for the only one.
    pub fn builder(&self, name: Option<&str>) -> Result<Builder, Error> {
        let name = self.pick(name)?;
        let builder =
            self.file.servers[name].builder(self).map_err(|error| format!("server `{name}`: {error}"));
        gate::apply(self, name, self.shared(builder.map_err(Error::Config)?.name(name))?)
    }

    /// The builder for the server at `url`: with its settings if the file has it, so that no rule is bypassed.
    pub fn builder_for_url(&self, url: &str) -> Result<Builder, Error> {
        self.builder_for(server::Server { url: Some(url.into()), ..Default::default() })
    }

    /// The same, for the server that `command` starts.
    pub fn builder_for_command(&self, command: &[String]) -> Result<Builder, Error> {
        self.builder_for(server::Server { command: Some(command.to_vec()), ..Default::default() })
    }

    fn builder_for(&self, wanted: server::Server) -> Result<Builder, Error> {
        let same = |server: &server::Server| (&server.url, &server.command) == (&wanted.url, &wanted.command);
        match self.file.servers.iter().find(|(_, server)| same(server)) {
            Some((name, _)) => self.builder(Some(name)),
            None if self.file.approvals.is_empty() => self.shared(wanted.builder(self)?),
            // It may be one of the file's servers, spelt another way.
            None => Err(Error::config(
                "the config has approval rules, and none of its servers has exactly this URL or command: \
                 pick one with --server, or add this one to the config",
            )),
        }
    }

    fn shared(&self, builder: Builder) -> Result<Builder, Error> {
        watch::apply(self, self.file.agent.iter().fold(builder, Builder::agent))
    }

    /// Where the state is: a folder or a postgres:// URL.
    pub fn state(&self) -> Result<String, Error> {
        let folder = match (&self.file.state, std::env::var("SURECALL_STATE")) {
            (Some(url), _) if url.contains("://") => return Ok(url.clone()),
            (Some(folder), _) => self.resolve(folder),
            (None, Ok(location)) if !location.is_empty() => return Ok(location),
            (None, _) => directories::ProjectDirs::from("", "", "surecall")
                .ok_or_else(|| {
                    Error::config("there is no home folder to keep the state in: set SURECALL_STATE")
                })?
                .data_local_dir()
                .into(),
        };
        Ok(folder.to_string_lossy().into_owned())
    }

    /// The ledger at [`state`](Self::state). It is opened when it is first used.
    pub fn ledger(&self) -> Result<Ledger, Error> {
        let state = self.state()?;
        Ok(self.ledger.get_or_init(|| Ledger::lazy(&state)).clone())
    }

    /// Whether [`Surecall::reconfigure`](crate::Surecall::reconfigure) covers all that differs for `server`
    /// between the two. If not, it has to be built anew.
    pub fn same_connection(&self, other: &Self, server: &str) -> bool {
        let connection = |config: &Self| {
            let mut table = config.table.clone();
            let mut server =
                table.remove("servers")?.as_table_mut()?.remove(server)?.try_into::<toml::Table>().ok()?;
            table.retain(|key, _| !matches!(key, "approvals" | "reviewers" | "listen" | "console"));
            if server.contains_key("url") || server.contains_key("command") {
                server.retain(|key, _| !server::POLICY_KEYS.contains(&key));
            }
            Some((table, server))
        };
        connection(self) == connection(other)
    }

    /// A path from the file, with `~` as the home folder.
    fn resolve(&self, path: &str) -> PathBuf {
        let under_home =
            path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']));
        match under_home.zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest.trim_start_matches(['/', '\\'])),
            None => self.folder.join(path),
        }
    }

    /// Every environment variable that a key ending in `_env` names. No child process inherits these.
    fn secret_variables(&self) -> Vec<String> {
        fn collect(value: &toml::Value, secret: bool, names: &mut Vec<String>) {
            match value {
                toml::Value::String(name) if secret => names.push(name.clone()),
                toml::Value::Array(items) => items.iter().for_each(|item| collect(item, secret, names)),
                toml::Value::Table(table) => {
                    table
                        .iter()
                        .for_each(|(key, value)| collect(value, secret || key.ends_with("_env"), names));
                }
                _ => {}
            }
        }
        let mut names = Vec::new();
        collect(&self.table.clone().into(), false, &mut names);
        names
    }

    /// The JSON Schema of the file.
    #[cfg(feature = "schema")]
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).into()
    }
}

/// The file may hold a database password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("servers", &self.file.servers.keys()).finish_non_exhaustive()
    }
}
