//! The queue of lines for a client, and the receipts that are signed once a line is written.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Buf, BufMut, Bytes, buf::Chain};
use futures_channel::mpsc;
use futures_util::StreamExt;
use surecall::{
    Json, Object,
    health::{Answer, Message, Receipt, RpcError},
};
use tokio::time::Instant;

/// Past this many unread bytes, notifications are dropped and a front takes no more requests.
const BACKLOG: usize = 8 << 20;
/// An answer this small is kept however much is unread: the limit on open calls bounds them all.
const SMALL: usize = 16 << 10;
/// Many clients stop waiting after a minute and tell nobody, so a later answer does not count as heard.
const CLIENT_PATIENCE: Duration = Duration::from_secs(50);

/// Text in three parts, so that a large result goes out of the buffer that it came in.
pub(super) type Parts = Chain<Chain<Bytes, Bytes>, Bytes>;

pub(super) fn whole(text: impl Into<Bytes>) -> Parts {
    text.into().chain(Bytes::new()).chain(Bytes::new())
}

/// One line for the client.
pub(super) struct Parcel {
    /// Without its line end. It is empty for a request that was cancelled, and so ends unanswered.
    pub(super) line: Parts,
    pub(super) role: Role,
    pub(super) receipts: Receipts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A notification or a request.
    Aside,
    /// The last word on what the client sent, with the code of its error if it is one.
    Answer(Option<i64>),
}

/// The successes that a line tells of, each with the time at which the client asked.
#[derive(Default)]
pub(super) struct Receipts(Vec<(Receipt, Instant)>);

impl Receipts {
    /// Call this once the line is written, and before the client's next request is taken.
    pub(super) fn sign(self) {
        for (receipt, _) in self.0.into_iter().filter(|(_, asked)| asked.elapsed() <= CLIENT_PATIENCE) {
            receipt.heard();
        }
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl Parcel {
    pub(super) fn answer(id: Json, answer: Answer) -> Self {
        let role = Role::Answer(answer.as_ref().err().and_then(|error| error.code()));
        let [start, large, end] = Message::Response { id, answer }.into_parts();
        Self { line: start.chain(large).chain(end), role, receipts: Receipts::default() }
    }

    pub(super) fn unanswered() -> Self {
        Self { line: whole(""), role: Role::Answer(None), receipts: Receipts::default() }
    }

    pub(super) fn with_receipt(mut self, receipt: Option<Receipt>, asked: Instant) -> Self {
        self.receipts.0.extend(receipt.map(|receipt| (receipt, asked)));
        self
    }

    /// The answers to a batch, as one.
    pub(super) fn batch(answers: impl IntoIterator<Item = Self>) -> Self {
        let (mut line, mut receipts) = (Vec::new(), Receipts::default());
        for answer in answers.into_iter().filter(|answer| answer.line.has_remaining()) {
            line.push(if line.is_empty() { b'[' } else { b',' });
            line.put(answer.line);
            receipts.append(answer.receipts);
        }
        if !line.is_empty() {
            line.push(b']');
        }
        Self { line: whole(line), role: Role::Answer(None), receipts }
    }
}

/// Takes what a client must hear. It never blocks.
#[derive(Clone)]
pub(super) struct Outlet {
    queue: mpsc::UnboundedSender<Parcel>,
    backlog: Arc<AtomicUsize>,
}

/// The front's end of an [`Outlet`].
pub(super) struct Drain {
    queue: mpsc::UnboundedReceiver<Parcel>,
    backlog: Arc<AtomicUsize>,
}

/// Each HTTP request has one, most often for one line. tokio's channel would take room for 32.
pub(super) fn outlet() -> (Outlet, Drain) {
    let ((sender, receiver), backlog) = (mpsc::unbounded(), Arc::<AtomicUsize>::default());
    (Outlet { queue: sender, backlog: backlog.clone() }, Drain { queue: receiver, backlog })
}

impl Outlet {
    /// Queues a line. If the client has gone, the receipts go unsigned.
    pub(super) fn send(&self, mut parcel: Parcel) {
        // A shared part keeps all of its message in memory, and the backlog must count what waits.
        if self.backlog() > 0 {
            parcel.line = whole(parcel.line.copy_to_bytes(parcel.line.remaining()));
        }
        self.backlog.fetch_add(parcel.line.remaining(), Relaxed);
        _ = self.queue.unbounded_send(parcel);
    }

    /// Queues a notification, or with an `id` a request, unless the client is too far behind.
    pub(super) fn tell(&self, id: Option<&Json>, method: &str, params: &Object) -> bool {
        let has_room = !self.is_full();
        if has_room {
            let line = whole(Message::request_line(id, method, params));
            self.send(Parcel { line, role: Role::Aside, receipts: Receipts::default() });
        }
        has_room
    }

    /// Refuses a large `answer` if the client has left several messages of size `limit` unread.
    pub(super) fn room_for(&self, answer: &Object, limit: usize) -> Result<(), RpcError> {
        let most = limit.saturating_mul(4).max(2 * BACKLOG);
        if self.backlog() <= most || answer.size() <= SMALL {
            return Ok(());
        }
        let words = format!(
            "[surecall] The server has answered, and the answer was dropped: the client has left over {most} \
             bytes unread. The request may have run."
        );
        Err(RpcError::new(RpcError::INTERNAL_ERROR, &words))
    }

    pub(super) fn is_full(&self) -> bool {
        self.backlog() > BACKLOG
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }
}

impl Drain {
    pub(super) async fn next(&mut self) -> Option<Parcel> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Parcel>> {
        self.queue.poll_next_unpin(cx).map(|parcel| self.taken(parcel))
    }

    /// Tells the senders that nobody will read any more.
    pub(super) fn close(&mut self) {
        self.queue.close();
    }

    /// The next line, if there is one already.
    pub(super) fn try_next(&mut self) -> Option<Parcel> {
        let parcel = self.queue.try_recv().ok();
        self.taken(parcel)
    }

    fn taken(&self, parcel: Option<Parcel>) -> Option<Parcel> {
        parcel.inspect(|parcel| _ = self.backlog.fetch_sub(parcel.line.remaining(), Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_unread_answer_keeps_the_message_that_it_came_in() {
        let (outlet, _unread) = outlet();
        let is_kept = || {
            let received = Bytes::from(format!(r#"{{"text":"{}"}}"#, "x".repeat(300_000)));
            outlet.send(Parcel::answer(Json::NULL, Ok(Object::parse(received.clone()).unwrap())));
            !received.is_unique()
        };
        assert_eq!([is_kept(), is_kept()], [true, false]);
    }
}
