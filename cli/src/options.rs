//! The options that several commands share.

use std::path::{Path, PathBuf};

use jiff::{Timestamp, civil, tz::TimeZone};
use surecall::{Builder, Ledger, config::Config};

use crate::exit::Failure;

const DEFAULT_FILE: &str = "surecall.toml";

/// Which config file to read.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ConfigFile {
    /// The config file [default: surecall.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", env = "SURECALL_CONFIG")]
    pub(crate) config: Option<PathBuf>,
}

impl ConfigFile {
    pub(crate) fn load(&self) -> Result<Config, Failure> {
        load(self.config.as_deref().or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists())))
    }

    pub(crate) fn ledger(&self) -> Result<Ledger, Failure> {
        Ok(self.load()?.ledger()?)
    }
}

fn load(path: Option<&Path>) -> Result<Config, Failure> {
    Ok(path.map_or_else(|| Config::parse("", std::env::current_dir().unwrap_or_default()), Config::load)?)
}

/// Which server to talk to.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    pub(crate) file: ConfigFile,
    /// The server in the config, if it has several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["url", "command"])]
    pub(crate) server: Option<String>,
    /// An MCP server on HTTP, with no config
    #[arg(long, conflicts_with = "command")]
    pub(crate) url: Option<String>,
    /// An MCP server on stdio, with no config
    #[arg(last = true)]
    pub(crate) command: Vec<String>,
}

impl Target {
    /// Whether the command line itself says where the server is.
    pub(crate) fn is_direct(&self) -> bool {
        self.url.is_some() || !self.command.is_empty()
    }

    pub(crate) fn load(&self) -> Result<Config, Failure> {
        // A client may start the proxy in any project's folder, and a config can run commands.
        if self.is_direct() { load(self.file.config.as_deref()) } else { self.file.load() }
    }

    pub(crate) fn builder(&self, config: &Config) -> Result<Builder, Failure> {
        Ok(match &self.url {
            Some(url) => config.builder_for_url(url),
            None if self.is_direct() => config.builder_for_command(&self.command),
            None => config.builder(self.server.as_deref()),
        }?)
    }
}

/// Who reads the output.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Format {
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

/// Who gives their word, and why.
#[derive(Debug, clap::Args)]
pub(crate) struct Word {
    /// How you know
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
    /// Who says so [default: the OS user]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Word {
    pub(crate) fn by(&self) -> String {
        self.by.clone().unwrap_or_else(os_user)
    }
}

pub(crate) fn os_user() -> String {
    whoami::username().unwrap_or_else(|_| "unknown".into())
}

/// Reads the value of `--since`.
pub(crate) fn when(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    // "5M" would be five months.
    let ago = humantime::parse_duration(&text.to_lowercase()).ok();
    let ago = ago.map(|ago| Timestamp::now().checked_sub(ago).unwrap_or(Timestamp::UNIX_EPOCH));
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    ago.or_else(|| text.parse().ok())
        .or_else(in_utc)
        .ok_or("write it as in 90m, 7d, 2027-01-31 or 2027-01-31T09:00:00+01:00")
}
