//! Finds the incidents that an event bears on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Cause, Incident, State};
use crate::{Code, Layer, event::Event};

/// The incidents that events can still change, and the fold of events into them.
#[derive(Clone, Debug)]
pub struct Board {
    patience: Duration,
    servers: BTreeMap<Arc<str>, Server>,
    /// Cleared incidents whose cause has a newer one.
    past: Vec<Incident>,
}

/// The latest incident of each cause, kept so that an event meets only those that it can bear on.
#[derive(Clone, Debug, Default)]
struct Server {
    shared: Vec<Incident>,
    by_tool: BTreeMap<Arc<str>, Vec<Incident>>,
}

impl Default for Board {
    fn default() -> Self {
        Self::new(Self::PATIENCE, [])
    }
}

impl Board {
    /// How long a call may wait for a person before it is stuck, unless the config says otherwise.
    pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

    /// A board that goes on from `incidents`, oldest first. A wait is stuck after `patience`.
    pub fn new(patience: Duration, incidents: impl IntoIterator<Item = Incident>) -> Self {
        let mut board = Self { patience, servers: BTreeMap::new(), past: Vec::new() };
        for incident in incidents {
            board.insert(incident);
        }
        board
    }

    /// Folds in one event, and returns the incident that it counts towards.
    pub fn apply(&mut self, event: &Event) -> Option<&Incident> {
        if let Some(server) = self.servers.get_mut(&event.origin.server) {
            let tools_own = server.by_tool.get_mut(&event.origin.tool).into_iter().flatten();
            server.shared.iter_mut().chain(tools_own).for_each(|incident| incident.weigh(event));
        }

        let mut cause = Cause::of(event)?;
        if cause.code == Code::CircuitOpen {
            // The breaker only stands in for the failure that tripped it.
            let outages = self.place(&cause).iter();
            let outage =
                outages.filter(|it| it.cause.layer == Some(Layer::Transport) && it.state != State::Cleared);
            cause = outage.max_by_key(|it| it.evidence_time).map_or(cause, |it| it.cause.clone());
        }
        let latest = self.place(&cause).iter().find(|it| it.cause == cause);
        if !latest.is_some_and(|it| it.takes(event.at)) {
            let incident = Incident::new(cause.clone(), event, latest);
            self.insert(incident);
        }
        let patience = self.patience;
        let incident = self.place(&cause).iter_mut().find(|it| it.cause == cause)?;
        incident.count(event, patience);
        Some(incident)
    }

    /// Every incident that it was given or has opened. Of one cause, the older come first.
    pub fn into_incidents(self) -> impl Iterator<Item = Incident> {
        let of_server = |it: Server| it.shared.into_iter().chain(it.by_tool.into_values().flatten());
        self.past.into_iter().chain(self.servers.into_values().flat_map(of_server))
    }

    fn insert(&mut self, incident: Incident) {
        let place = self.place(&incident.cause);
        match place.iter_mut().find(|it| it.cause == incident.cause) {
            Some(latest) => {
                let older = std::mem::replace(latest, incident);
                self.past.push(older);
            }
            None => place.push(incident),
        }
    }

    fn place(&mut self, cause: &Cause) -> &mut Vec<Incident> {
        let server = self.servers.entry(cause.server.clone()).or_default();
        match &cause.tool {
            Some(tool) => server.by_tool.entry(tool.clone()).or_default(),
            None => &mut server.shared,
        }
    }
}
