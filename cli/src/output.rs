//! Standard output: tables for people, JSON for programs.

use std::{
    fmt::Display,
    io::{self, Write},
};

use comfy_table::{Table, presets};
use serde::Serialize;
use surecall::health::{Timestamp, text};

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub(crate) fn line(line: impl Display) -> io::Result<()> {
    try_line(line)
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Prints a line, and fails if nobody is there to read it.
pub(crate) fn try_line(line: impl Display) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{line}").and_then(|()| stdout.flush())
}

/// Prints `value` as one JSON document.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// Prints aligned columns. Each cell is shown as one line of visible text, whoever wrote it.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.map(str::to_uppercase));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let text = table.trim_fmt();
    let (header, rows) = text.split_once('\n').unwrap_or((&text, ""));
    line(format_args!("{}\n{rows}", ::console::style(header).bold()))
}

/// Prints labelled values, one a line, as visible text.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> io::Result<()> {
    let fields: Vec<_> = fields.into_iter().collect();
    let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    fields.iter().try_for_each(|(label, value)| {
        let value = text::visible(value).replace('\n', &format!("\n{:width$}  ", ""));
        line(format_args!("{}  {value}", ::console::style(format!("{label:width$}")).dim()))
    })
}

/// A time to the second, in UTC.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

/// A cell that may have no value.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Never rounds to all or none, as one failure in a million is still a failure.
pub(crate) fn percent(rate: Option<f64>) -> String {
    let shown = |rate: f64| if rate > 0.0 && rate < 1.0 { rate.clamp(0.001, 0.999) } else { rate };
    or_dash(rate.map(|rate| format!("{:.1}%", shown(rate) * 100.0)))
}
