//! Many calls over one pair of pipes.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use surecall_health_core::{Attempt, Code, Fault, Frame, Json, Message, RpcError};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::{Notify, Semaphore, oneshot},
};
use tokio_util::sync::CancellationToken;

use crate::{
    error::{too_large, unreadable},
    mcp::{Ear, Head, Link, Request, Scope, default_answer, era, own_id},
    process::Chatter,
    wire::{Line, Lines, Remnant},
};

/// A server may ask for roots before the caller listens. So many requests wait, for so many pauses.
const HELD_REQUESTS: usize = 32;
const HOLDS: usize = 20;
const HOLD: Duration = Duration::from_millis(50);
/// While more than this waits for a child that does not read, nothing is added.
const BACKLOG: usize = 8 << 20;
/// No answer can come until a line ends, so a child is given up after four times the limit, or this.
const ENDLESS_LINE: usize = 64 << 20;

/// Dropping it ends the child.
pub(super) struct StdioLink(pub(super) Arc<Channel>);

pub(super) struct Channel {
    pub(super) ended: CancellationToken,
    pub(super) chatter: Chatter,
    scope: Arc<Scope>,
    state: Mutex<State>,
    queued: Notify,
    /// Fires when the writer takes a queue that was over [`BACKLOG`].
    relieved: Notify,
    /// Whether the child was given up for a line that does not end.
    pub(super) ran_on: AtomicBool,
    /// How many bytes the child's stdin has taken.
    written: AtomicU64,
    held_requests: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    open: HashMap<i64, Open>,
    /// Lines for the writer, which sends all that have gathered at once.
    queue: Vec<u8>,
    /// How many bytes were ever queued, and where the last line of them starts.
    total: u64,
    last_start: u64,
    has_answered: bool,
    death: Option<Fault>,
}

struct Open {
    /// Where the request starts in the child's input.
    start: u64,
    ear: Ear,
    is_subscription: bool,
    settle: oneshot::Sender<Attempt>,
}

impl Channel {
    pub(super) fn new(scope: Arc<Scope>, chatter: Chatter) -> Self {
        Self {
            ended: scope.closed.child_token(),
            chatter,
            scope,
            state: Mutex::default(),
            queued: Notify::new(),
            relieved: Notify::new(),
            ran_on: AtomicBool::new(false),
            written: AtomicU64::new(0),
            held_requests: Arc::new(Semaphore::new(HELD_REQUESTS)),
        }
    }

    /// Returns when the child takes no more input, or when the link has ended and all is written.
    pub(super) async fn write(&self, mut stdin: ChildStdin) {
        loop {
            let batch = std::mem::take(&mut self.state.lock().queue);
            if batch.is_empty() && self.ended.run_until_cancelled(self.queued.notified()).await.is_none() {
                return;
            }
            if batch.len() > BACKLOG {
                self.relieved.notify_waiters();
            }
            let mut rest = &batch[..];
            while !rest.is_empty() {
                let Ok(written @ 1..) = stdin.write(rest).await else { return };
                self.written.fetch_add(written as u64, SeqCst);
                rest = &rest[written..];
            }
        }
    }

    pub(super) async fn read(self: &Arc<Self>, stdout: ChildStdout, limit: usize) {
        let mut lines = Lines::new(stdout);
        while lines.fill().await {
            while let Some(line) = lines.next(limit) {
                match line {
                    Line::Whole(line) => self.take(&line),
                    Line::Overflow(remnant) | Line::TooLong(remnant) => {
                        self.settle(answered_by(&remnant), Attempt::lost(too_large(limit)));
                    }
                }
                // One read can hold thousands of lines, and a child may never stop printing.
                tokio::task::coop::consume_budget().await;
            }
            if lines.dropped() > limit.saturating_mul(4).max(ENDLESS_LINE) {
                return self.ran_on.store(true, SeqCst);
            }
        }
    }

    pub(super) fn has_answered(&self) -> bool {
        self.state.lock().has_answered
    }

    /// Settles every open call. The writer must have stopped.
    pub(super) fn fail(&self, death: &Fault) {
        let mut state = self.state.lock();
        state.death = Some(death.clone());
        for (_, open) in state.open.drain() {
            let has_left = open.start < self.written.load(SeqCst);
            _ = open.settle.send(if has_left { Attempt::lost } else { Attempt::not_sent }(death.clone()));
        }
    }

    fn take(self: &Arc<Self>, line: &Bytes) {
        let mut is_chatter = false;
        for message in Frame::parse(line.clone()).messages() {
            match message {
                Ok(Message::Response { id, answer: Err(error) }) if id.is_null() => self.blame(&error),
                Ok(Message::Response { id, answer }) => self.settle(own_id(&id), Attempt::answered(answer)),
                Ok(Message::Notification { method, params })
                    if method == era::CANCELLED
                        && let Some(id) = self.subscription(params.get("requestId")) =>
                {
                    let fault = Fault::new(Code::ConnectionLost, "the server ended the subscription");
                    self.settle(Some(id), Attempt::lost(fault));
                }
                Ok(message) => self.route(message),
                Err(invalid) => match answered_by(&Remnant::of(line)) {
                    None => is_chatter = true,
                    id => self.settle(id, Attempt::lost(unreadable(&invalid))),
                },
            }
        }
        if is_chatter {
            self.chatter.add(line);
        }
    }

    /// `id`, if it is that of an open subscription.
    fn subscription(&self, id: Option<&Json>) -> Option<i64> {
        own_id(id?).filter(|id| self.state.lock().open.get(id).is_some_and(|open| open.is_subscription))
    }

    fn settle(&self, id: Option<i64>, attempt: Attempt) {
        let mut state = self.state.lock();
        if let Some(open) = id.and_then(|id| state.open.remove(&id)) {
            state.has_answered = true;
            drop(state);
            _ = open.settle.send(attempt);
        }
    }

    /// A server that cannot read a line cannot name it. If the last line is the only open request, that
    /// request would otherwise wait in vain. It is a guess, so it does not count as a refusal.
    fn blame(&self, error: &RpcError) {
        if !matches!(error.code(), Some(RpcError::PARSE_ERROR | RpcError::INVALID_REQUEST)) {
            return;
        }
        let state = self.state.lock();
        let only = only(state.open.iter().filter(|(_, open)| !open.is_subscription));
        let id = only.filter(|(_, open)| open.start == state.last_start).map(|(id, _)| *id);
        drop(state);
        let fault = Fault::new(Code::NoAnswer, "the server could not read a message").saying(error.message());
        self.settle(id, Attempt::lost(fault));
    }

    fn route(self: &Arc<Self>, message: Message) {
        let unheard = match self.addressee(&message) {
            Some(ear) => ear.hear(message),
            None => Some(message),
        };
        let Some(request) = unheard.and_then(|message| self.scope.inbox.deliver(message)) else { return };
        let is_ping = matches!(&request, Message::Request { method, .. } if method == era::PING);
        match Arc::clone(&self.held_requests).try_acquire_owned() {
            Ok(place) if !is_ping => {
                let channel = Arc::clone(self);
                tokio::spawn(async move {
                    channel.hold(request).await;
                    drop(place);
                });
            }
            _ => self.answer_by_default(request),
        }
    }

    /// The call that a message is about. One pipe carries all calls, so often there is no telling.
    fn addressee(&self, message: &Message) -> Option<Ear> {
        let state = self.state.lock();
        if let Message::Notification { method, params } = message {
            if let Some(id) = era::meta(params, era::SUBSCRIPTION) {
                // What comes for a subscription that has ended goes unheard.
                let open = own_id(&id).and_then(|id| state.open.get(&id));
                return Some(open.map_or_else(Ear::deaf, |open| open.ear.clone()));
            }
            if method != era::LOG {
                return None;
            }
        }
        let calls = state.open.values().filter(|open| !open.is_subscription);
        only(calls.filter(|open| open.ear.signals().peer().is_some())).map(|open| open.ear.clone())
    }

    async fn hold(&self, mut request: Message) {
        for _ in 0..HOLDS {
            tokio::time::sleep(HOLD).await;
            let Some(unheard) = self.scope.inbox.deliver(request) else { return };
            request = unheard;
        }
        self.answer_by_default(request);
    }

    fn answer_by_default(&self, request: Message) {
        if let Some(answer) = default_answer(request).filter(|_| !self.is_backed_up()) {
            _ = self.enqueue(answer.to_line(), |_| {});
        }
    }

    fn is_backed_up(&self) -> bool {
        self.state.lock().queue.len() > BACKLOG
    }

    /// Waits until the child has caught up with its input, or has ended.
    async fn room(&self) {
        loop {
            let relieved = self.relieved.notified();
            if !self.is_backed_up() || self.ended.run_until_cancelled(relieved).await.is_none() {
                return;
            }
        }
    }

    /// Queues a line, and lets `register` see the state just before it.
    fn enqueue(&self, line: String, register: impl FnOnce(&mut State)) -> Result<(), Fault> {
        let mut state = self.state.lock();
        if let Some(death) = &state.death {
            return Err(death.clone());
        }
        register(&mut state);
        state.last_start = state.total;
        state.total += line.len() as u64 + 1;
        if state.queue.is_empty() {
            state.queue = line.into_bytes();
        } else {
            state.queue.extend_from_slice(line.as_bytes());
        }
        state.queue.push(b'\n');
        self.queued.notify_one();
        Ok(())
    }
}

/// The request that a line which cannot be read was meant to answer.
fn answered_by(remnant: &Remnant) -> Option<i64> {
    own_id(remnant.id.as_ref().filter(|_| remnant.is_rpc && !remnant.has_method)?)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Forgets a request whose caller has gone.
struct Waiting<'a>(&'a Channel, i64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().open.remove(&self.1);
    }
}

impl Link for StdioLink {
    const STREAM_PER_REQUEST: bool = false;

    async fn request(&self, request: Request<'_>) -> Attempt {
        if self.0.is_backed_up() {
            request.ear.signals().set_unsent(true);
            Box::pin(self.0.room()).await;
        }
        let (settle, settled) = oneshot::channel();
        request.ear.signals().set_unsent(false);
        let queued = self.0.enqueue(request.line(), |state| {
            let is_subscription = request.method == era::LISTEN;
            state.open.insert(
                request.id,
                Open { start: state.total, ear: request.ear.clone(), is_subscription, settle },
            );
        });
        if let Err(death) = queued {
            return Attempt::not_sent(death);
        }
        let _waiting = Waiting(&self.0, request.id);
        settled.await.unwrap_or_else(|_| Attempt::lost(Fault::new(Code::ConnectionLost, "the server ended")))
    }

    async fn send(&self, message: &Message, _: &Head) -> Attempt {
        self.0.room().await;
        self.0.enqueue(message.to_line(), |_| {}).map_or_else(Attempt::not_sent, |()| Attempt::accepted())
    }

    fn send_detached(&self, message: &Message, _: &Head) {
        _ = self.0.enqueue(message.to_line(), |_| {});
    }

    /// The child's output is always read, so there is nothing to open.
    async fn listen(&self, _: &Head) -> Attempt {
        std::future::pending().await
    }

    fn hang_up(&self, _: &Head) {
        self.0.ended.cancel();
    }

    fn ended(&self) -> &CancellationToken {
        &self.0.ended
    }
}

impl Drop for StdioLink {
    fn drop(&mut self) {
        self.0.ended.cancel();
    }
}
