//! The handshake. While the server is down or wants a sign-in, the proxy answers in its place.
//!
//! Clients give up for good on a server that fails to start, so the proxy starts with empty lists, and
//! says that they have changed once the server is there.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use surecall::{
    Call, Code, Json, Layer, Object, Reply,
    health::{Answer, Body, text},
};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    dialect::{self, Era, LEGACY_VERSIONS, LISTS, MODERN_VERSION, SERVER_INFO},
    exchange::Exchange,
    session::Session,
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Greeting {
    presence: watch::Sender<Presence>,
    /// The requests that set the session's state, by what they set. The greeting sorts first.
    recap: Mutex<BTreeMap<String, Call>>,
    recovery: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Presence {
    /// The client has heard only the server.
    #[default]
    Present,
    Away,
    /// The server is back, and may lack some of what the proxy offered in its name.
    Back,
}

impl Exchange {
    pub(super) async fn greet(&self) -> Answer {
        let (session, greeting) = (self.session(), &self.session().greeting);
        let hello = Call::request(self.method().to_owned(), self.call.params().clone());
        if self.era == Era::Legacy {
            *greeting.recap.lock() = BTreeMap::from([(String::new(), hello.clone())]);
        }
        let reply = self.link.send(self.call.clone()).await;
        greeting.note(&reply);
        if !is_absence(&reply) {
            return dialect::passed(reply);
        }
        let notice = format!(
            "surecall cannot use the server `{}` yet: {}. It keeps trying, and the tools appear when it can.",
            self.link.server.name(),
            reply.verdict.cause.as_deref().unwrap_or_default().trim_end_matches('.'),
        );
        if greeting.presence.send_replace(Presence::Away) != Presence::Away {
            tracing::warn!("{}", text::one_line(&notice));
            let recovery = tokio::spawn(recover(session.clone(), hello, self.era));
            *greeting.recovery.lock() = Some(AbortOnDropHandle::new(recovery));
        }
        Ok(stand_in(self.call.params(), self.era).with("instructions", &*notice))
    }
}

impl Greeting {
    /// What a legacy client said that it can do.
    pub(super) fn capability(&self, name: &str) -> Option<Json> {
        let recap = self.recap.lock();
        recap.get("")?.params().get("capabilities").filter(|all| all.raw().contains(name))?.get(name)
    }

    pub(super) fn is_away(&self) -> bool {
        *self.presence.borrow() == Presence::Away
    }

    pub(super) async fn until_present(&self) {
        _ = self.presence.subscribe().wait_for(|presence| *presence != Presence::Away).await;
    }

    /// Any result shows that the server is back.
    pub(super) fn note(&self, reply: &Reply) {
        if reply.result().is_some() && self.is_away() {
            self.presence.send_replace(Presence::Back);
        }
    }

    /// The answer to any request but a `tools/call`.
    pub(super) fn pass(&self, call: &Call, era: Era, reply: Reply) -> Answer {
        self.note(&reply);
        let method = call.method().unwrap_or_default();
        let covers = match *self.presence.borrow() {
            Presence::Present => false,
            Presence::Away => is_absence(&reply),
            Presence::Back => reply.verdict.code == Some(Code::MethodNotFound),
        };
        if reply.result().is_some() {
            self.remember(method, call.params());
        }
        let empty = |key| Ok(era.fleeting(Object::new().with(key, Json::from_iter([]))));
        match method {
            _ if !covers => dialect::passed(reply),
            "tools/list" => empty("tools"),
            "prompts/list" => empty("prompts"),
            "resources/list" => empty("resources"),
            "resources/templates/list" => empty("resourceTemplates"),
            dialect::PING => Ok(Object::new()),
            _ => dialect::passed(reply),
        }
    }

    /// What another server must hear to take over the session.
    pub(super) fn recap(&self) -> Vec<Call> {
        self.recap.lock().values().cloned().collect()
    }

    pub(super) fn stop(&self) {
        self.recovery.lock().take();
    }

    fn remember(&self, method: &str, params: &Object) {
        let key = match method {
            "logging/setLevel" => "level".into(),
            "resources/subscribe" | "resources/unsubscribe" => {
                format!("uri {}", params.text("uri").unwrap_or_default())
            }
            _ => return,
        };
        match method {
            "resources/unsubscribe" => self.recap.lock().remove(&key),
            _ => self.recap.lock().insert(key, Call::request(method.to_owned(), params.clone())),
        };
    }
}

/// Greets the server until it answers, and then tells a legacy client to list again.
async fn recover(session: Arc<Session>, hello: Call, era: Era) {
    let mut pause = FIRST_PAUSE;
    while timeout(pause, session.greeting.until_present()).await.is_err() {
        session.greeting.note(&session.link().send(hello.clone()).await);
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
    tracing::info!("the server is back");
    if era == Era::Legacy {
        for list in LISTS {
            session.home.announce(list);
        }
    }
}

/// Whether the server had no say, or one that a person or time can change.
fn is_absence(reply: &Reply) -> bool {
    match reply.body {
        Body::Result(_) => false,
        Body::Error(_) => matches!(reply.verdict.layer, Some(Layer::Transport | Layer::Authorization)),
        _ => !matches!(reply.verdict.code, Some(Code::Cancelled | Code::TooLarge)),
    }
}

fn stand_in(hello: &Object, era: Era) -> Object {
    let changing = |all: Object, list| all.with(list, json!({"listChanged": true}));
    let result = Object::new().with("capabilities", LISTS.into_iter().fold(Object::new(), changing));
    let info = json!({"name": "surecall", "version": env!("CARGO_PKG_VERSION")});
    match era {
        Era::Legacy => {
            let wanted = hello.text("protocolVersion");
            let version = LEGACY_VERSIONS.into_iter().find(|known| wanted.as_deref() == Some(known));
            result.with("protocolVersion", version.unwrap_or(LEGACY_VERSIONS[0])).with("serverInfo", info)
        }
        Era::Modern => era
            .fleeting(result.with("supportedVersions", json!([MODERN_VERSION])))
            .with("_meta", json!({SERVER_INFO: info})),
    }
}
