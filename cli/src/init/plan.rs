//! Works out the config for the clients' servers, and tries each server as its client would start it.

use std::{collections::BTreeMap, io::Write, path::Path, time::Duration};

use futures_util::{StreamExt, stream};
use surecall::{Code, config::Config};

use super::{
    adopt::{Adoption, Proxy},
    client::Client,
    entry::{Entry, Launch},
    files, section,
};
use crate::{doctor::Checkup, exit::Failure, schema};

/// Servers that are tried at once. Each may be a package manager at work.
const AT_ONCE: usize = 6;

/// The config file as it is, and the servers that are to be in it.
pub(super) struct Plan<'a> {
    proxy: Proxy<'a>,
    text: String,
    present: toml::Table,
    servers: BTreeMap<String, Server>,
}

pub(super) struct Server {
    adoption: Adoption,
    launch: Launch,
    checkup: Option<Checkup>,
}

impl<'a> Plan<'a> {
    pub(super) fn read(proxy: Proxy<'a>) -> Result<Self, Failure> {
        let text = if proxy.config.exists() {
            Config::load(proxy.config)?;
            surecall::config::read_text(proxy.config)?
        } else {
            section::preamble()
        };
        let servers =
            text.parse::<toml::Table>().ok().and_then(|mut file| file.remove("servers")?.try_into().ok());
        Ok(Self { proxy, text, present: servers.unwrap_or_default(), servers: BTreeMap::new() })
    }

    /// Takes `entry` on, under its own name unless that is another server's. The error says why not.
    pub(super) fn add(&mut self, client: &Client, entry: &Entry) -> Result<Adoption, &'static str> {
        // After `--server`, a name that starts with a hyphen would be an option.
        let wanted =
            Some(entry.name().trim().trim_start_matches('-')).filter(|it| !it.is_empty()).unwrap_or("server");
        let mut number = 1;
        loop {
            let name = if number == 1 { wanted.into() } else { format!("{wanted}-{number}") };
            let adoption = Adoption::of(entry, &name, self.proxy)?;
            let is_free = match (self.present.get(&name), self.servers.get(&name)) {
                (Some(settings), _) => adoption.is_at(settings),
                (None, Some(other)) => other.adoption.settings == adoption.settings,
                (None, None) => true,
            };
            if is_free {
                let launch = adoption.entry.launch(&client.folder);
                self.servers.entry(name).or_insert(Server {
                    adoption: adoption.clone(),
                    launch,
                    checkup: None,
                });
                return Ok(adoption);
            }
            number += 1;
        }
    }

    /// Lists each server's tools through a draft of the config, and then saves it. Says whether it changed.
    pub(super) async fn carry_out(&mut self, timeout: Duration) -> Result<bool, Failure> {
        if self.servers.is_empty() {
            return Ok(false);
        }
        let path = self.proxy.config;
        let folder = path.parent().unwrap_or(Path::new("."));
        let unwritable = |error| Failure::failed(format!("cannot write in {}: {error}", folder.display()));
        std::fs::create_dir_all(folder).map_err(unwritable)?;
        let mut draft =
            tempfile::Builder::new().prefix(".surecall").tempfile_in(folder).map_err(unwritable)?;
        draft.write_all(self.text_with(|_| true)?.as_bytes())?;

        let tries = stream::iter(&mut self.servers).for_each_concurrent(AT_ONCE, async |(name, server)| {
            let checkup = Checkup::launched(draft.path(), name, &server.launch, timeout).await;
            server.checkup = Some(checkup.renamed(draft.path(), path));
        });
        tries.await;

        // `surecall login` needs to find the server in the config.
        let text = self.text_with(|server| server.can_be_guarded() || server.needs_sign_in())?;
        if text == self.text {
            return Ok(false);
        }
        if text.starts_with(&format!("#:schema ./{}", section::SCHEMA_FILE)) {
            files::save(&folder.join(section::SCHEMA_FILE), schema::text().as_bytes())?;
        }
        files::save(path, text.as_bytes()).map(|()| true)
    }

    /// The config with the `wanted` servers. What it says already is never changed, only added to.
    fn text_with(&self, wanted: impl Fn(&Server) -> bool) -> Result<String, Failure> {
        let mut added = String::new();
        for (name, server) in self.servers.iter().filter(|(_, server)| wanted(server)) {
            let present = self.present.get(name);
            added.extend(
                present
                    .is_none()
                    .then(|| section::server(&server.adoption, |name| self.names_variable(name))),
            );
            let checkup =
                server.checkup.as_ref().filter(|_| present.is_none_or(|it| it.get("tools").is_none()));
            added.extend(checkup.map(|checkup| section::tools(&server.adoption, &checkup.found.tools)));
        }
        let text =
            self.text.clone() + &if self.text.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
        match Config::parse(&text, ".") {
            Ok(_) => Ok(text),
            Err(error) => Err(Failure::usage(format!(
                "cannot add to {} ({error}); write its servers as [servers.NAME] tables, or name a new file with --config",
                self.proxy.config.display()
            ))),
        }
    }

    /// Whether any server's settings use the variable `name`.
    fn names_variable(&self, name: &str) -> bool {
        let new = self.servers.values().flat_map(|server| &server.adoption.settings).map(|(_, value)| value);
        let mut settings = self.present.values().chain(new).map(toml::Value::to_string);
        settings.any(|text| text.contains(&format!("${{{name}}}")) || text.contains(&format!("\"{name}\"")))
    }

    pub(super) fn server(&self, name: &str) -> &Server {
        &self.servers[name]
    }
}

impl Server {
    /// Whether the client will still work with the proxy in front, as far as can be told from here.
    pub(super) fn can_be_guarded(&self) -> bool {
        let cannot_start = self.code() == Some(Code::SpawnFailed);
        self.checkup.as_ref().is_some_and(Checkup::is_listed) || (self.launch.incomplete && !cannot_start)
    }

    fn needs_sign_in(&self) -> bool {
        matches!(self.code(), Some(Code::InvalidToken | Code::InsufficientScope | Code::SignInPending))
    }

    fn code(&self) -> Option<Code> {
        self.checkup.as_ref()?.fault.as_ref()?.code
    }

    pub(super) fn summary(&self) -> String {
        match &self.checkup {
            Some(checkup) if checkup.is_listed() => checkup.summary(),
            _ if self.can_be_guarded() => {
                "it needs values that only the client has, so its tools are not listed here; their own hints apply".into()
            }
            checkup => format!("{} Then run `surecall init` again.", checkup.as_ref().map(Checkup::summary).unwrap_or_default()),
        }
    }
}
