//! `surecall init`.

mod adopt;
mod client;
mod entry;
mod files;
mod places;
mod plan;
mod ready;
mod report;
mod secret;
mod section;
mod undo;

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::ProgressBar;

pub(crate) use self::entry::Launch;
use self::{
    adopt::Proxy,
    client::Client,
    entry::Entry,
    plan::Plan,
    report::{Row, State},
};
use crate::{
    exit::{Exit, Failure},
    options::{ConfigFile, Format},
    output,
};

const UNTRUSTED: &str =
    "a project's file can run anything; if you trust it, name it, as in `surecall init .mcp.json`";

/// Guard the servers of the MCP clients that you have
///
/// Starts each server to list its tools, adds it to surecall.toml, and shows the change that puts the proxy
/// in front of it. Secrets stay in the client's own config. A project's servers are started only if you name
/// its file.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall init\n  surecall init --write\n  surecall init --undo")]
pub(crate) struct Args {
    /// The clients' config files [default: those of Claude Desktop, Claude Code, Cursor, VS Code and Codex]
    #[arg(value_name = "CLIENT_CONFIG")]
    files: Vec<PathBuf>,
    /// Make the change in the clients' configs, after a backup
    #[arg(long)]
    write: bool,
    /// Take the proxy out of the clients' configs again
    #[arg(long, conflicts_with = "write")]
    undo: bool,
    /// Only this server, by its name in the client. May be given several times
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// How long to wait for each server
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let config = std::path::absolute(self.config.config.as_deref().unwrap_or("surecall.toml".as_ref()))?;
        let (clients, unreadable) = self.clients(&config)?;
        let (mut rows, mut closing) = (Vec::new(), Vec::new());
        if self.undo {
            for client in &clients {
                rows.extend(undo::undo(client, self.entries(client))?);
            }
        } else {
            let (guarded, saved) = self.guard(&clients, &config).await?;
            rows = guarded;
            closing.extend(
                saved.then(|| format!("Wrote {}. It has suggestions in its comments.", config.display())),
            );
        }

        let any = |state| rows.iter().any(|row| row.state == state);
        closing.push(match () {
            () if any(State::Ready) => {
                "No client's config was changed. To make the change, add --write.".into()
            }
            () if any(State::Guarded) => {
                "Restart the client. `surecall init --undo` takes the change back.".into()
            }
            () if any(State::Restored) => {
                "Restart the client. surecall's own config and state are kept.".into()
            }
            () => "No client's config was changed.".into(),
        });
        if self.format.json {
            output::json(&rows)?;
        } else {
            report::print(&rows)?;
            output::line(closing.join("\n"))?;
        }
        match unreadable.into_iter().reduce(|first, next| Failure::usage(format!("{first}\n{next}"))) {
            Some(failure) => Err(failure),
            None => Ok(if any(State::Failed) { Exit::Failed } else { Exit::Success }),
        }
    }

    /// The clients, and the files that could not be read. One broken file does not hold up the others.
    fn clients(&self, config: &Path) -> Result<(Vec<Client>, Vec<Failure>), Failure> {
        let here = std::env::current_dir()?;
        let paths = if self.files.is_empty() { places::known(&here) } else { self.files.clone() };
        let (mut clients, mut unreadable) = (Vec::new(), Vec::new());
        for path in &paths {
            match Client::read(path, &here) {
                Ok(client) => clients.push(client),
                Err(failure) => unreadable.push(failure),
            }
        }
        if self.undo && self.files.is_empty() {
            clients.extend(clients_of(config));
        }
        let mut seen = HashSet::new();
        clients.retain(|client| seen.insert(client.path.clone()));

        let names: Vec<_> = clients.iter().flat_map(|client| &client.entries).map(Entry::name).collect();
        let problem = match self.servers.iter().find(|wanted| !names.contains(&wanted.as_str())) {
            _ if names.is_empty() && !unreadable.is_empty() => return Err(unreadable.remove(0)),
            _ if names.is_empty() && self.files.is_empty() => {
                "found no MCP client that has servers; name its config file, as in `surecall init path/to/mcp.json`".into()
            }
            _ if names.is_empty() => format!(
                "{} has no MCP servers under `mcpServers`, `servers` or `mcp_servers`",
                self.files[0].display()
            ),
            Some(wanted) => format!("no client has a server `{wanted}`; there are: {}", names.join(", ")),
            None => return Ok((clients, unreadable)),
        };
        Err(Failure::usage(problem))
    }

    fn entries<'a>(&self, client: &'a Client) -> impl Iterator<Item = &'a Entry> {
        let is_wanted =
            |entry: &&Entry| self.servers.is_empty() || self.servers.iter().any(|name| name == entry.name());
        client.entries.iter().filter(is_wanted)
    }

    /// Also says whether the config was written.
    async fn guard(&self, clients: &[Client], config: &Path) -> Result<(Vec<Row>, bool), Failure> {
        // A client with a window does not have the shell's PATH, so entries need the whole path. The one on
        // the PATH is preferred, as it outlives an upgrade.
        let running = std::env::current_exe()?.canonicalize()?;
        let on_path =
            which::which("surecall").ok().filter(|it| it.canonicalize().is_ok_and(|it| it == running));
        let program = std::path::absolute(on_path.map_or_else(std::env::current_exe, Ok)?)?;

        let mut plan = Plan::read(Proxy { program: &program, config })?;
        let mut consider = |client: &Client, entry: &Entry| match entry.is_proxy() {
            true => None,
            // Trying a server runs its command, or sends it the variables that its headers name.
            false if client.is_projects && self.files.is_empty() => Some(Err(UNTRUSTED)),
            false => Some(plan.add(client, entry)),
        };
        let considered: Vec<Vec<_>> = clients
            .iter()
            .map(|client| self.entries(client).map(|entry| (entry, consider(client, entry))).collect())
            .collect();

        let spinner = ProgressBar::new_spinner().with_message("Starting the servers to list their tools");
        spinner.enable_steady_tick(Duration::from_millis(100));
        let saved = plan.carry_out(self.timeout).await;
        spinner.finish_and_clear();
        let saved = saved?;

        let mut all_rows = Vec::new();
        for (client, entries) in clients.iter().zip(considered) {
            let (mut rows, mut changed) = (Vec::new(), Vec::new());
            for (entry, adoption) in entries {
                rows.push(match adoption.map(|it| it.map(|it| (plan.server(&it.server), it.entry))) {
                    None => Row::new(client, entry, State::AlreadyGuarded, ""),
                    Some(Err(why)) => Row::new(client, entry, State::Skipped, why),
                    Some(Ok((server, new))) if server.can_be_guarded() => {
                        let row =
                            Row::new(client, entry, State::Ready, server.summary()).changing(entry, &new);
                        changed.push(new);
                        row
                    }
                    Some(Ok((server, _))) => Row::new(client, entry, State::Failed, server.summary()),
                });
            }
            if self.write && !changed.is_empty() {
                let written = write(client, &changed);
                rows.iter_mut().filter(|row| row.state == State::Ready).for_each(|row| row.written(&written));
            }
            all_rows.extend(rows);
        }
        Ok((all_rows, saved))
    }
}

/// Puts the `changed` entries into the file as it is now: its client may have saved it in the meantime.
fn write(client: &Client, changed: &[Entry]) -> Result<PathBuf, Failure> {
    let now = client.holding(std::fs::read(&client.path)?)?;
    if now.entries != client.entries {
        return Err(Failure::failed(
            "its servers changed while they were being tried; run `surecall init` again",
        ));
    }
    files::replace(&now, &now.with(changed)?)
}

fn uses(entry: &Entry, config: &Path) -> Option<String> {
    let (file, server) = entry.guard()?;
    (file == config || file.canonicalize().ok()? == config.canonicalize().ok()?).then_some(server)
}

/// The clients that `init` has pointed at `config`.
fn clients_of(config: &Path) -> Vec<Client> {
    let folder = config.parent().unwrap_or(config);
    let clients = files::changed().into_iter().filter_map(|path| Client::read(&path, folder).ok());
    clients.filter(|client| client.entries.iter().any(|entry| uses(entry, config).is_some())).collect()
}

/// How those clients start the proxy, by the server's name in `config`.
pub(crate) fn launches(config: &Path) -> BTreeMap<String, Launch> {
    let of_client = |client: Client| -> Vec<_> {
        client
            .entries
            .iter()
            .filter_map(|entry| Some((uses(entry, config)?, entry.launch(&client.folder))))
            .collect()
    };
    clients_of(config).into_iter().flat_map(of_client).collect()
}
