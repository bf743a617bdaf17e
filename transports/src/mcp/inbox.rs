//! Finds the one who wants a message that the server sent by itself.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use surecall_health_core::{Json, Message, Object, Peer, RpcError, Signals};
use tokio::time::Instant;

use super::era;

/// What is kept for a listener that has yet to come: how many messages, of what size, for how long.
const BACKLOG: usize = 64;
const BACKLOG_MESSAGE_SIZE: usize = 256 << 10;
const BACKLOG_AGE: Duration = Duration::from_secs(30);

/// Hears what the server says about one call.
#[derive(Clone, Default)]
pub(crate) struct Ear {
    signals: Signals,
    audience: Audience,
    /// The caller's progress token, if another was sent in its place.
    progress_token: Option<Json>,
}

#[derive(Clone, Copy, Default)]
enum Audience {
    #[default]
    Unfiltered,
    /// A modern caller of a legacy server, which gets only the logs that it asked for.
    Modern { least_severity: Option<usize> },
}

impl Ear {
    pub(super) fn new(signals: Signals) -> Self {
        Self { signals, audience: Audience::Unfiltered, progress_token: None }
    }

    /// Takes every notification, and does nothing with it.
    pub(crate) fn deaf() -> Self {
        Self::new(Signals::to(Arc::new(drop::<Message>)))
    }

    pub(super) fn across_eras(self, log_level: Option<&Json>) -> Self {
        Self { audience: Audience::Modern { least_severity: log_level.and_then(era::severity) }, ..self }
    }

    pub(crate) fn signals(&self) -> &Signals {
        &self.signals
    }

    /// Returns the message if it is for the inbox instead.
    pub(crate) fn hear(&self, mut message: Message) -> Option<Message> {
        match (&mut message, self.audience) {
            // A ping says nothing about the call, and must not hold off its timeout.
            (Message::Request { method, .. }, _) if method == era::PING => Some(message),
            (Message::Notification { method, params }, _) if method == era::PROGRESS => {
                if let Some(token) = &self.progress_token {
                    params.set("progressToken", token.clone());
                }
                self.signals.hear(message);
                None
            }
            (Message::Notification { method, params }, Audience::Modern { least_severity }) => {
                if method == era::LOG {
                    if least_severity.is_some()
                        && params.get("level").and_then(era::severity) >= least_severity
                    {
                        self.signals.hear(message);
                    }
                    None
                } else if method.ends_with("/list_changed") || method == "notifications/resources/updated" {
                    Some(message)
                } else {
                    self.signals.hear(message)
                }
            }
            _ => self.signals.hear(message),
        }
    }
}

/// The answer to a server's request that no peer takes.
pub(crate) fn default_answer(message: Message) -> Option<Message> {
    let Message::Request { id, method, .. } = message else { return None };
    let answer = match method.as_str() {
        era::PING => Ok(Object::new()),
        _ => Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found")),
    };
    Some(Message::Response { id, answer })
}

#[derive(Default)]
pub(crate) struct Inbox(Mutex<State>);

#[derive(Default)]
struct State {
    /// The newest gets every message.
    listeners: Vec<(u64, Arc<dyn Peer>)>,
    /// Each gets a copy of every notification.
    subscribers: Vec<(u64, Arc<dyn Peer>)>,
    progress: HashMap<String, Ear>,
    backlog: VecDeque<(Instant, Message)>,
    last_key: u64,
}

/// Leaves the inbox when it is dropped.
pub(super) struct Registration<'a>(&'a Inbox, Entry);

enum Entry {
    Peer(u64),
    Progress(String),
}

impl Inbox {
    /// Hands `message` on. A notification that nobody takes is kept a while; such a request is returned.
    pub(crate) fn deliver(&self, message: Message) -> Option<Message> {
        let mut state = self.0.lock();
        let listener = state.listeners.last().map(|(_, peer)| Arc::clone(peer));
        let mut subscribers = Vec::new();
        if let Message::Notification { method, params } = &message {
            let token = params.get("progressToken").filter(|_| method == era::PROGRESS);
            if let Some(ear) = token.and_then(|token| state.progress.get(&token_key(token))).cloned() {
                drop(state);
                return ear.hear(message);
            }
            subscribers.clone_from(&state.subscribers);
            if listener.is_none() && token.is_none() && params.size() <= BACKLOG_MESSAGE_SIZE {
                state.keep(message.clone());
            }
        }
        drop(state);
        for (_, subscriber) in subscribers {
            subscriber.receive(message.clone());
        }
        match listener {
            Some(listener) => listener.receive(message),
            None if matches!(message, Message::Request { .. }) => return Some(message),
            None => {}
        }
        None
    }

    pub(super) fn listen(&self, peer: Arc<dyn Peer>) -> Registration<'_> {
        let mut state = self.0.lock();
        let key = state.next_key();
        state.listeners.push((key, Arc::clone(&peer)));
        let backlog = std::mem::take(&mut state.backlog);
        drop(state);
        for (_, message) in backlog.into_iter().filter(|(came, _)| came.elapsed() < BACKLOG_AGE) {
            peer.receive(message);
        }
        Registration(self, Entry::Peer(key))
    }

    pub(super) fn subscribe(&self, peer: Arc<dyn Peer>) -> Registration<'_> {
        let mut state = self.0.lock();
        let key = state.next_key();
        state.subscribers.push((key, peer));
        Registration(self, Entry::Peer(key))
    }

    /// Routes progress under the request's token to `ear`, on whichever stream it comes.
    pub(super) fn track_progress(
        &self,
        meta: &Object,
        params: &mut Cow<'_, Object>,
        ear: &mut Ear,
    ) -> Option<Registration<'_>> {
        let token = meta.get("progressToken").filter(|token| !token.is_null())?;
        let mut key = token_key(token);
        let mut state = self.0.lock();
        if state.progress.contains_key(&key) {
            // Callers that share a transport choose their tokens unaware of each other.
            key = format!("surecall/{}", state.next_key());
            params.to_mut().update("_meta", |meta| meta.set("progressToken", key.as_str()));
            ear.progress_token = Some(token.clone());
        }
        state.progress.insert(key.clone(), ear.clone());
        Some(Registration(self, Entry::Progress(key)))
    }
}

impl State {
    fn next_key(&mut self) -> u64 {
        self.last_key += 1;
        self.last_key
    }

    fn keep(&mut self, message: Message) {
        if self.backlog.len() == BACKLOG {
            self.backlog.pop_front();
        }
        self.backlog.push_back((Instant::now(), message));
    }
}

/// The same for every spelling of a token.
fn token_key(token: &Json) -> String {
    token.as_text().map_or_else(|| token.raw().to_owned(), Cow::into_owned)
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        match &self.1 {
            Entry::Progress(key) => drop(state.progress.remove(key)),
            Entry::Peer(key) => {
                state.listeners.retain(|(other, _)| other != key);
                state.subscribers.retain(|(other, _)| other != key);
            }
        }
    }
}
