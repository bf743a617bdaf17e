//! The streams on which a server speaks unasked: a legacy session's own, and modern subscriptions.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use surecall::{
    Call, Code, Json, Object,
    health::{Answer, Signals},
};
use tokio::time::{Instant, sleep};

use super::{
    dialect::{self, Era, LISTS, SUBSCRIPTION},
    exchange::Exchange,
    relay::Relay,
    session::Session,
    upstream::Link,
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Keeps a session's stream open. It holds the era of the client that it listens for.
#[derive(Default)]
pub(super) struct Listener(Mutex<Option<Era>>);

impl Listener {
    /// Starts to listen for a legacy client, unless it does already.
    pub(super) fn start(&self, session: &Arc<Session>) {
        self.start_for(session, Era::Legacy);
    }

    /// A child cannot say which of several calls its request is about, and sends it to the listener.
    pub(super) fn start_for_questions(&self, session: &Arc<Session>) {
        // A named agent's session is shared by all its clients, and one must not get another's question.
        if session.access.agent.is_none() && (session.open_requests() > 1 || !session.parking.is_empty()) {
            self.start_for(session, Era::Modern);
        }
    }

    /// The session has another server now.
    pub(super) fn moved(&self, session: &Arc<Session>) {
        if self.0.lock().take() == Some(Era::Legacy) {
            self.start(session);
            session.home.announce("tools");
        }
    }

    fn start_for(&self, session: &Arc<Session>, era: Era) {
        let mut started = self.0.lock();
        if started.is_none() {
            *started = Some(era);
            let (session, link) = (session.clone(), session.link());
            tokio::spawn(async move { link.retired.run_until_cancelled(listen(&session, &link, era)).await });
        }
    }
}

async fn listen(session: &Arc<Session>, link: &Arc<Link>, era: Era) {
    let (relay, mut pause) = (Relay::for_listener(session, link, era), FIRST_PAUSE);
    loop {
        session.greeting.until_present().await;
        let opened = Instant::now();
        let ended =
            Box::pin(link.send(Call::listen().with_signals(Signals::to(relay.clone())))).await.verdict;
        if matches!(ended.http_status, Some(404 | 405)) && ended.code != Some(Code::SessionExpired)
            || ended.code == Some(Code::MethodNotFound)
        {
            return;
        }
        if opened.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Exchange {
    /// Serves `subscriptions/listen`. The relay puts the client's id on each notification.
    pub(super) async fn subscribe(&self) -> Answer {
        let stream = async {
            if self.session().greeting.is_away() {
                self.stand_in_until_present().await;
            }
            self.forward(&self.link).await
        };
        let ended = tokio::select! {
            biased;
            () = self.link.retired.cancelled() => Ok(Object::new()),
            () = self.call.signals().cancelled() => Ok(Object::new()),
            ended = stream => ended,
        };
        ended.map(|mut result| {
            self.era.complete(&mut result);
            result.update("_meta", |meta| meta.set(SUBSCRIPTION, self.id.clone()));
            result
        })
    }

    async fn stand_in_until_present(&self) {
        let asked = self.call.params().object("notifications").unwrap_or_default();
        let filter = |list| format!("{list}ListChanged");
        let lists = LISTS.into_iter().filter(|list| asked.get(&filter(*list)) == Some(&Json::TRUE));
        self.relay
            .acknowledge(lists.clone().fold(Object::new(), |all, list| all.with(&filter(list), Json::TRUE)));
        self.session().greeting.until_present().await;
        lists.for_each(|list| self.relay.tell(&dialect::list_changed(list), Object::new()));
    }
}
