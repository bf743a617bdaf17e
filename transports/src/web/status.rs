//! What a reply that is not 2xx has to say.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{HeaderMap, header};
use regex::Regex;
use surecall_health_core::{Challenge, HttpStatus, Message, Object, retry_after, text::one_line};

use super::{Response, body::next_chunk};

/// The status is what counts, so an error's body gets only so much room and time.
const BODY_LIMIT: usize = 256 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(2);

/// For an MCP server, whose body may be a JSON-RPC error.
pub(crate) async fn describe(response: Response) -> HttpStatus {
    let (mut status, body) = refusal(response).await;
    match Message::parse(body.clone()) {
        Ok(Message::Response { answer: Err(error), .. }) if error.code().is_some() => {
            status.error = Some(error)
        }
        _ => status.text = words(&body),
    }
    status
}

/// What the headers say, and the start of the body.
pub(crate) async fn refusal(mut response: Response) -> (HttpStatus, Bytes) {
    let mut body = Vec::new();
    let read = async {
        while body.len() < BODY_LIMIT
            && let Ok(Some(chunk)) = next_chunk(response.body_mut()).await
        {
            body.extend_from_slice(&chunk);
        }
    };
    _ = tokio::time::timeout(BODY_PATIENCE, read).await;
    let body = super::without_bom(body.into());

    let mut status = HttpStatus::new(response.status().as_u16());
    status.retry_after = retry_after(response.headers(), SystemTime::now());
    if matches!(status.status, 401 | 403) {
        status.challenge = challenge(response.headers(), &body);
    }
    (status, body)
}

fn challenge(headers: &HeaderMap, body: &Bytes) -> Option<Challenge> {
    let body = Object::parse(body.clone()).unwrap_or_default();
    let in_body = [("error", "error"), ("scope", "scope"), ("scope", "required_scope")];
    let in_body: Vec<_> = in_body
        .iter()
        .filter_map(|&(name, key)| Some((name.to_owned(), body.text(key)?.into_owned())))
        .collect();
    (headers.contains_key(header::WWW_AUTHENTICATE) || !in_body.is_empty()).then(|| {
        let mut challenge = Challenge::from_headers(headers);
        challenge.extend(in_body);
        challenge
    })
}

/// The start of a body as one line. Of an HTML page, only the words.
pub(crate) fn words(body: &[u8]) -> Option<String> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)<(?i-u:script|style)(?-u:\b).*?(?:</(?i-u:script|style)>|$)|<[^>]*(?:>|$)|&nbsp;")
            .expect("the pattern is valid")
    });
    let text = String::from_utf8_lossy(&body[..body.len().min(BODY_LIMIT)]);
    let is_html = text.trim_start().starts_with('<');
    let line = if is_html { one_line(&MARKUP.replace_all(&text, " ")) } else { one_line(&text) };
    (!line.is_empty()).then_some(line)
}
