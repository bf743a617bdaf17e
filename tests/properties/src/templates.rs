//! Templates. The input is a template on its first line, and then the text to fill it with.
//!
//! Each is filled twice: with harmless marks, and with that text. The text has stayed text if the second is
//! the first with the marks replaced, part by part.

use percent_encoding::percent_decode_str;
use serde_json::json;
use surecall::{
    Json, Object,
    health::{CommandTemplate, JsonTemplate, Pointer, RenderError, UrlTemplate},
};
use url::{Position, Url};

use crate::reference::Value;

/// No text adds, drops or retypes a member of a JSON template.
pub fn json_templates(input: &[u8]) -> Option<()> {
    let (template, text) = split(input)?;
    let template: serde_json::Value = serde_json::from_str(template).ok()?;
    split(format!("{template}\n").as_bytes())?;
    let template = JsonTemplate::try_from(template).ok()?;
    let (marked, filled) = fill(text, template.pointers(), |scope| template.render(scope))?;
    let expected = Value::written(marked.raw()).visit(&mut |value| {
        if let Some(marked) = value.text() {
            *value = Value::Text(unmark(&marked, text).as_str().into());
        }
    });
    assert_eq!(Value::written(filled.raw()), expected);
    Some(())
}

/// No text changes a URL's origin, or the number or meaning of its segments and query pairs.
pub fn url_templates(input: &[u8]) -> Option<()> {
    let (template, text) = split(input).filter(|(template, _)| !template.contains("%51"))?;
    let template: UrlTemplate = template.parse().ok()?;
    let (marked, filled) = fill(text, template.pointers(), |scope| template.render(scope))?;
    assert_eq!(filled[..Position::BeforePath], template.origin()[..Position::BeforePath]);
    assert_eq!(filled.fragment(), None);

    let text = bytewise(text.bytes());
    let expected =
        parts(&marked).map(|parts| parts.iter().map(|part| unmark(part, &text)).collect::<Vec<_>>());
    assert_eq!(parts(&filled), expected);

    // Some servers decode the whole path first, and resolve its dots then.
    let dots =
        |url: &Url| decoded(url.path()).split(['/', '\\']).filter(|it| matches!(*it, "." | "..")).count();
    assert_eq!(dots(&filled), dots(&marked));
    Some(())
}

/// No text adds or splits an argument, starts an option before `--`, or becomes an interpreter's script.
pub fn command_templates(input: &[u8]) -> Option<()> {
    let (template, text) = split(input).filter(|(template, _)| !template.contains('\0'))?;
    let template = CommandTemplate::new(template.split(' ')).ok()?;
    let (marked, filled) = fill(text, template.pointers(), |scope| template.render(scope))?;
    assert_eq!(filled, marked.iter().map(|word| unmark(word, text)).collect::<Vec<_>>());
    assert!(!filled.concat().contains('\0'));

    for (marked, filled) in marked.iter().zip(&filled).take_while(|(marked, _)| *marked != "--") {
        assert!(!(marked.trim_start_matches('-').starts_with(MARK) && filled.starts_with('-')));
    }
    let option = match template.program().rsplit('/').next() {
        Some("sh" | "bash" | "python3") => "-c",
        Some("node" | "perl" | "ruby" | "osascript") => "-e",
        _ => return Some(()),
    };
    assert!(!marked.chunks_exact(2).take_while(|pair| pair[0] == option).any(|pair| pair[1].contains(MARK)));
    Some(())
}

/// Starts both marks, and so may not be in the input.
const MARK: char = 'Q';
const VALUE: &str = "Qv";
const ITEM: &str = "Qi";

fn split(input: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(input).ok().filter(|input| !input.contains(MARK))?.split_once('\n')
}

/// What `render` makes of the marks and of `text`, at `/arguments/v` and twice in `/arguments/list`.
fn fill<'a, T>(
    text: &str,
    mut pointers: impl Iterator<Item = &'a Pointer>,
    render: impl Fn(&Object) -> Result<T, RenderError>,
) -> Option<(T, T)> {
    let [marked, filled] = [(VALUE, ITEM), (text, text)].map(|(value, item)| {
        render(&Json::from(json!({"arguments": {"v": value, "list": [item, item]}})).as_object().unwrap())
    });
    // These look inside the text, or at all of the arguments, and no mark can stand for that.
    if pointers.any(|it| it.as_str() == "/arguments" || it.as_str().contains("/v/") || it.steps().count() > 3)
    {
        return None;
    }
    if !text.is_empty() && text.chars().all(char::is_alphanumeric) {
        assert_eq!(filled.is_ok(), marked.is_ok(), "harmless text is not refused");
    }
    let filled = filled.ok()?;
    Some((marked.expect("what takes the text takes the marks"), filled))
}

fn unmark(marked: &str, text: &str) -> String {
    let list = |item| json!([item, item]).to_string();
    marked.replace(&list(ITEM), &list(text)).replace(ITEM, text).replace(VALUE, text)
}

/// The segments, the query's names and its values, as a server decodes them.
fn parts(url: &Url) -> [Vec<String>; 3] {
    let query = url.query().unwrap_or_default().replace('+', " ");
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let (names, values) = pairs.map(|(name, value)| (decoded(name), decoded(value))).unzip();
    [url.path().split('/').map(decoded).collect(), names, values]
}

fn decoded(part: &str) -> String {
    bytewise(percent_decode_str(part))
}

/// A character for each byte, since what a URL encodes need not be UTF-8.
fn bytewise(bytes: impl Iterator<Item = u8>) -> String {
    bytes.map(char::from).collect()
}
