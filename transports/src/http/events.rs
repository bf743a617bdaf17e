//! Server-sent events, read within the size limit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use http::{HeaderValue, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use sse_stream::SseByteStream;
use surecall_health_core::{Code, Fault};

use crate::{
    error::too_large,
    web::{Response, broken},
};

/// Room for field names, and for the events that share a chunk with the start of a long one.
const SLACK: usize = 1 << 20;
/// Past the size limit, a call's stream may bring this much for each second of its age.
const BYTES_A_SECOND: usize = 64 << 10;

/// How long a stream is meant to last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Span {
    UntilAnswered,
    /// A subscription, or the standalone stream.
    Endless,
}

/// What a stream has said about resuming it.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    pub(super) id: Option<HeaderValue>,
    pub(super) retry: Option<Duration>,
}

pub(super) struct Events {
    stream: SseByteStream<BoxStream<'static, Result<Bytes, Fault>>>,
    /// Bytes read since the last event ended. The parser has no limit of its own.
    unfinished: Arc<AtomicUsize>,
    limit: usize,
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    const TYPE: &[u8] = b"text/event-stream";
    let kind =
        response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..TYPE.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(TYPE))
}

impl Events {
    pub(super) fn new(body: Incoming, limit: usize, span: Span) -> Self {
        let unfinished = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&unfinished);
        let (opened, room, mut total) = (Instant::now(), limit.saturating_add(SLACK), 0_usize);
        let chunks = body.into_data_stream().map(move |chunk| {
            let chunk = chunk.map_err(broken)?;
            // The event that is being read may be the answer, which has a limit of its own.
            let excess = total.saturating_sub(counter.load(Relaxed)).saturating_sub(room);
            if excess > 0
                && span == Span::UntilAnswered
                && (excess / BYTES_A_SECOND) as u64 > opened.elapsed().as_secs()
            {
                let cause = format!("the server sent over {limit} bytes (max_message_size), and no answer");
                return Err(Fault::new(Code::TooLarge, cause));
            }
            total = total.saturating_add(chunk.len());
            if chunk.ends_with(b"\n\n") || chunk.ends_with(b"\r\n\r\n") || chunk.ends_with(b"\r\r") {
                // Keep-alive comments yield no event, and must not add up.
                counter.store(0, Relaxed);
            } else if counter.fetch_add(chunk.len(), Relaxed) > room {
                return Err(too_large(limit));
            }
            Ok(chunk)
        });
        Self { stream: SseByteStream::new(chunks.boxed()), unfinished, limit }
    }

    /// The data of the next event that has any, or `None` at the end of the stream.
    pub(super) async fn next(&mut self, cursor: &mut Cursor) -> Result<Option<Bytes>, Fault> {
        while let Some(event) = self.stream.next().await {
            let event = event.map_err(fault)?;
            self.unfinished.store(0, Relaxed);
            if let Some(id) = event.id {
                cursor.id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
            }
            if let Some(millis) = event.retry {
                cursor.retry = Some(Duration::from_millis(millis));
            }
            match event.data {
                Some(data) if data.len() > self.limit => return Err(too_large(self.limit)),
                Some(data) if !data.is_empty() => return Ok(Some(data.into())),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Lets the stream end by itself, so that its connection can be used again.
    pub(super) fn release(mut self) {
        if self.stream.next().now_or_never().is_none() {
            tokio::spawn(async move {
                _ = tokio::time::timeout(Duration::from_secs(1), self.stream.next()).await;
            });
        }
    }
}

fn fault(error: sse_stream::Error) -> Fault {
    match error {
        sse_stream::Error::Body(source) if source.is::<Fault>() => {
            *source.downcast().expect("the type was checked")
        }
        error => Fault::new(Code::NoAnswer, "the event stream is not UTF-8 text").because(error),
    }
}
