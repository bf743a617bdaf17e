//! Cuts the client's input into lines, in bounded memory.

use bytes::{Bytes, BytesMut};
use surecall::{Json, health::Message};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::proxy::dialect::{EDGE, trailing_id};

const READ_SIZE: usize = 32 << 10;

pub(super) enum Line {
    Whole(Bytes),
    /// A line over the limit, with its id if that could be found.
    TooLong(Option<Json>),
}

pub(super) struct Lines<R> {
    input: Option<R>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// The start of an over-long line, whose middle is being dropped.
    overflow: Option<Vec<u8>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input: Some(input), buffer: BytesMut::new(), searched: 0, overflow: None }
    }

    /// Reads once more. Returns `false` when there is nothing left.
    pub(super) async fn fill(&mut self) -> bool {
        let Some(input) = &mut self.input else { return false };
        if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
            self.buffer.reserve(READ_SIZE);
        }
        if input.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            // The last line may lack its end.
            self.buffer.extend_from_slice(b"\n");
            self.input = None;
        }
        true
    }

    /// The next line that has been read and is not blank.
    pub(super) fn next(&mut self, limit: usize) -> Option<Line> {
        while let Some(end) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self.buffer.split_to(std::mem::take(&mut self.searched) + end + 1).freeze();
            let length = line.trim_ascii_end().len();
            match self.overflow.take() {
                Some(start) => return Some(too_long(start, &line)),
                None if length > limit => return Some(too_long(start_of(&line), &line)),
                None if length > 0 => return Some(Line::Whole(line)),
                None => {}
            }
        }
        if self.overflow.is_some() || self.buffer.len() > limit.saturating_add(EDGE) {
            self.overflow.get_or_insert_with(|| start_of(&self.buffer));
            self.buffer = self.buffer[self.buffer.len().saturating_sub(EDGE)..].into();
        }
        self.searched = self.buffer.len();
        None
    }
}

fn start_of(line: &[u8]) -> Vec<u8> {
    line[..line.len().min(EDGE)].to_vec()
}

fn too_long(start: Vec<u8>, end: &[u8]) -> Line {
    let leading_id = match Message::parse(String::from_utf8_lossy(&start).into_owned()) {
        Ok(Message::Request { id, .. }) => Some(id),
        Ok(_) => None,
        Err(cut) => cut.id,
    };
    Line::TooLong(leading_id.or_else(|| trailing_id(end)))
}
