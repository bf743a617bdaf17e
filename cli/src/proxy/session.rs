//! One client's conversation with one server, whichever front it comes by.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use surecall::{
    Call, Code, Json, Object,
    endpoint::wire::Mirror,
    health::{Frame, InvalidMessage, Message, RpcError},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    access::Access,
    crossing::Crossing,
    dialect::{self, CANCELLED, INITIALIZED, TOOLS_CALL},
    exchange::Exchange,
    greeting::Greeting,
    home::Home,
    outlet::{Outlet, Parcel},
    questions::Questions,
    relay::Relay,
    rounds::Parking,
    streams::Listener,
    tasks::Tasks,
    upstream::{Link, Upstream},
};

pub(super) struct Session {
    pub(super) access: Access,
    pub(super) home: Home,
    pub(super) crossing: Crossing,
    pub(super) greeting: Greeting,
    pub(super) listener: Listener,
    pub(super) questions: Questions,
    pub(super) mirror: Mirror,
    pub(super) parking: Parking,
    pub(super) tasks: Tasks,
    link: Mutex<Arc<Link>>,
    open: Mutex<Open>,
    pub(super) load: Load,
}

/// The work in flight on a front, in all its sessions.
#[derive(Clone)]
pub(super) struct Load {
    pub(super) places: Arc<Semaphore>,
    pub(super) work: TaskTracker,
    /// Fires when the process is about to end, so that the requests still open say so.
    pub(super) cut_off: CancellationToken,
}

/// The requests that have no answer yet. A client may use an id twice, so the keys are our own.
#[derive(Default)]
struct Open {
    requests: HashMap<u64, Request>,
    last_key: u64,
}

pub(super) struct Request {
    id: Json,
    pub(super) call: Call,
    pub(super) relay: Arc<Relay>,
}

/// A request's place in its session and on its front.
pub(super) struct Seat {
    pub(super) session: Arc<Session>,
    key: u64,
    _place: OwnedSemaphorePermit,
}

/// What a message gets from the proxy.
enum Due {
    Now(Parcel),
    Later(Exchange),
}

impl Due {
    async fn answer(self, outlet: &Outlet) -> Parcel {
        match self {
            Self::Now(answer) => answer,
            Self::Later(exchange) => exchange.run(outlet).await,
        }
    }
}

impl Load {
    pub(super) fn new(calls: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(calls)),
            work: TaskTracker::new(),
            cut_off: CancellationToken::new(),
        }
    }

    /// Waits until nothing is in flight.
    pub(super) async fn finished(&self) {
        self.work.close();
        self.work.wait().await;
    }
}

impl Session {
    pub(super) fn new(upstream: &Arc<Upstream>, access: Access, home: Home, load: Load) -> Arc<Self> {
        let (greeting, listener, questions, mirror, parking, tasks, open) = Default::default();
        let link = Mutex::new(upstream.link(Vec::new()));
        Arc::new(Self {
            access,
            home,
            crossing: Crossing::default(),
            greeting,
            listener,
            questions,
            mirror,
            parking,
            tasks,
            link,
            open,
            load,
        })
    }

    pub(super) fn link(&self) -> Arc<Link> {
        self.link.lock().clone()
    }

    /// Moves to `upstream`, if the config now has another. Calls in flight finish where they are.
    pub(super) fn follow(self: &Arc<Self>, upstream: &Arc<Upstream>) {
        let mut link = self.link.lock();
        if !Arc::ptr_eq(&link.upstream, upstream) {
            std::mem::replace(&mut *link, upstream.link(self.greeting.recap())).retired.cancel();
            drop(link);
            self.listener.moved(self);
        }
    }

    /// Takes what the client sent. Returns whether `outlet` will get an answer, which then is exactly one.
    pub(super) fn take(self: &Arc<Self>, frame: Frame, outlet: &Outlet) -> bool {
        match frame {
            Frame::Single(message) => match self.take_one(message, outlet) {
                None => return false,
                Some(Due::Now(answer)) => outlet.send(answer),
                Some(Due::Later(exchange)) => {
                    let outlet = outlet.clone();
                    // Boxed, or the large future is copied at each step on its way into the task.
                    self.load.work.spawn(Box::pin(async move { outlet.send(exchange.run(&outlet).await) }));
                }
            },
            Frame::Batch(messages) if messages.is_empty() => {
                let refusal =
                    dialect::refusal(RpcError::INVALID_REQUEST, Code::InvalidRequest, "the batch is empty");
                outlet.send(Parcel::answer(Json::NULL, Err(refusal)));
            }
            Frame::Batch(messages) => {
                let due: Vec<_> = messages.into_iter().filter_map(|it| self.take_one(it, outlet)).collect();
                if due.is_empty() {
                    return false;
                }
                let outlet = outlet.clone();
                self.load.work.spawn(async move {
                    let answers = due.into_iter().map(|due| due.answer(&outlet));
                    outlet.send(Parcel::batch(join_all(answers).await));
                });
            }
        }
        true
    }

    fn take_one(self: &Arc<Self>, message: Result<Message, InvalidMessage>, outlet: &Outlet) -> Option<Due> {
        match message {
            Ok(Message::Request { id, method, params }) => {
                return Some(match self.load.places.clone().try_acquire_owned() {
                    Ok(place) => Due::Later(Exchange::new(self.seat(place), id, method, params, outlet)),
                    Err(_) => Due::Now(Parcel::answer(id, Err(busy()))),
                });
            }
            Ok(Message::Notification { method, params }) => self.notify(method, params),
            Ok(Message::Response { id, answer }) => _ = self.questions.settle(&id, answer),
            Err(invalid) => {
                let (error, id) = (dialect::unreadable(&invalid), invalid.id.unwrap_or(Json::NULL));
                // A broken response gets no answer, but whoever waits for it must hear of it.
                if invalid.has_method || !self.questions.settle(&id, Err(error.clone())) {
                    let id = if id.is_string() || id.is_number() { id } else { Json::NULL };
                    return Some(Due::Now(Parcel::answer(id, Err(error))));
                }
            }
        }
        None
    }

    fn notify(self: &Arc<Self>, method: String, params: Object) {
        match method.as_str() {
            CANCELLED => {
                let Some(meant) = params.get("requestId") else { return };
                self.cancel(|Request { id, .. }| meant.same_value(id));
                self.crossing.cancelled(meant);
            }
            INITIALIZED => self.listener.start(self),
            TOOLS_CALL => {
                tracing::warn!("a tools/call without an id was not sent: nobody would hear its verdict")
            }
            _ => {
                let Ok(place) = self.load.places.clone().try_acquire_owned() else { return };
                let link = self.link();
                self.load.work.spawn(async move {
                    drop((link.send(Call::notification(method, params)).await, place));
                });
            }
        }
    }

    /// Cancels the open requests that are `meant`.
    pub(super) fn cancel(&self, meant: impl Fn(&Request) -> bool) {
        let open = self.open.lock();
        open.requests.values().filter(|it| meant(it)).for_each(|it| it.call.signals().cancel());
    }

    /// The newest open request that `fits`.
    pub(super) fn newest(&self, fits: impl Fn(&Relay) -> bool) -> Option<Arc<Relay>> {
        let open = self.open.lock();
        let fitting = open.requests.iter().filter(|(_, request)| fits(&request.relay));
        fitting.max_by_key(|(key, _)| **key).map(|(_, request)| request.relay.clone())
    }

    /// Where a question about no request goes. A client need not open a stream of its own.
    pub(super) fn outlet_for_questions(&self) -> Option<Outlet> {
        let borrowed = || self.newest(|request| request.outlet().is_some())?.outlet();
        (!self.home.is_attended()).then(borrowed).flatten().or_else(|| self.home.outlet())
    }

    /// Whether nothing would be lost if the session ended.
    pub(super) fn is_idle(&self) -> bool {
        self.open_requests() == 0
            && !self.home.is_attended()
            && self.parking.is_empty()
            && self.tasks.is_empty()
    }

    pub(super) fn open_requests(&self) -> usize {
        self.open.lock().requests.len()
    }

    /// Ends the streams that would never end by themselves, and the waits for a client that has gone.
    pub(super) fn wind_down(&self) {
        self.link().retired.cancel();
        self.home.close();
        self.greeting.stop();
        self.questions.abandon();
    }

    fn seat(self: &Arc<Self>, place: OwnedSemaphorePermit) -> Seat {
        let mut open = self.open.lock();
        open.last_key += 1;
        Seat { session: self.clone(), key: open.last_key, _place: place }
    }
}

impl Seat {
    /// Says what a cancellation of `id` must stop, and who hears about it.
    pub(super) fn occupy(&self, id: Json, call: Call, relay: Arc<Relay>) {
        self.session.open.lock().requests.insert(self.key, Request { id, call, relay });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let request = self.session.open.lock().requests.remove(&self.key);
        drop(request);
    }
}

pub(super) fn busy() -> RpcError {
    let cause = "the proxy has too many calls in flight, so this one was not sent; try again shortly";
    dialect::refusal(RpcError::INTERNAL_ERROR, Code::Unavailable, cause)
}
