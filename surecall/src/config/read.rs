//! From bytes on disk to settings, with errors that name the line and the fix.

use std::path::Path;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IntoDeserializer},
};
use surecall_health_core::text::one_line;
use toml::de::DeTable;

use crate::{Error, error::suggest};

/// The text of a file, however an editor saved it. See [`text_of`].
pub fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read(path).map_err(Error::config).and_then(|bytes| text_of(&bytes));
    text.map_err(|error| Error::config(format!("cannot read {}: {error}", path.display())))
}

/// `bytes` as UTF-8 text, or as UTF-16 if a byte order mark says so.
pub fn text_of(bytes: &[u8]) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Error::config("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// The settings in `text`, typed and untyped.
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<(T, toml::Table), Error> {
    let both = DeTable::parse(text).and_then(|root| {
        let typed = T::deserialize(root.clone().into_deserializer())?;
        Ok((typed, toml::Table::deserialize(root.into_deserializer())?))
    });
    both.map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let (before, after) = text.split_at_checked(start).unwrap_or((text, ""));
        let line = before.matches('\n').count() + 1;
        // The line itself is not quoted: it may hold a secret.
        let message = error.message().trim();
        let problem = misplaced_text(message).or_else(|| misspelling(message));
        let problem = problem.unwrap_or_else(|| message.replace('\n', "; "));
        let problem = problem.replace("expected a sequence", "expected a list, as in [\"one\", \"two\"]");
        let rest_of_line = after.split('\n').next().unwrap_or_default();
        let start_of_line = before.rsplit('\n').next().unwrap_or_default();
        Error::config(format!(
            "line {line}: {problem}{}",
            typing_hint(&[start_of_line, rest_of_line].concat())
        ))
    })
}

/// Takes the text, which may be a secret, out of serde's "invalid type: string "x", expected a map".
fn misplaced_text(message: &str) -> Option<String> {
    let (_, expected) = message.strip_prefix("invalid type: string ")?.rsplit_once(", expected ")?;
    Some(format!("invalid type: a string, expected {expected}"))
}

/// Rewrites serde's "unknown field `x`, expected one of `a`, `b`" to name the nearest.
fn misspelling(message: &str) -> Option<String> {
    let what = [("unknown field", "key"), ("unknown variant", "value")];
    let (_, what) = what.into_iter().find(|(start, _)| message.starts_with(start))?;
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (found, valid): (_, Vec<_>) = (quoted.next()?, quoted.collect());
    let nearest =
        Some(suggest(found, valid.iter().copied())).filter(|it| !it.is_empty()).unwrap_or(".".into());
    Some(format!(
        "unknown {what} `{}`{nearest} The valid ones here are: {}",
        one_line(found),
        valid.join(", ")
    ))
}

/// What word processors, web pages and Windows put in a line that TOML or JSON cannot take, as
/// a note to end an error message with.
pub fn typing_hint(line: &str) -> &'static str {
    if line.trim_start().starts_with("```") {
        " (this line is a Markdown fence; delete it)"
    } else if line.contains(['“', '”', '‘', '’']) {
        " (this line has curly quotes; use straight ones)"
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        " (this line has a no-break or invisible space; type it again)"
    } else if line.trim_end_matches('\r').contains('\r') {
        " (the lines end in a lone carriage return; save the file with LF or CRLF)"
    } else if line.contains(":\\") {
        " (write each backslash of a Windows path twice)"
    } else {
        ""
    }
}
