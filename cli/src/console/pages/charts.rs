//! Rates, failures and approvals over time.

use std::time::Duration;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use surecall::{
    Layer,
    gate::stats::Decided,
    health::{Timestamp, event::Tally},
    ledger::events::Step,
    watch::Filter,
};

use crate::{
    console::{
        chart::{Chart, Plot, Series},
        door::Person,
        view::{Cell, Facts, LISTED, Page, Problem, Table, span},
    },
    output::percent,
};

/// A stretch of time up to now, in equal periods.
struct Range {
    key: &'static str,
    name: &'static str,
    step: Step,
    steps_a_period: i64,
    periods: usize,
    /// How a period is named.
    format: &'static str,
}

const RANGES: [Range; 4] = [
    Range { key: "1h", name: "Hour", step: Step::Minute, steps_a_period: 2, periods: 30, format: "%H:%M" },
    Range { key: "24h", name: "Day", step: Step::Hour, steps_a_period: 1, periods: 24, format: "%H:%M" },
    Range { key: "7d", name: "Week", step: Step::Hour, steps_a_period: 6, periods: 28, format: "%a %H:%M" },
    Range { key: "30d", name: "Month", step: Step::Day, steps_a_period: 1, periods: 30, format: "%-d %b" },
];

#[derive(Deserialize)]
pub(in crate::console) struct Options {
    range: Option<String>,
}

#[derive(Template)]
#[template(path = "charts.html")]
struct Charts {
    ranges: &'static [Range],
    chosen: &'static str,
    totals: Facts,
    charts: Vec<Chart>,
    tools: Option<Table>,
}

pub(in crate::console) async fn page(person: Person, Query(options): Query<Options>) -> Page {
    let range = RANGES.iter().find(|it| Some(it.key) == options.range.as_deref()).unwrap_or(&RANGES[1]);
    let width = range.step.duration().as_secs() as i64 * range.steps_a_period;
    let first = Timestamp::now().as_second() / width + 1 - range.periods as i64;
    let start_of =
        |period: usize| Timestamp::from_second((first + period as i64) * width).map_err(Problem::internal);
    let period_of = |time: Timestamp| {
        usize::try_from(time.as_second() / width - first).ok().filter(|&it| it < range.periods)
    };
    let names = (0..range.periods).map(|period| Ok(start_of(period)?.strftime(range.format).to_string()));
    let (names, since) = (names.collect::<Result<Vec<_>, Problem>>()?, start_of(0)?);

    let ledger = &person.console.ledger;
    let mut tallies = vec![Tally::default(); range.periods];
    for (time, tally) in ledger.trend(range.step, since).await? {
        period_of(time).into_iter().for_each(|period| tallies[period].merge(&tally));
    }
    let stats = ledger.approvals().stats(since, 0).await?;
    let mut decisions = vec![Vec::new(); range.periods];
    for decided in &stats.decided {
        period_of(decided.at).into_iter().for_each(|period| decisions[period].push(decided));
    }

    let report = ledger.report(Filter::default().since(since)).await?;
    let total = report.total();
    let mut tools: Vec<_> = report.tools().collect();
    tools.sort_by_key(|(.., tally)| std::cmp::Reverse(tally.calls()));
    let charts = Charts {
        ranges: &RANGES,
        chosen: range.key,
        totals: Facts::of([
            ("calls", Cell::plain(total.calls())),
            ("envelope rate", share(total.envelope_rate())),
            ("verified rate", share(total.verified_rate())),
            ("repeats held", Cell::plain(total.repeats)),
            (
                "time to decide",
                Cell::maybe(stats.latency.map(|it| span(Duration::from_millis(it.median_ms)))),
            ),
            ("denied", share(stats.denial_rate)),
        ]),
        charts: of_calls(&names, &tallies).into_iter().chain(of_approvals(&names, &decisions)).collect(),
        tools: Table::of(
            ["Tool", "Calls", "Envelope", "Verified", "Unverified", "Failed", "Uncertain", "p50", "p99"],
            tools.into_iter().take(LISTED).map(row),
        ),
    };
    person.page("charts", "Charts", charts).await
}

fn of_calls(periods: &[String], tallies: &[Tally]) -> [Chart; 2] {
    let rate = |name, tone, of: fn(&Tally) -> Option<f64>| Series {
        name,
        tone,
        values: tallies.iter().map(of).collect(),
    };
    let rates = [
        rate("envelope", "envelope", Tally::envelope_rate),
        rate("verified", "verified", Tally::verified_rate),
    ];
    let failures_at = |layer: &Layer| {
        let values = tallies.iter().map(|tally| tally.failures.get(layer).map(|&count| count as f64));
        Series { name: layer.as_str(), tone: layer.as_str(), values: values.collect() }
    };
    let failures: Vec<_> = Layer::ALL.iter().map(failures_at).collect();
    let about = "Calls that got a result, and calls whose outcome was seen.";
    [
        Chart::new(
            "Envelope against verified",
            about,
            Plot::Lines(1.0, |rate| percent(Some(rate)).replace(".0%", "%")),
            periods,
            &rates,
        ),
        Chart::new(
            "Failures by layer",
            "Failed and uncertain calls, by first failing layer.",
            Plot::Bars,
            periods,
            &failures,
        ),
    ]
}

fn of_approvals(periods: &[String], decisions: &[Vec<&Decided>]) -> [Chart; 2] {
    let median = |decided: &Vec<&Decided>| {
        let mut latencies: Vec<_> = decided.iter().map(|it| it.latency_ms).collect();
        latencies.sort_unstable();
        latencies.get(latencies.len() / 2).map(|&millis| millis as f64 / 1e3)
    };
    let latency =
        [Series { name: "median", tone: "envelope", values: decisions.iter().map(median).collect() }];
    let count = |name, approved: bool| {
        let counts = decisions.iter().map(|all| all.iter().filter(|it| it.approved == approved).count());
        Series { name, tone: name, values: counts.map(|count| (count > 0).then_some(count as f64)).collect() }
    };
    let seconds = Plot::Lines(2.0, |seconds| span(Duration::from_secs_f64(seconds)));
    let verdicts = [count("denied", false), count("approved", true)];
    [
        Chart::new("Approval latency", "From a request to its decision.", seconds, periods, &latency),
        Chart::new("Decisions", "Requests that were approved or denied.", Plot::Bars, periods, &verdicts),
    ]
}

fn share(rate: Option<f64>) -> Cell {
    Cell::maybe(rate.map(|_| percent(rate)))
}

fn row((server, tool, tally): (&str, &str, &Tally)) -> [Cell; 9] {
    let latency =
        |percent| Cell::maybe(tally.latency.percentile(percent).map(Duration::from_micros).map(span));
    [
        Cell::plain(format!("{server}/{tool}")),
        Cell::plain(tally.calls()),
        share(tally.envelope_rate()),
        share(tally.verified_rate()),
        share(tally.unverified_share()),
        Cell::plain(tally.failed),
        Cell::plain(tally.uncertain),
        latency(50),
        latency(99),
    ]
}
