//! How long a server asks to be left alone.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

/// `Retry-After` in either of its forms, as a wait from `now`.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let value = text(header::RETRY_AFTER)?;
    if value.starts_with(|first: char| first.is_ascii_digit()) {
        // A year stands for any longer wait, and can be added to a time without overflow.
        return Duration::try_from_secs_f64(value.parse::<f64>().ok()?.min(365.0 * 86_400.0)).ok();
    }
    // The date is on the server's clock, which may be far from ours.
    let sent = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(now);
    Some(httpdate::parse_http_date(value).ok()?.duration_since(sent).unwrap_or_default())
}
