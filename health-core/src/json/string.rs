//! The content of JSON strings, including those that hold half a surrogate pair.

use std::{borrow::Cow, cmp::Ordering, fmt::Write};

/// A stretch of string content, decoded.
enum Piece<'a> {
    Text(&'a str),
    Char(char),
    LoneSurrogate(u16),
}

/// Splits well-formed JSON text at its escapes. Each piece comes with the text that it was read from.
fn pieces(mut rest: &str) -> impl Iterator<Item = (&str, Piece<'_>)> {
    std::iter::from_fn(move || {
        let (length, piece) = match rest.as_bytes() {
            [] => return None,
            [b'\\', b'u', ..] => unicode_escape(rest)?,
            [b'\\', letter, ..] => (2, Piece::Char(short_escape(*letter))),
            bytes => {
                let length = memchr::memchr(b'\\', &bytes[1..]).map_or(bytes.len(), |found| found + 1);
                (length, Piece::Text(&rest[..length]))
            }
        };
        let (source, after) = rest.split_at_checked(length)?;
        rest = after;
        Some((source, piece))
    })
}

fn short_escape(letter: u8) -> char {
    match letter {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        itself => itself.into(),
    }
}

fn unicode_escape(text: &str) -> Option<(usize, Piece<'_>)> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    Some(match char::decode_utf16([unit(0), unit(6)].into_iter().map_while(|unit| unit)).next()? {
        Ok(char) => (6 * char.len_utf16(), Piece::Char(char)),
        Err(lone) => (6, Piece::LoneSurrogate(lone.unpaired_surrogate())),
    })
}

/// Whether what stands between a string's quotes reads as `text`.
#[inline]
pub(super) fn reads_as(content: &str, text: &str) -> bool {
    // An escape is longer than what it stands for.
    match content.len().cmp(&text.len()) {
        Ordering::Less => false,
        Ordering::Equal => content == text && !has_escape(content),
        Ordering::Greater => {
            let may_start_alike = content.starts_with('\\') || content.bytes().next() == text.bytes().next();
            may_start_alike && has_escape(content) && unescape(content) == text
        }
    }
}

/// What stands between the quotes of a string that holds `text`.
#[inline]
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    if super::scan::plain_run(text.as_bytes()) == text.len() {
        return text.into();
    }
    let mut quoted = serde_json::to_string(text).expect("any text can be written as JSON");
    quoted.pop();
    quoted.remove(0);
    quoted.into()
}

#[inline]
fn has_escape(content: &str) -> bool {
    content.bytes().fold(false, |found, byte| found | (byte == b'\\'))
}

/// Decodes what stands between a string's quotes.
#[inline]
pub(crate) fn unescape(content: &str) -> Cow<'_, str> {
    if !has_escape(content) {
        return content.into();
    }
    let mut text = String::with_capacity(content.len());
    for (_, piece) in pieces(content) {
        match piece {
            Piece::Text(plain) => text.push_str(plain),
            Piece::Char(char) => text.push(char),
            Piece::LoneSurrogate(_) => text.push(char::REPLACEMENT_CHARACTER),
        }
    }
    text.into()
}

/// Writes a string's content in the one spelling that all its spellings share.
pub(super) fn write_canonical(content: &str, out: &mut String) {
    out.push('"');
    for (_, piece) in pieces(content) {
        let unit = match piece {
            Piece::Char(char @ ('"' | '\\' | '\0'..='\u{1f}')) => char as u16,
            Piece::LoneSurrogate(unit) => unit,
            Piece::Char(char) => {
                out.push(char);
                continue;
            }
            Piece::Text(plain) => {
                out.push_str(plain);
                continue;
            }
        };
        write!(out, "\\u{unit:04x}").expect("a String takes any text");
    }
    out.push('"');
}

pub(super) fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let lone = |piece: &Piece<'_>| matches!(piece, Piece::LoneSurrogate(_));
    if !json.contains("\\u") || !pieces(json).any(|(_, piece)| lone(&piece)) {
        return json.into();
    }
    pieces(json).map(|(source, piece)| if lone(&piece) { "\\ufffd" } else { source }).collect()
}
