//! One pass over JSON text that checks the grammar, bounds the depth and reports where values lie.

use std::ops::Range;

use super::{JsonError, MAX_DEPTH};

type Scanned<T = ()> = Result<T, JsonError>;

pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    pub(crate) fn slice(&self, span: Range<usize>) -> &'a str {
        &self.text[span]
    }

    /// The first byte of the next token.
    #[inline]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.byte() {
            self.at += 1;
        }
        self.byte()
    }

    /// Passes over one value.
    #[inline]
    pub(crate) fn value(&mut self) -> Scanned<Range<usize>> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'"') => self.string(),
            Some(b'{' | b'[') => self.container(),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true"),
            Some(b'f') => self.word("false"),
            Some(b'n') => self.word("null"),
            _ => Err(self.expected("a value")),
        }?;
        Ok(start..self.at)
    }

    /// Passes over an object. `member` gets each key, without its quotes, and must pass over the value.
    #[inline]
    pub(crate) fn object(&mut self, mut member: impl FnMut(&mut Self, Range<usize>) -> Scanned) -> Scanned {
        self.sequence((b'{', "an object"), (b'}', "`,` or `}`"), |scanner| {
            if scanner.peek() != Some(b'"') {
                return Err(scanner.expected("a key in double quotes"));
            }
            let start = scanner.at + 1;
            scanner.string()?;
            let key = start..scanner.at - 1;
            scanner.token((b':', "`:`"))?;
            member(scanner, key)
        })
    }

    /// Passes over an array. `item` must pass over one value.
    #[inline]
    pub(crate) fn array(&mut self, item: impl FnMut(&mut Self) -> Scanned) -> Scanned {
        self.sequence((b'[', "an array"), (b']', "`,` or `]`"), item)
    }

    pub(crate) fn end(&mut self) -> Scanned {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end")))
    }

    #[inline(never)]
    fn container(&mut self) -> Scanned {
        if self.byte() == Some(b'{') {
            self.object(|scanner, _| scanner.value().map(drop))
        } else {
            self.array(|scanner| scanner.value().map(drop))
        }
    }

    #[inline]
    fn sequence(
        &mut self,
        open: (u8, &'static str),
        close: (u8, &'static str),
        mut element: impl FnMut(&mut Self) -> Scanned,
    ) -> Scanned {
        self.token(open)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        if self.peek() != Some(close.0) {
            element(self)?;
            while self.peek() == Some(b',') {
                self.at += 1;
                element(self)?;
            }
        }
        self.depth -= 1;
        self.token(close)
    }

    #[inline]
    fn string(&mut self) -> Scanned {
        self.at += 1;
        loop {
            self.at += plain_run(&self.text.as_bytes()[self.at..]);
            match self.text.as_bytes()[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(());
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    self.at += 6
                }
                [b'\\', ..] => return Err(self.expected("a valid escape (a backslash is written twice)")),
                _ => return Err(self.expected("a closing quote (a line break is written \\n)")),
            }
        }
    }

    fn number(&mut self) -> Scanned {
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits()?;
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Scanned {
        let start = self.at;
        while let Some(b'0'..=b'9') = self.byte() {
            self.at += 1;
        }
        if self.at == start { Err(self.expected("a digit")) } else { Ok(()) }
    }

    #[inline]
    fn word(&mut self, word: &str) -> Scanned {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.expected("a value"));
        }
        self.at += word.len();
        Ok(())
    }

    #[inline]
    fn token(&mut self, (byte, name): (u8, &'static str)) -> Scanned {
        if self.peek() != Some(byte) {
            return Err(self.expected(name));
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn skip(&mut self, any_of: &[u8]) -> bool {
        let found = any_of.iter().any(|&byte| self.byte() == Some(byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> JsonError {
        let before = &self.text.as_bytes()[..self.at];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        JsonError::Syntax { expected, line, column: self.at - line_start + 1 }
    }
}

/// How many bytes of a string's content come before the next quote, backslash or control character.
#[inline]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    const LONG: usize = 64;
    let special = |byte: u8| (byte == b'"') | (byte == b'\\') | (byte < 0x20);
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);

    let mut run = 0;
    while let Some(chunk) = bytes[run..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let (quotes, backslashes) = (word ^ (ONES * u64::from(b'"')), word ^ (ONES * u64::from(b'\\')));
        let found = below(quotes, 1) | below(backslashes, 1) | below(word, 0x20);
        if found != 0 {
            return run + found.trailing_zeros() as usize / 8;
        }
        run += 8;
        if run == LONG {
            // A long run is likely to go on, and `memchr` finds its end with vector instructions.
            let end = memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len());
            let has_control = |block: &[u8; LONG]| {
                let (words, _) = block.as_chunks();
                words.iter().fold(0, |found, &word| found | below(u64::from_le_bytes(word), 0x20)) != 0
            };
            run = LONG * bytes[..end].as_chunks().0.iter().take_while(|block| !has_control(block)).count();
        }
    }
    run + bytes[run..].iter().take_while(|&&byte| !special(byte)).count()
}
