//! Charts as SVG paths, in a box 100 high with one unit of width for each period.

use std::fmt::Write;

use askama::Template;

/// One value for each period, or `None` where there is nothing to measure.
pub(super) struct Series {
    pub(super) name: &'static str,
    /// The CSS class that colours it.
    pub(super) tone: &'static str,
    pub(super) values: Vec<Option<f64>>,
}

/// How values are drawn and worded.
#[derive(Clone, Copy)]
pub(super) enum Plot {
    /// Lines from zero up to at least this.
    Lines(f64, fn(f64) -> String),
    /// Counts, stacked.
    Bars,
}

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    title: &'static str,
    about: &'static str,
    /// The name, tone and path of each series.
    shapes: Vec<(&'static str, &'static str, String)>,
    kind: &'static str,
    /// From the top down.
    scale: [String; 3],
    axis: [String; 3],
    /// Each period in words.
    readings: Vec<String>,
    is_empty: bool,
}

impl Chart {
    /// A chart of `series` over the `periods` of these names.
    pub(super) fn new(
        title: &'static str,
        about: &'static str,
        plot: Plot,
        periods: &[String],
        series: &[Series],
    ) -> Self {
        let at = |period: usize| series.iter().filter_map(move |it| Some((it.name, it.values[period]?)));
        let values = |period| at(period).map(|(_, value)| value);
        let (top, word, kind): (f64, fn(f64) -> String, _) = match plot {
            Plot::Lines(least, word) => {
                ((0..periods.len()).flat_map(values).fold(least, f64::max), word, "lines")
            }
            Plot::Bars => {
                let tallest = (0..periods.len()).map(|period| values(period).sum()).fold(1.0, f64::max);
                (round_up(tallest), |count| format!("{count:.0}"), "bars")
            }
        };
        let mut floors = vec![100.0; periods.len()];
        let mut shape = |series: &Series| {
            let heights = series.values.iter().map(|value| value.map(|value| 100.0 * value / top));
            if matches!(plot, Plot::Bars) { bars(heights, &mut floors) } else { line(heights) }
        };
        let reading = |(period, name): (usize, &String)| {
            at(period).fold(name.clone(), |text, (name, value)| format!("{text}\n{name}: {}", word(value)))
        };
        Self {
            title,
            about,
            shapes: series.iter().map(|it| (it.name, it.tone, shape(it))).collect(),
            kind,
            scale: [word(top), word(top / 2.0), "0".into()],
            axis: [0, periods.len() / 2, periods.len() - 1].map(|period| periods[period].clone()),
            readings: periods.iter().enumerate().map(reading).collect(),
            is_empty: (0..periods.len()).flat_map(values).next().is_none(),
        }
    }
}

/// The next round number that halves evenly.
fn round_up(count: f64) -> f64 {
    let step = 10f64.powf(count.log10().floor()).max(2.0);
    (count / step).ceil() * step
}

/// Breaks where there is no value, and leaves a short dash where one stands alone.
fn line(heights: impl Iterator<Item = Option<f64>>) -> String {
    let (mut path, mut joined) = (String::new(), false);
    for (period, height) in heights.enumerate() {
        let _ = match height.map(|height| 100.0 - height) {
            Some(y) if joined => write!(path, "L{period}.5 {y:.1}"),
            Some(y) => write!(path, "M{period}.2 {y:.1}h.6"),
            None => Ok(()),
        };
        joined = height.is_some();
    }
    path
}

/// Stands each bar on the floor of its period, and raises that.
fn bars(heights: impl Iterator<Item = Option<f64>>, floors: &mut [f64]) -> String {
    let mut path = String::new();
    for (period, (height, floor)) in heights.zip(floors).enumerate() {
        if let Some(height) = height {
            let _ = write!(path, "M{period}.15 {floor:.2}v-{height:.2}h.7v{height:.2}z");
            *floor -= height;
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_stack_and_lines_break_where_nothing_was_measured() {
        let series = |values: [Option<f64>; 3]| Series { name: "a", tone: "", values: values.into() };
        let both = [series([Some(1.0), None, Some(1.0)]), series([Some(2.0), Some(4.0), None])];
        let paths = |plot| Chart::new("", "", plot, &["x", "y", "z"].map(String::from), &both).shapes;

        assert!(paths(Plot::Bars)[1].2.starts_with("M0.15 75.00v-50.00"));
        let lines = paths(Plot::Lines(1.0, |_| String::new()));
        assert_eq!([&lines[0].2, &lines[1].2], ["M0.2 75.0h.6M2.2 75.0h.6", "M0.2 50.0h.6L1.5 0.0"]);
    }
}
