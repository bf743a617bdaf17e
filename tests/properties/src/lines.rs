//! Messages that come one a line, as on stdio.

use std::{
    io,
    pin::{Pin, pin},
    slice::Chunks,
    task::{Context, Poll, Waker},
};

use surecall::endpoint::wire::{Line, Lines};
use tokio::io::{AsyncRead, ReadBuf};

use crate::reference::Value;

/// However a stream is cut into reads, it gives the lines of a plain split. One over the limit costs no other
/// line, and is never put down to another request.
///
/// In the input a `~` stands for 300 letters, so that long lines are easy to come by.
pub fn lines(input: &[u8]) -> Option<()> {
    let stream = input.split(|&byte| byte == b'~').take(16).collect::<Vec<_>>().join(&[b'x'; 300][..]);
    let ended = [&stream[..], b"\n"].concat();
    let length = |line: &[u8]| line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1]).len();
    let split: Vec<_> = ended.split_inclusive(|&byte| byte == b'\n').collect();

    for limit in [length(split[0]), length(split[0]).saturating_sub(1), 40] {
        let counts = |line: &&&[u8]| length(line) > limit || !line.trim_ascii().is_empty();
        let expected: Vec<_> = split.iter().filter(counts).collect();
        for size in [1 + input.len() % 64, 512, 4096] {
            let found = read(&stream, size, limit);
            assert_eq!(found.len(), expected.len());
            for (found, line) in found.into_iter().zip(&expected) {
                let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
                assert_eq!(matches!(found, Line::TooLong(_)), length(line) > limit);
                match found {
                    Line::Whole(whole) => assert_eq!(whole, text),
                    Line::TooLong(left) | Line::Overflow(left) => {
                        let Some((id, message)) = left.id.zip(Value::read(text)) else { continue };
                        assert!(message.all("id").contains(&&Value::written(id.raw())));
                    }
                }
            }
        }
    }
    Some(())
}

/// The lines of `stream`, read `size` bytes at a time, without the early notices.
fn read(stream: &[u8], size: usize, limit: usize) -> Vec<Line> {
    let (mut lines, mut found) = (Lines::new(Reads(stream.chunks(size))), Vec::new());
    while pin!(lines.fill()).poll(&mut Context::from_waker(Waker::noop())) == Poll::Ready(true) {
        found.extend(std::iter::from_fn(|| lines.next(limit)).filter(|it| !matches!(it, Line::Overflow(_))));
    }
    found
}

struct Reads<'a>(Chunks<'a, u8>);

impl AsyncRead for Reads<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        out.put_slice(self.0.next().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}
