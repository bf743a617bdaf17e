//! Whether a record's time is that of the call.

use std::time::Duration;

use surecall_health_core::{Json, Timestamp};

/// Covers a time that is cut to whole seconds, and a clock that is a little behind.
const ALLOWANCE: Duration = Duration::from_secs(3);
/// A time further ahead than this is in the wrong zone or unit, and would make old records look new.
const AHEAD: Duration = Duration::from_secs(600);

/// Whether the latest of `times` is no older than `since`, or else why that cannot be said.
pub(super) fn is_fresh(
    times: &[Json],
    since: Timestamp,
    allowance: Option<Duration>,
) -> Result<bool, &'static str> {
    let seconds = |time: Timestamp| time.as_duration().as_secs_f64();
    match times.iter().filter_map(unix_seconds).max_by(f64::total_cmp) {
        None if times.iter().all(Json::is_null) => Err("is missing"),
        None => Err("is neither RFC 3339 with an offset nor Unix time"),
        Some(time) if time > seconds(Timestamp::now()) + AHEAD.as_secs_f64() => Err("is in the future"),
        Some(time) => Ok(time >= seconds(since) - allowance.unwrap_or(ALLOWANCE).as_secs_f64()),
    }
}

fn unix_seconds(time: &Json) -> Option<f64> {
    let text = time.as_text().unwrap_or(time.raw().into());
    match text.trim().parse::<f64>() {
        // In seconds, 1e11 is the year 5138. Above that the unit is milli-, micro- or nanoseconds.
        Ok(number) => {
            [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|seconds| *seconds < 1e11)
        }
        Err(_) => text.trim().parse::<Timestamp>().ok().map(|time| time.as_duration().as_secs_f64()),
    }
}
