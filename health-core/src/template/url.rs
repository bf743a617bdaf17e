//! Templates for URLs.

use std::{borrow::Cow, fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use url::Url;

use super::{Part, RenderError, Template, TemplateError};
use crate::{Object, Pointer};

/// An HTTP URL with placeholders in its path and query.
///
/// Values are percent-encoded. None can change the scheme, host or port, or climb the path. An array that
/// is the whole value of a query pair repeats the pair.
///
/// ```
/// # use surecall_health_core::{Object, UrlTemplate};
/// let template: UrlTemplate = "https://desk.example/tickets?q={/arguments/title}".parse()?;
/// let scope = Object::parse(r#"{"arguments": {"title": "a&b"}}"#)?;
/// assert_eq!(template.render(&scope)?.as_str(), "https://desk.example/tickets?q=a%26b");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct UrlTemplate {
    origin: Url,
    segments: Vec<Template>,
    /// Each pair's fixed start, such as `q=`, and the rest of it.
    query: Vec<(String, Template)>,
}

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn encode(value: &str) -> Cow<'_, str> {
    utf8_percent_encode(value, RESERVED).into()
}

impl UrlTemplate {
    /// Fills in the values.
    pub fn render(&self, scope: &Object) -> Result<Url, RenderError> {
        let mut path = String::new();
        for segment in &self.segments {
            let filled = segment.fill(scope, encode)?.unwrap_or_default();
            if let Some(slot) = segment.slots().next() {
                // Some servers decode %2F before they resolve dots, so look inside the value too.
                let decoded = percent_decode_str(&filled).decode_utf8_lossy();
                if filled.is_empty() || decoded.split(['/', '\\']).any(|step| matches!(step, "." | "..")) {
                    return Err(slot.refuse("is empty or a dot segment, and would lead to another path"));
                }
            }
            path.extend(["/", &filled]);
        }
        let mut pairs = Vec::new();
        for (start, rest) in &self.query {
            pairs.extend(rest.fill_each(scope, encode)?.into_iter().map(|rest| format!("{start}{rest}")));
        }
        let mut url = self.origin.clone();
        url.set_path(&path);
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
        Ok(url)
    }

    /// The part that no value can change: scheme, host and port.
    pub fn origin(&self) -> &Url {
        &self.origin
    }

    /// The pointers of its placeholders.
    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.segments.iter().chain(self.query.iter().map(|(_, rest)| rest)).flat_map(Template::pointers)
    }
}

impl Template {
    /// The stretches between each `separator` in the fixed text, up to `limit` of them.
    fn split(self, separator: char, limit: usize) -> Vec<Self> {
        let (mut done, mut open) = (Vec::new(), Vec::new());
        for part in self.0 {
            let Part::Text(text) = part else {
                open.push(part);
                continue;
            };
            for (index, piece) in text.splitn(limit - done.len(), separator).enumerate() {
                if index > 0 {
                    done.push(Self(std::mem::take(&mut open)));
                }
                open.extend((!piece.is_empty()).then(|| Part::Text(piece.into())));
            }
        }
        done.push(Self(open));
        done
    }

    fn split_once(self, separator: char) -> (Self, Option<Self>) {
        let mut halves = self.split(separator, 2);
        (halves.remove(0), halves.pop())
    }
}

impl FromStr for UrlTemplate {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        let (sent, _fragment) = text.trim().parse::<Template>()?.split_once('#');
        // A stray `%` would make an escape with the value after it, and `Url` drops tabs and line ends.
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let is_stray =
            |text: &str| text.contains(char::is_control) || !text.split('%').skip(1).all(is_escape);
        if sent.0.iter().any(|part| matches!(part, Part::Text(text) if is_stray(text))) {
            return Err(TemplateError::Unescaped);
        }
        let (address, query) = sent.split_once('?');

        let mut segments = address.split('/', usize::MAX);
        let start: Vec<_> = segments.drain(..segments.len().min(3)).collect();
        let fixed = start.iter().all(|piece| piece.slots().next().is_none());
        let origin = Url::parse(&start.iter().map(Template::prefix).collect::<Vec<_>>().join("/")).ok();
        let origin =
            origin.filter(|url| fixed && matches!(url.scheme(), "http" | "https") && url.path() == "/");
        let origin = origin.ok_or(TemplateError::Origin)?;
        if let Some(slot) = segments.iter().flat_map(Template::slots).find(|slot| slot.optional) {
            return Err(TemplateError::OptionalPath(slot.pointer.clone()));
        }

        let pair = |pair: Template| match pair.clone().split_once('=') {
            (name, Some(value)) if name.slots().next().is_none() => (format!("{}=", name.prefix()), value),
            _ => (String::new(), pair),
        };
        let query = query.into_iter().flat_map(|query| query.split('&', usize::MAX)).map(pair).collect();
        Ok(Self { origin, segments, query })
    }
}

impl TryFrom<String> for UrlTemplate {
    type Error = TemplateError;

    fn try_from(text: String) -> Result<Self, TemplateError> {
        text.parse()
    }
}

/// Shows only the host: the rest of a URL may hold a secret.
impl fmt::Debug for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UrlTemplate").field("host", &self.origin.host_str()).finish_non_exhaustive()
    }
}
