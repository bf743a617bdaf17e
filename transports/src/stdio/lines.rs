//! Splits a child's output into lines, in bounded memory.

use std::sync::LazyLock;

use bytes::{Buf, Bytes, BytesMut};
use regex::Regex;
use surecall_health_core::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::mcp::own_id;

const READ_SIZE: usize = 64 << 10;
/// How much of each end of a line is enough to find its id.
const EDGE: usize = 256;

pub(super) enum Line {
    Whole(Bytes),
    /// The line is over the limit. This comes once with its start, and again when its end is known too.
    TooLong(Edges),
}

/// The two ends of a line that cannot be read whole.
pub(super) struct Edges {
    start: String,
    end: String,
}

pub(super) struct Lines<R> {
    reader: R,
    limit: usize,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The start of the over-long line that is being skipped.
    skipping: Option<String>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R, limit: usize) -> Self {
        Self { reader, limit, buffer: BytesMut::new(), searched: 0, skipping: None }
    }

    pub(super) async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                return Some(self.cut(self.searched + at + 1));
            }
            let overflows = self.skipping.is_none() && self.buffer.len() > self.limit.saturating_add(1);
            if overflows {
                self.skipping = Some(Edges::of(&self.buffer).start);
            }
            if self.skipping.is_some() {
                self.buffer.advance(self.buffer.len().saturating_sub(EDGE));
            }
            self.searched = self.buffer.len();
            if overflows {
                self.buffer = BytesMut::from(&self.buffer[..]);
                let start = self.skipping.clone().unwrap_or_default();
                return Some(Line::TooLong(Edges { start, end: String::new() }));
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 8 {
                self.buffer.reserve(READ_SIZE);
            }
            if !matches!(self.reader.read_buf(&mut self.buffer).await, Ok(1..)) {
                return (!self.buffer.is_empty()).then(|| self.cut(self.buffer.len()));
            }
        }
    }

    fn cut(&mut self, length: usize) -> Line {
        let line = self.buffer.split_to(length).freeze();
        self.searched = 0;
        match self.skipping.take() {
            Some(start) => Line::TooLong(Edges { start, ..Edges::of(&line) }),
            None if line.trim_ascii_end().len() > self.limit => Line::TooLong(Edges::of(&line)),
            None => Line::Whole(crate::web::without_bom(line)),
        }
    }
}

impl Edges {
    pub(super) fn of(line: &[u8]) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            start: text(&line[..line.len().min(EDGE)]),
            end: text(&line[line.len().saturating_sub(EDGE)..]),
        }
    }

    /// The request that the line was meant to answer. Servers write the id first or last.
    pub(super) fn answers(&self) -> Option<i64> {
        static LAST_ID: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u)"id"\s*:\s*"?(\d+)"?\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$"#)
                .expect("the pattern is valid")
        });
        // A structured log line may have an id too.
        let is_rpc = [&self.start, &self.end].iter().any(|edge| edge.contains(r#""jsonrpc""#));
        if !is_rpc || !self.start.trim_start().starts_with('{') {
            return None;
        }
        let first_id = match Message::parse(self.start.clone()) {
            Ok(Message::Response { id, .. }) => Some(id),
            Err(invalid) if !invalid.has_method => invalid.id,
            _ => return None,
        };
        first_id.as_ref().and_then(own_id).or_else(|| LAST_ID.captures(&self.end)?[1].parse().ok())
    }
}
