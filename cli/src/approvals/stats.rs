//! `surecall approvals stats`.

use std::time::Duration;

use surecall::{
    gate::{Approvals, stats::Counts},
    health::Timestamp,
};

use crate::{
    exit::Failure,
    options::{Format, when},
    output,
};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Only from this time on: a duration back such as 24h, a date (UTC), or an RFC 3339 time
    #[arg(long, value_name = "WHEN", default_value = "30d", value_parser = when)]
    since: Timestamp,
    /// How many decisions to pick at random for a second look
    #[arg(long, value_name = "COUNT", default_value_t = 5)]
    sample: usize,
}

impl Args {
    pub(super) async fn run(self, approvals: &Approvals, format: Format) -> Result<(), Failure> {
        let stats = approvals.stats(self.since, self.sample).await?;
        if format.json {
            return Ok(output::json(&stats)?);
        }
        let total = stats.total;
        if total.requests == 0 {
            return Ok(output::line("No call has asked for approval in that time.")?);
        }
        let latency = stats.latency.map_or("-".into(), |it| {
            format!(
                "median {}, 90% within {}, longest {}",
                span(it.median_ms),
                span(it.p90_ms),
                span(it.max_ms)
            )
        });
        let (failed, uncertain) = (stats.failed_after_approval, stats.uncertain_after_approval);
        output::fields([
            (
                "requests",
                format!("{} ({} pending, {} expired)", total.requests, total.pending, total.expired),
            ),
            ("approved", format!("{} ({} by break-glass)", total.approved, total.break_glass)),
            ("denied", format!("{} ({} of those decided)", total.denied, denial_rate(&total))),
            ("time to decide", latency),
            ("approved, never used", total.abandoned.to_string()),
            ("repeats while pending", total.repeats.to_string()),
            ("executions", format!("{} ({failed} failed, {uncertain} uncertain)", stats.executions)),
            ("rollbacks", total.rollbacks.to_string()),
        ])?;

        output::line("")?;
        let by_rule = stats.by_rule.iter().map(|(rule, counts)| {
            let [requests, approved, denied] =
                [counts.requests, counts.approved, counts.denied].map(|n| n.to_string());
            [rule.clone(), requests, approved, denied, denial_rate(counts)]
        });
        output::table(["rule", "requests", "approved", "denied", "denial rate"], by_rule)?;
        if !stats.sample.is_empty() {
            output::line("\nPicked at random for a second look (`surecall approvals show ID`):")?;
            let sample = stats.sample.into_iter().map(|it| {
                [it.id, it.tool, if it.approved { "approved" } else { "denied" }.into(), span(it.latency_ms)]
            });
            output::table(["id", "tool", "decision", "after"], sample)?;
        }
        Ok(())
    }
}

fn denial_rate(counts: &Counts) -> String {
    counts.denial_rate().map_or("-".into(), |rate| format!("{:.0}%", 100.0 * rate))
}

/// To the second, once it is that long.
fn span(milliseconds: u64) -> String {
    let rounded = if milliseconds < 1000 { milliseconds } else { milliseconds / 1000 * 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}
