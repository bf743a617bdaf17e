//! The config, read again whenever its file changes.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use surecall::{Builder, Surecall, config::Config};

use super::{
    http::Metrics,
    upstream::{Closer, Upstream},
};
use crate::{exit::Failure, options::Target};

/// File times move in ticks, so a file this young may change again and keep its stamp.
const TICK: Duration = Duration::from_millis(50);

/// How often a front looks at the file when no request makes it. A call that is held for an approval
/// must not run under rules that have since changed.
pub(super) const GLANCE: Duration = Duration::from_millis(100);

/// Which of the config's servers are served.
pub(super) enum Scope {
    One,
    /// All, unless the command line picks one, with their events counted here.
    All(Arc<Metrics>),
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

/// A pipe, as from `--config <(…)`, can be read only once, so it never changes.
fn read(path: &Path) -> Option<Vec<u8>> {
    std::fs::read(Some(path).filter(|path| path.is_file())?).ok()
}

impl Settings {
    pub(super) fn load(target: Target, scope: Scope) -> Result<Self, Failure> {
        let closer = Closer::default();
        let loaded = Arc::new(Loaded::new(target.load()?, &target, &scope, None, &closer)?);
        let text = loaded.config.path().and_then(read);
        Ok(Self { target, scope, closer, state: Mutex::new(State { loaded, stamp: None, text }) })
    }

    /// The last good config. It costs one `stat`, so that a new rule holds for the very next call.
    pub(super) fn current(&self) -> Arc<Loaded> {
        let mut state = self.state.lock();
        let last = state.loaded.clone();

        let Some(path) = last.config.path() else { return last };
        let stamp = Stamp::of(path);
        if stamp.is_some() && stamp == state.stamp {
            return last;
        }
        state.stamp = stamp.filter(|stamp| !stamp.modified.elapsed().is_ok_and(|age| age < TICK));
        let text = read(path);
        // An editor empties the file before it writes it, and an empty config has no rules.
        if text == state.text || text.as_ref().is_some_and(|text| text.trim_ascii().is_empty()) {
            return last;
        }
        state.text = text;
        let config = Config::load(path).map_err(Failure::from);
        match config
            .and_then(|config| Loaded::new(config, &self.target, &self.scope, Some(&last), &self.closer))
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
        scope: &Scope,
        last: Option<&Self>,
        closer: &Closer,
    ) -> Result<Self, Failure> {
        let builders = || builders(&config, target, scope, last);
        // Building checks the settings and contacts nobody, so nothing changes unless all of it can.
        let built = builders()?.into_iter().map(Builder::build).collect::<Result<Vec<_>, _>>()?;
        if matches!(scope, Scope::All(_)) {
            let names: Vec<_> = config.servers().chain(built.iter().map(Surecall::name)).collect();
            config.listen().check(&names)?;
            if last.is_some_and(|last| last.config.listen().authenticates())
                && !config.listen().authenticates()
            {
                return Err(Failure::usage("it would let anyone in; restart the proxy if that is meant"));
            }
        }

        let mut servers = BTreeMap::new();
        for (server, builder) in built.into_iter().zip(builders()?) {
            let name = server.name().to_owned();
            let earlier = last.and_then(|last| match scope {
                Scope::One => last.only(),
                Scope::All(_) => last.servers.get(&name),
            });
            // Even one that is replaced gets the new rules, for the calls that it still holds.
            earlier.map(|earlier| earlier.server.reconfigure(builder)).transpose()?;
            let is_same = config.servers().any(|it| it == name)
                && last.is_some_and(|last| last.config.same_connection(&config, &name));
            let kept = earlier.filter(|earlier| is_same && earlier.server.name() == name);
            servers.insert(name, kept.cloned().unwrap_or_else(|| closer.adopt(server)));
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
    scope: &Scope,
    last: Option<&Loaded>,
) -> Result<Vec<Builder>, Failure> {
    let is_served = |name: &&str| match scope {
        _ if target.server.is_some() || target.is_direct() => false,
        // The client stays with its server when another is added.
        Scope::One => last.is_some_and(|last| last.servers.contains_key(*name)),
        Scope::All(_) => true,
    };
    let named = config.servers().filter(is_served).map(|name| config.builder(Some(name)));
    let mut builders = named.collect::<Result<Vec<_>, _>>()?;
    if builders.is_empty() {
        builders.push(target.builder(config)?);
    }
    let equip = |builder: Builder| match scope {
        Scope::One => builder.forward_stderr(),
        Scope::All(metrics) => builder.forward_stderr().sink(metrics.sink()),
    };
    Ok(builders.into_iter().map(equip).collect())
}
