//! The requests that cannot simply be forwarded: greetings, log levels and subscriptions.
//!
//! In the legacy era these are state that a session keeps. The client keeps that state too, so that it can
//! stand in for a modern server, and can tell a new session what the last one knew.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use surecall_health_core::{Attempt, Call, Code, Evidence, Fault, Json, Message, Object, RpcError, Signals};
use tokio::{sync::watch, time::timeout};

use super::{
    Client, Connect, Ear, Link,
    era::{self, Era, Spoken},
    session::Session,
};
use crate::error::cancelled;

const SET_LEVEL: &str = "logging/setLevel";
const SUBSCRIBE: &str = "resources/subscribe";
const UNSUBSCRIBE: &str = "resources/unsubscribe";
const RESOURCES: &str = "resourceSubscriptions";
/// Each list that can change: its capability, and its name in a subscription's filter.
const LISTS: [(&str, &str); 3] =
    [("tools", "toolsListChanged"), ("prompts", "promptsListChanged"), ("resources", "resourcesListChanged")];
/// How long a request of our own may hold up the caller's.
const PATIENCE: Duration = Duration::from_secs(5);

/// What the caller has asked of the server for the whole session.
#[derive(Default)]
pub(super) struct Wishes {
    log_level: Mutex<Option<Json>>,
    uris: watch::Sender<BTreeSet<String>>,
    /// Ticks when a modern server confirms a subscription.
    acknowledged: watch::Sender<()>,
}

/// Whether [`Client::bridge`] must see the request.
pub(super) fn handles(method: &str, spoken: &Spoken, served: Era) -> bool {
    match (spoken.era, served) {
        (Era::Legacy, Era::Legacy) => matches!(method, era::INITIALIZE | SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE),
        (Era::Legacy, Era::Modern) => {
            matches!(method, era::INITIALIZE | SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE | era::PING)
        }
        (Era::Modern, Era::Legacy) => {
            matches!(method, era::DISCOVER | era::LISTEN) || spoken.meta.get(era::LOG_LEVEL).is_some()
        }
        (Era::Modern, Era::Modern) => false,
    }
}

impl<C: Connect> Client<C> {
    pub(super) async fn bridge(&self, session: &Session<C::Link>, call: &Call, spoken: &Spoken) -> Attempt {
        let introduction = &session.introduction;
        match (call.method().unwrap_or_default(), spoken.era, session.era) {
            (era::INITIALIZE, _, Era::Legacy) => Attempt::answered(Ok(introduction.clone())),
            (era::INITIALIZE, ..) => {
                Attempt::answered(Ok(era::initialize_result(introduction, &session.hello)))
            }
            (era::DISCOVER, ..) => Attempt::answered(Ok(era::discover_result(introduction))),
            (era::LISTEN, ..) => self.serve_subscription(session, call).await,
            (_, Era::Modern, _) => {
                self.wishes.lower_log_level(session, call).await;
                session.forward(call, spoken).await
            }
            (era::PING, ..) => {
                // The modern era has no ping, and an answer must still show that the server is there.
                let ear = Ear::new(call.signals().clone());
                let attempt = session.ask(era::DISCOVER, Object::new(), call.token(), &ear).await;
                if succeeded(&attempt) { Attempt::accepted() } else { attempt }
            }
            (.., Era::Legacy) => {
                let attempt = session.forward(call, spoken).await;
                if succeeded(&attempt) {
                    self.wishes.note(call);
                }
                attempt
            }
            (.., Era::Modern) => self.wishes.grant(session, call).await,
        }
    }

    pub(super) async fn listen(self: &Arc<Self>, call: &Call) -> Attempt {
        let _listening = call.signals().peer().map(|peer| self.scope.inbox.listen(Arc::clone(peer)));
        let session = match self.open(call).await {
            Ok(session) => session,
            Err(failure) => return failure,
        };
        let stream = async {
            match session.era {
                Era::Legacy => standalone_stream(&session, call).await,
                Era::Modern => self.follow_changes(&session, call).await,
            }
        };
        until_over(&session, call, stream).await
    }

    /// Subscribes at a modern server to all that a legacy one would have sent unasked.
    async fn follow_changes(&self, session: &Session<C::Link>, call: &Call) -> Attempt {
        let (scope, acknowledged) = (Arc::clone(&self.scope), self.wishes.acknowledged.clone());
        let ear = Ear::new(Signals::to(Arc::new(move |message| match message {
            Message::Notification { method, .. } if method == era::ACKNOWLEDGED => {
                acknowledged.send_replace(())
            }
            Message::Notification { method, mut params } => {
                era::remove_meta(&mut params, &[era::SUBSCRIPTION]);
                scope.inbox.deliver(Message::Notification { method, params });
            }
            _ => {}
        })));
        let mut uris = self.wishes.uris.subscribe();
        loop {
            let mut filter = changing_lists(&session.introduction, |_| true);
            let wanted: Vec<Json> = uris.borrow_and_update().iter().map(|uri| uri.as_str().into()).collect();
            if !wanted.is_empty() {
                filter.set(RESOURCES, Json::from_iter(wanted));
            }
            let is_wanted = !filter.is_empty();
            let params = Object::new().with("notifications", filter);
            tokio::select! {
                attempt = session.ask(era::LISTEN, params, call.token(), &ear), if is_wanted => return attempt,
                _ = uris.changed() => {}
            }
        }
    }

    /// Serves `subscriptions/listen` from a legacy server's standalone stream.
    async fn serve_subscription(&self, session: &Session<C::Link>, call: &Call) -> Attempt {
        let asked = call.params().object("notifications").unwrap_or_default();
        let mut granted = changing_lists(&session.introduction, |name| asked.get(name) == Some(&Json::TRUE));
        let mut uris = Vec::new();
        // These last as long as the session, because another subscription may want the same resource.
        for uri in asked.get(RESOURCES).and_then(Json::as_array).unwrap_or_default() {
            let params = Object::new().with("uri", uri.clone());
            let attempt = session.ask(SUBSCRIBE, params, call.token(), &Ear::default()).await;
            match attempt.evidence {
                Evidence::Answer(Ok(_)) => uris.push(uri),
                Evidence::Answer(Err(_)) => {}
                _ => return attempt,
            }
        }
        if !uris.is_empty() {
            granted.set(RESOURCES, uris.iter().cloned().collect::<Json>());
        }

        let (id, signals) = (self.scope.next_id(), call.signals().clone());
        let tell = move |method: String, mut params: Object| {
            params.update("_meta", |meta| meta.set(era::SUBSCRIPTION, id));
            signals.hear(Message::Notification { method, params });
        };
        tell(era::ACKNOWLEDGED.into(), Object::new().with("notifications", granted.clone()));
        let _subscribed = self.scope.inbox.subscribe(Arc::new(move |message| {
            if let Message::Notification { method, params } = message
                && is_covered(&method, &params, &granted, &uris)
            {
                tell(method, params);
            }
        }));
        let stream = async {
            loop {
                let attempt = standalone_stream(session, call).await;
                match &attempt.evidence {
                    Evidence::Answer(_) => tokio::time::sleep(Duration::from_secs(1)).await,
                    // Changes can still come on the streams of other requests.
                    Evidence::Http(http) if matches!(http.status, 404 | 405) => std::future::pending().await,
                    _ => return attempt,
                }
            }
        };
        until_over(session, call, stream).await
    }
}

impl Wishes {
    /// Tells a new session what the caller asked of an earlier one.
    pub(super) async fn restore(&self, session: &Session<impl Link>) {
        let level = self.log_level.lock().clone();
        if session.era == Era::Modern {
            return stamp_log_level(session, level);
        }
        let level = level.map(|level| (SET_LEVEL, Object::new().with("level", level)));
        let uris = self.uris.borrow().clone();
        let uris = uris.iter().map(|uri| (SUBSCRIBE, Object::new().with("uri", uri.as_str())));
        let requests: Vec<_> = level.into_iter().chain(uris).collect();
        let replay = async {
            for (method, params) in requests {
                session.ask(method, params, session.first_head.token.as_ref(), &Ear::default()).await;
            }
        };
        _ = timeout(PATIENCE, replay).await;
    }

    /// Keeps what `call` asks for. Returns whether the subscribed resources changed.
    fn note(&self, call: &Call) -> bool {
        match (call.method(), call.params().text("uri")) {
            (Some(SUBSCRIBE), Some(uri)) => self.uris.send_if_modified(|uris| uris.insert(uri.into())),
            (Some(UNSUBSCRIBE), Some(uri)) => self.uris.send_if_modified(|uris| uris.remove(&*uri)),
            (Some(SET_LEVEL), _) => {
                *self.log_level.lock() = call.params().get("level").cloned();
                false
            }
            _ => false,
        }
    }

    /// Answers for a modern server, which keeps no such state.
    async fn grant(&self, session: &Session<impl Link>, call: &Call) -> Attempt {
        let refuse = |code, text| Attempt::answered(Err(RpcError::new(code, text)));
        if call.method() == Some(SET_LEVEL) {
            let Some(level) = call.params().get("level").filter(|level| era::severity(level).is_some())
            else {
                return refuse(RpcError::INVALID_PARAMS, "The log level is not one that MCP defines.");
            };
            stamp_log_level(session, Some(level.clone()));
        } else if !offers(&session.introduction, "resources", "subscribe") {
            return refuse(RpcError::METHOD_NOT_FOUND, "The server has no subscriptions to resources.");
        } else if call.params().text("uri").is_none() {
            return refuse(RpcError::INVALID_PARAMS, "The request names no uri.");
        }
        let mut acknowledged = self.acknowledged.subscribe();
        if self.note(call) && call.method() == Some(SUBSCRIBE) && self.uris.receiver_count() > 0 {
            // The caller may change the resource next, and expects to hear of it.
            _ = timeout(PATIENCE, acknowledged.changed()).await;
        }
        Attempt::accepted()
    }

    /// A legacy server has one log level for all requests, so it must be the lowest that any has asked for.
    async fn lower_log_level(&self, session: &Session<impl Link>, call: &Call) {
        let Some(level) = era::meta(call.params(), era::LOG_LEVEL) else { return };
        let current = self.log_level.lock().as_ref().and_then(era::severity);
        let is_lower = era::severity(&level).is_some_and(|wanted| current.is_none_or(|it| wanted < it));
        if is_lower && session.introduction.get("capabilities").and_then(|it| it.get("logging")).is_some() {
            call.signals().set_unsent(true);
            let params = Object::new().with("level", level.clone());
            let set = timeout(PATIENCE, session.ask(SET_LEVEL, params, call.token(), &Ear::default())).await;
            if set.is_ok_and(|attempt| succeeded(&attempt)) {
                *self.log_level.lock() = Some(level);
            }
        }
    }
}

fn stamp_log_level(session: &Session<impl Link>, level: Option<Json>) {
    if let Some(level) = level {
        session.stamp.store(Arc::new(session.hello.stamp().with(era::LOG_LEVEL, level).into()));
    }
}

async fn standalone_stream(session: &Session<impl Link>, call: &Call) -> Attempt {
    let _only_one = session.stream.lock().await;
    session.link.listen(&session.head(call.token())).await
}

async fn until_over(
    session: &Session<impl Link>,
    call: &Call,
    stream: impl Future<Output = Attempt>,
) -> Attempt {
    tokio::select! {
        biased;
        attempt = stream => attempt,
        () = call.signals().cancelled() => Attempt::lost(cancelled()),
        () = session.retired.cancelled() => Attempt::lost(Fault::new(Code::ConnectionLost, "the session ended")),
    }
}

/// The filter for the `wanted` lists whose changes the server announces.
fn changing_lists(introduction: &Object, wanted: impl Fn(&str) -> bool) -> Object {
    let lists =
        LISTS.into_iter().filter(|(list, name)| offers(introduction, list, "listChanged") && wanted(name));
    lists.fold(Object::new(), |filter, (_, name)| filter.with(name, Json::TRUE))
}

fn is_covered(method: &str, params: &Object, granted: &Object, uris: &[Json]) -> bool {
    match method.strip_prefix("notifications/").and_then(|rest| rest.split_once('/')) {
        Some((changed, "list_changed")) => {
            LISTS.iter().any(|(list, name)| *list == changed && granted.get(name).is_some())
        }
        // An update may name a part of the resource that was subscribed to.
        Some(("resources", "updated")) => params.text("uri").is_some_and(|updated| {
            let mut rests = uris
                .iter()
                .filter_map(Json::as_text)
                .filter_map(|uri| Some((uri.ends_with('/'), updated.strip_prefix(&*uri)?.to_owned())));
            rests.any(|(is_folder, rest)| is_folder || rest.is_empty() || rest.starts_with(['/', '#', '?']))
        }),
        _ => false,
    }
}

fn offers(introduction: &Object, capability: &str, feature: &str) -> bool {
    introduction.get("capabilities").and_then(|all| all.get(capability)?.get(feature)) == Some(Json::TRUE)
}

fn succeeded(attempt: &Attempt) -> bool {
    matches!(attempt.evidence, Evidence::Answer(Ok(_)))
}
