//! Cuts a stream into lines, in bounded memory.

use std::fmt;

use bytes::{Buf, Bytes, BytesMut};
use surecall_health_core::{Json, Message, Object};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::web::without_bom;

const READ_SIZE: usize = 64 << 10;
/// How much of each end of a message is enough to find its id.
const EDGE: usize = 512;

/// Reads messages that come one a line.
///
/// ```
/// # use surecall_transports::wire::{Line, Lines};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut lines = Lines::new(&b"{\"id\":7,\"result\":{}}\n{}\n"[..]);
/// assert!(lines.fill().await);
/// assert!(matches!(lines.next(8), Some(Line::TooLong(left)) if left.id == Some(7.into())));
/// assert!(matches!(lines.next(8), Some(Line::Whole(_))));
/// # }
/// ```
pub struct Lines<R> {
    input: Option<R>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The start of an over-long line, whose middle is being dropped.
    overflow: Option<Vec<u8>>,
    dropped: usize,
}

/// What [`Lines`] found.
pub enum Line {
    /// A line within the limit, with its line end.
    Whole(Bytes),
    /// The start of a line that has passed the limit and goes on. `TooLong` follows if it ends.
    Overflow(Remnant),
    /// A line over the limit.
    TooLong(Remnant),
}

/// What the two ends of a message tell, when it cannot be read whole. Peers write the id first or last.
#[derive(Debug)]
#[non_exhaustive]
pub struct Remnant {
    /// Its id, if that is a string or a number.
    pub id: Option<Json>,
    /// Whether it is known to have a `method`.
    pub has_method: bool,
    /// Whether it says that it is JSON-RPC. A structured log line may have an id too.
    pub is_rpc: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// The lines of `input`.
    pub fn new(input: R) -> Self {
        Self { input: Some(input), buffer: BytesMut::new(), searched: 0, overflow: None, dropped: 0 }
    }

    /// Reads once more. Returns `false` when there is nothing left.
    pub async fn fill(&mut self) -> bool {
        let Some(input) = &mut self.input else { return false };
        if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 8 {
            self.buffer.reserve(READ_SIZE);
        }
        if input.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            // The last line may lack its end.
            self.buffer.extend_from_slice(b"\n");
            self.input = None;
        }
        true
    }

    /// The next line that has been read and is not blank. `limit` does not count LF or CRLF.
    pub fn next(&mut self, limit: usize) -> Option<Line> {
        while let Some(end) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self.buffer.split_to(std::mem::take(&mut self.searched) + end + 1).freeze();
            let length = line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 };
            self.dropped = 0;
            match self.overflow.take() {
                Some(start) => return Some(Line::TooLong(Remnant::between(&start, end_of(&line)))),
                None if length > limit => return Some(Line::TooLong(Remnant::of(&line))),
                None if line.trim_ascii_end().is_empty() => {}
                None => return Some(Line::Whole(without_bom(line))),
            }
        }
        let (mut overflow, excess) = (None, self.buffer.len().saturating_sub(EDGE));
        if self.overflow.is_some() {
            self.buffer.advance(excess);
            self.dropped += excess;
        } else if excess > limit {
            let start = self.overflow.insert(start_of(&self.buffer).to_vec());
            overflow = Some(Line::Overflow(Remnant::between(start, b"")));
            // A copy, so that the large buffer is freed.
            (self.buffer, self.dropped) = (end_of(&self.buffer).into(), excess);
        }
        self.searched = self.buffer.len();
        overflow
    }

    /// How many bytes have been dropped of a line that is over the limit and has not ended yet.
    pub(crate) fn dropped(&self) -> usize {
        self.dropped
    }
}

impl Remnant {
    /// What can be told of `message`.
    pub fn of(message: &[u8]) -> Self {
        Self::between(start_of(message), end_of(message))
    }

    fn between(start: &[u8], end: &[u8]) -> Self {
        let text = String::from_utf8_lossy(start);
        // A number that was cut short would name another request.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(|last: char| last.is_ascii_digit());
        let (leading, has_method) = match Message::parse(text.to_owned()) {
            Ok(Message::Request { id, .. }) => (Some(id), true),
            Ok(Message::Notification { .. }) => (None, true),
            Ok(Message::Response { id, .. }) => (Some(id), false),
            Err(cut) => (cut.id, cut.has_method),
        };
        let trailing = || {
            // After a backslash, it is the end of another key.
            let at = memchr::memmem::rfind(end, br#""id""#).filter(|&at| !end[..at].ends_with(b"\\"))?;
            Object::parse([b"{", &end[at..]].concat()).ok()?.remove("id")
        };
        let says_so = |edge| memchr::memmem::find(edge, br#""jsonrpc""#).is_some();
        Self {
            id: leading.or_else(trailing).filter(|id| id.is_string() || id.is_number()),
            has_method,
            is_rpc: text.trim_start().starts_with('{') && (says_so(start) || says_so(end)),
        }
    }
}

fn start_of(line: &[u8]) -> &[u8] {
    &line[..line.len().min(EDGE)]
}

fn end_of(line: &[u8]) -> &[u8] {
    &line[line.len().saturating_sub(EDGE)..]
}

impl<R> fmt::Debug for Lines<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").finish_non_exhaustive()
    }
}

/// Shows no content.
impl fmt::Debug for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(line) => write!(f, "Whole({} bytes)", line.len()),
            Self::Overflow(remnant) => f.debug_tuple("Overflow").field(remnant).finish(),
            Self::TooLong(remnant) => f.debug_tuple("TooLong").field(remnant).finish(),
        }
    }
}
