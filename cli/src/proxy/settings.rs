//! The config, read again whenever its file changes.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use surecall::{Builder, config::Config};

use super::upstream::{Closer, Upstream};
use crate::{exit::Failure, options::Target};

/// File times move in ticks, so a file this young may change again and keep its stamp.
const TICK: Duration = Duration::from_millis(50);

/// Which of the config's servers are served.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    One,
}

pub(super) struct Settings {
    target: Target,
    scope: Scope,
    closer: Closer,
    state: Mutex<State>,
}

struct State {
    loaded: Arc<Loaded>,
    /// The stamp under which `text` was read, if it can be trusted to change when the file does.
    stamp: Option<Stamp>,
    /// The file as it was last seen, good or not.
    text: Option<Vec<u8>>,
}

/// One good version of the config.
pub(super) struct Loaded {
    pub(super) config: Config,
    /// By name. There is at least one.
    pub(super) servers: BTreeMap<String, Arc<Upstream>>,
}

#[derive(PartialEq)]
struct Stamp {
    modified: SystemTime,
    created: Option<SystemTime>,
    length: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self { modified: file.modified().ok()?, created: file.created().ok(), length: file.len() })
    }
}

impl Settings {
    pub(super) fn load(target: Target, scope: Scope) -> Result<Self, Failure> {
        let closer = Closer::default();
        let loaded = Arc::new(Loaded::new(target.load()?, &target, scope, None, &closer)?);
        let text = loaded.config.path().and_then(|path| std::fs::read(path).ok());
        Ok(Self { target, scope, closer, state: Mutex::new(State { loaded, stamp: None, text }) })
    }

    /// The last good config. It costs one `stat`, so that a new rule holds for the very next call.
    pub(super) fn current(&self) -> Arc<Loaded> {
        let mut state = self.state.lock();
        let last = state.loaded.clone();
        // A pipe, as from `--config <(…)`, can be read only once.
        let Some(path) = last.config.path() else { return last };
        let stamp = Stamp::of(path);
        if stamp.is_some() && stamp == state.stamp {
            return last;
        }
        state.stamp = stamp.filter(|stamp| !stamp.modified.elapsed().is_ok_and(|age| age < TICK));
        let text = path.is_file().then(|| std::fs::read(path).ok()).flatten();
        // An editor empties the file before it writes it, and an empty config has no rules.
        if text == state.text || text.as_ref().is_some_and(|text| text.trim_ascii().is_empty()) {
            return last;
        }
        state.text = text;
        let config = Config::load(path).map_err(Failure::from);
        match config
            .and_then(|config| Loaded::new(config, &self.target, self.scope, Some(&last), &self.closer))
        {
            Ok(loaded) => {
                tracing::info!("the config was reloaded");
                state.loaded = loaded.into();
            }
            Err(error) => tracing::error!("the last good config stays in use: {error}"),
        }
        state.loaded.clone()
    }

    /// Ends every session and child, and saves what is not saved yet.
    pub(super) async fn close(&self) {
        self.closer.close().await;
    }
}

impl Loaded {
    fn new(
        config: Config,
        target: &Target,
        scope: Scope,
        last: Option<&Self>,
        closer: &Closer,
    ) -> Result<Self, Failure> {
        let mut servers = BTreeMap::new();
        let mut changes = Vec::new();
        for (builder, spare) in
            builders(&config, target, scope, last)?.zip(builders(&config, target, scope, last)?)
        {
            // Building checks the settings, so that nothing is changed unless all of it can be.
            let server = builder.forward_stderr().build()?;
            let name = server.name().to_owned();
            let is_same = |last: &&Self| {
                config.servers().any(|it| it == name) && last.config.same_connection(&config, &name)
            };
            let upstream = match last.filter(is_same).and_then(|last| last.servers.get(&name)) {
                Some(kept) => {
                    changes.push((kept, spare));
                    kept.clone()
                }
                None => closer.adopt(server),
            };
            servers.insert(name, upstream);
        }
        for (upstream, builder) in changes {
            upstream.server.reconfigure(builder)?;
        }
        Ok(Self { config, servers })
    }

    /// The server, if there is just one.
    pub(super) fn only(&self) -> Option<&Arc<Upstream>> {
        self.servers.values().next().filter(|_| self.servers.len() == 1)
    }
}

fn builders(
    config: &Config,
    target: &Target,
    scope: Scope,
    last: Option<&Loaded>,
) -> Result<impl Iterator<Item = Builder>, Failure> {
    let is_open = target.server.is_none() && !target.is_direct();
    let names: Vec<_> = match scope {
        // The client stays with its server when another is added.
        Scope::One if is_open => config
            .servers()
            .filter(|name| last.is_some_and(|last| last.servers.contains_key(*name)))
            .collect(),
        _ => Vec::new(),
    };
    let builders = match names.is_empty() {
        true => vec![target.builder(config)?],
        false => names.into_iter().map(|name| config.builder(Some(name))).collect::<Result<_, _>>()?,
    };
    Ok(builders.into_iter())
}
