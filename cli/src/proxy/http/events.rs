//! What a client is yet to hear on one HTTP response, and how a legacy client takes it up after a break.

use std::{
    collections::{BTreeMap, VecDeque},
    future::poll_fn,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use surecall::health::RpcError;
use tokio::time::{Instant, timeout};

use super::{
    connection::Unflushed,
    headers::takes_events,
    response::{self, Response},
};
use crate::proxy::{
    dialect::Era,
    outlet::{Drain, Parcel, Parts, Role},
    session::Session,
};

/// Gateways cut a connection that is silent for long, and a write shows whether the client is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");
/// A call that takes longer than this becomes a stream, if that lets its client resume it.
const QUICK: Duration = Duration::from_secs(1);
/// What is kept for a client that may resume: so many streams a session, so long after each was last
/// read, with so many bytes of what each has sent.
const STREAMS: usize = 256;
const KEPT: Duration = Duration::from_secs(60);
const REPLAY: usize = 64 << 10;

/// What it means when the client hangs up.
pub(super) enum HangUp {
    Nothing,
    /// In the modern era, that is how a client cancels.
    Cancels(Arc<Session>),
    /// From revision 2025-11-25, a client may come back with `Last-Event-ID`.
    Pauses(Arc<Resumable>),
}

/// The streams of one session that can be resumed, by number.
#[derive(Default)]
pub(super) struct Resumable(Mutex<(u64, Feeds)>);

type Feeds = BTreeMap<u64, Arc<Mutex<Feed>>>;

struct Feed {
    drain: Drain,
    /// Set if it can be resumed. An event's id is this and the event's own number.
    number: Option<u64>,
    sent: u64,
    /// The last events that were sent.
    replay: VecDeque<Bytes>,
    /// Counts the responses that have read it. Only the last may.
    readers: u64,
    read_at: Instant,
}

pub(super) struct Pending {
    feed: Arc<Mutex<Feed>>,
    reader: u64,
    unflushed: Unflushed,
    hang_up: HangUp,
}

enum Next {
    Line(Parcel),
    Silence,
    End,
}

impl Pending {
    pub(super) fn new(drain: Drain, unflushed: Unflushed, hang_up: HangUp) -> Self {
        let feed = Feed {
            drain,
            number: None,
            sent: 0,
            replay: VecDeque::new(),
            readers: 0,
            read_at: Instant::now(),
        };
        Self { feed: Arc::new(Mutex::new(feed)), reader: 0, unflushed, hang_up }
    }

    /// Waits for the first line. If that is the answer already, it needs no stream.
    pub(super) async fn respond(mut self, era: Era, headers: &HeaderMap) -> Response {
        let patience = if matches!(self.hang_up, HangUp::Pauses(_)) { QUICK } else { KEEP_ALIVE };
        loop {
            match self.next(patience).await {
                Next::Line(Parcel { line, role: Role::Answer(code), .. }) if line.has_remaining() => {
                    return response::json(status(era, code), line);
                }
                Next::Line(first) if takes_events(headers) => return self.open(Some(first)),
                _ if takes_events(headers) => return self.open(None),
                Next::Line(Parcel { role: Role::Aside, .. }) | Next::Silence => {}
                Next::Line(_) | Next::End => return response::empty(StatusCode::ACCEPTED),
            }
        }
    }

    pub(super) fn open(self, first: Option<Parcel>) -> Response {
        let opening = match &self.hang_up {
            // An event with no data gives the client an id to come back with.
            HangUp::Pauses(streams) => {
                format!("id: {}-0\nretry: 1000\ndata: \n\n", streams.add(&self.feed)).into()
            }
            _ => COMMENT,
        };
        let first = first.map(|first| self.feed.lock().event(first.line));
        self.stream([opening].into_iter().chain(first).collect())
    }

    fn stream(self, first: Vec<Bytes>) -> Response {
        let rest = stream::unfold(self, |mut pending| async {
            let event = match pending.next(KEEP_ALIVE).await {
                Next::Line(parcel) => pending.feed.lock().event(parcel.line),
                Next::Silence => COMMENT,
                Next::End => return None,
            };
            Some((event, pending))
        });
        response::events(stream::iter(first).chain(rest))
    }

    async fn next(&mut self, patience: Duration) -> Next {
        let line = poll_fn(|cx| match &mut *self.feed.lock() {
            feed if feed.readers == self.reader => feed.drain.poll_next(cx),
            _ => Poll::Ready(None),
        });
        match timeout(patience, line).await {
            Err(_) => Next::Silence,
            Ok(None) => Next::End,
            Ok(Some(mut parcel)) => {
                if parcel.role != Role::Aside {
                    self.unflushed.add(std::mem::take(&mut parcel.receipts));
                    self.feed.lock().drain.close();
                    self.hang_up = HangUp::Nothing;
                }
                Next::Line(parcel)
            }
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let HangUp::Cancels(session) = &self.hang_up {
            self.feed.lock().drain.close();
            session.cancel(|request| request.relay.is_abandoned());
        }
    }
}

impl Feed {
    fn event(&mut self, line: Parts) -> Bytes {
        let framed = |line: Parts, start: &str| {
            let mut event = start.as_bytes().chain(line).chain(&b"\n\n"[..]);
            event.copy_to_bytes(event.remaining())
        };
        let number = match self.number {
            _ if !line.has_remaining() => return COMMENT,
            None => return framed(line, "event: message\ndata: "),
            Some(number) => number,
        };
        self.sent += 1;
        let event = framed(line, &format!("id: {number}-{}\nevent: message\ndata: ", self.sent));
        self.replay.push_back(event.clone());
        let mut size: usize = self.replay.iter().map(Bytes::len).sum();
        while let Some(oldest) = self.replay.pop_front_if(|_| size > REPLAY) {
            size -= oldest.len();
        }
        event
    }
}

impl Resumable {
    fn add(&self, feed: &Arc<Mutex<Feed>>) -> u64 {
        let (last, feeds) = &mut *self.0.lock();
        *last += 1;
        feed.lock().number = Some(*last);
        feeds.insert(*last, feed.clone());
        if feeds.len() > STREAMS {
            feeds.pop_first();
        }
        *last
    }

    /// The rest of the stream in which the client last saw `event_id`, if it is still kept.
    pub(super) fn resume(&self, event_id: &str, unflushed: Unflushed) -> Option<Response> {
        let (number, seen) = event_id.split_once('-')?;
        let (shared, seen) = (self.0.lock().1.get(&number.parse().ok()?)?.clone(), seen.parse().ok()?);
        let mut feed = shared.lock();
        let missed = usize::try_from(feed.sent.checked_sub(seen)?).ok()?;
        let missed = feed.replay.range(feed.replay.len().checked_sub(missed)?..);
        let first = [COMMENT].into_iter().chain(missed.cloned()).collect();
        feed.readers += 1;
        Some(
            Pending { feed: shared.clone(), reader: feed.readers, unflushed, hang_up: HangUp::Nothing }
                .stream(first),
        )
    }

    /// Forgets the streams that nobody has come back for.
    pub(super) fn expire(&self, now: Instant) {
        self.0.lock().1.retain(|_, shared| {
            let mut feed = shared.lock();
            if Arc::strong_count(shared) > 1 {
                feed.read_at = now;
            }
            now - feed.read_at < KEPT
        });
    }
}

fn status(era: Era, error: Option<i64>) -> StatusCode {
    match (era, error) {
        (Era::Modern, Some(RpcError::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
        (Era::Modern, Some(RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH)) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}
