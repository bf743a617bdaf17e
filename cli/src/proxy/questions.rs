//! Requests to the client: the server's, and the proxy's own.

use std::{collections::BTreeMap, sync::Weak};

use parking_lot::Mutex;
use surecall::{
    Call, Json, Object,
    health::{Answer, RpcError},
};
use tokio::sync::oneshot;

use super::{dialect::PING, outlet::Outlet, upstream::Link};

/// Past this many unanswered questions, the oldest is given up.
const UNANSWERED: usize = 1024;

pub(super) struct Question {
    pub(super) method: String,
    pub(super) params: Object,
    pub(super) asker: Asker,
}

/// Who waits for the answer.
pub(super) enum Asker {
    /// The server, under its own id.
    Server(Weak<Link>, Json),
    Proxy(oneshot::Sender<Answer>),
}

impl Question {
    /// A question of the proxy's own, and its answer to come.
    pub(super) fn new(method: &str, params: Object) -> (Self, impl Future<Output = Answer> + use<>) {
        let (asker, answer) = oneshot::channel();
        let question = Self { method: method.into(), params, asker: Asker::Proxy(asker) };
        (question, async { answer.await.unwrap_or_else(|_| Err(unasked())) })
    }

    /// Answers for a client that cannot be asked.
    pub(super) fn refuse(self) {
        self.asker.dismiss(if self.method == PING { Ok(Object::new()) } else { Err(unasked()) });
    }
}

impl Asker {
    pub(super) fn answer(self, answer: Answer) {
        match self {
            Self::Proxy(asker) => _ = asker.send(answer),
            Self::Server(link, id) => {
                if let Some(link) = link.upgrade() {
                    tokio::spawn(async move { link.send(Call::response(id, answer)).await });
                }
            }
        }
    }

    /// Answers in the client's place. A server that floods us with requests gets only so many of these.
    fn dismiss(self, answer: Answer) {
        let Self::Server(link, id) = self else { return self.answer(answer) };
        if let Some(link) = link.upgrade()
            && let Ok(place) = link.dismissals.clone().try_acquire_owned()
        {
            tokio::spawn(async move { drop((link.send(Call::response(id, answer)).await, place)) });
        }
    }
}

fn unasked() -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, "The client cannot be asked this.")
}

/// The questions that a legacy client has yet to answer, under ids of the proxy's own.
#[derive(Default)]
pub(super) struct Questions(Mutex<State>);

#[derive(Default)]
struct State {
    open: BTreeMap<i64, Asker>,
    next_id: i64,
}

impl Questions {
    pub(super) fn put(&self, question: Question, outlet: &Outlet) {
        // A server that has restarted uses its ids again. The answer to its old question is not for this one.
        if let Asker::Server(_, id) = &question.asker {
            self.withdraw(id);
        }
        let mut state = self.0.lock();
        let id = state.next_id;
        state.next_id += 1;
        if !outlet.tell(Some(&id.into()), &question.method, &question.params) {
            return question.refuse();
        }
        state.open.insert(id, question.asker);
        if state.open.len() > UNANSWERED
            && let Some((_, oldest)) = state.open.pop_first()
        {
            oldest.dismiss(Err(unasked()));
        }
    }

    /// Hands on the client's answer. Returns whether anyone had asked.
    pub(super) fn settle(&self, id: &Json, answer: Answer) -> bool {
        let id = id.as_i64().or_else(|| id.as_text()?.parse().ok());
        let asker = id.and_then(|id| self.0.lock().open.remove(&id));
        asker.map(|asker| asker.answer(answer)).is_some()
    }

    /// Forgets the server's question with this id. Returns the id that the client knows it by.
    pub(super) fn withdraw(&self, server_id: &Json) -> Option<i64> {
        let mut state = self.0.lock();
        let is_meant = |_: &i64, asker: &mut Asker| matches!(asker, Asker::Server(_, id) if id == server_id);
        state.open.extract_if(.., is_meant).next().map(|(id, _)| id)
    }

    /// Tells all who wait that no answer will come.
    pub(super) fn abandon(&self) {
        let open = std::mem::take(&mut self.0.lock().open);
        open.into_values().for_each(|asker| asker.dismiss(Err(unasked())));
    }
}
