//! The sessions of all agents. A legacy client opens its own. An agent's modern clients share one a server.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    events::Resumable,
    identity::{Identity, Policy, Visitor},
    response::Refusal,
};
use crate::proxy::{
    access::Access,
    home::Home,
    random_id,
    session::{Load, Session},
};

/// Few clients end their sessions, so one that has been unused this long gives way to a new one.
const FORGOTTEN: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(1);

pub(super) type Found = (Arc<Session>, Arc<Resumable>);

#[derive(Default)]
pub(super) struct Sessions(Mutex<State>);

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    swept: Option<Instant>,
}

/// With the agent and the server in the key, another's session id finds nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    agent: Option<Arc<str>>,
    server: String,
    /// `None` for the modern era.
    id: Option<String>,
}

struct Entry {
    session: Arc<Session>,
    streams: Arc<Resumable>,
    /// The credential that it was last used with.
    identity: Identity,
    used: Instant,
}

impl Key {
    fn new(id: Option<&str>, visitor: &Visitor<'_>) -> Self {
        Self {
            agent: visitor.agent.clone(),
            server: visitor.upstream.server.name().into(),
            id: id.map(Into::into),
        }
    }
}

impl Entry {
    fn new(visitor: &Visitor<'_>, load: &Load) -> Self {
        let access = Access::new(visitor.agent.clone(), visitor.tools.clone());
        let session = Session::new(visitor.upstream, access, Home::default(), load.clone());
        Self { session, streams: Arc::default(), identity: visitor.identity.clone(), used: Instant::now() }
    }

    fn visit(&mut self, visitor: &Visitor<'_>) -> Found {
        (self.identity, self.used) = (visitor.identity.clone(), Instant::now());
        (self.session.clone(), self.streams.clone())
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.session.cancel(|_| true);
        self.session.wind_down();
    }
}

impl Sessions {
    /// Opens a legacy session, and gives its id.
    pub(super) fn open(&self, visitor: &Visitor<'_>, load: &Load) -> Result<(String, Found), Refusal> {
        let entries = &mut self.0.lock().entries;
        let own = entries.iter().filter(|(key, _)| key.agent == visitor.agent && key.id.is_some());
        if own.clone().count() >= visitor.max_sessions {
            let forgotten =
                own.filter(|(_, entry)| entry.used.elapsed() > FORGOTTEN && entry.session.is_idle());
            let oldest = forgotten.min_by_key(|(_, entry)| entry.used).map(|(key, _)| key.clone());
            entries
                .remove(&oldest.ok_or_else(|| Refusal::busy("this agent has too many sessions; end one"))?);
        }
        let (id, mut entry) = (random_id(), Entry::new(visitor, load));
        let found = entry.visit(visitor);
        entries.insert(Key::new(Some(&id), visitor), entry);
        Ok((id, found))
    }

    pub(super) fn find(&self, id: &str, visitor: &Visitor<'_>) -> Result<Found, Refusal> {
        let entries = &mut self.0.lock().entries;
        entries.get_mut(&Key::new(Some(id), visitor)).map(|entry| entry.visit(visitor)).ok_or_else(unknown)
    }

    pub(super) fn end(&self, id: &str, visitor: &Visitor<'_>) -> Result<(), Refusal> {
        self.0.lock().entries.remove(&Key::new(Some(id), visitor)).map(drop).ok_or_else(unknown)
    }

    /// The session of the agent's modern clients.
    pub(super) fn shared(&self, visitor: &Visitor<'_>, load: &Load) -> Found {
        let entries = &mut self.0.lock().entries;
        entries.entry(Key::new(None, visitor)).or_insert_with(|| Entry::new(visitor, load)).visit(visitor)
    }

    /// Brings every session under a new config, and ends those that it does not allow.
    pub(super) fn apply(&self, policy: &Policy) {
        self.0.lock().entries.retain(|key, entry| {
            let visitor = policy.admit(entry.identity.clone(), &key.server).ok();
            let Some(visitor) = visitor.filter(|visitor| visitor.agent == key.agent) else { return false };
            entry.session.allow(visitor.tools);
            entry.session.follow(visitor.upstream);
            true
        });
    }

    /// Ends the sessions that have been idle for `limit`.
    pub(super) fn expire(&self, limit: Duration) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if state.swept.is_none_or(|swept| now - swept >= SWEEP) {
            state.swept = Some(now);
            state.entries.retain(|_, entry| {
                entry.streams.expire(now);
                if !entry.session.is_idle() {
                    entry.used = now;
                }
                now - entry.used <= limit
            });
        }
    }

    pub(super) fn wind_down(&self) {
        self.0.lock().entries.values().for_each(|entry| entry.session.wind_down());
    }

    pub(super) fn count(&self) -> usize {
        self.0.lock().entries.len()
    }
}

fn unknown() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "the session has ended or is not known here; send `initialize` again")
}
