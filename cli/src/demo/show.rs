//! The demo for a person.

use std::io;

use ::console::style;
use surecall::{Layer, health::event::Summary};

use super::story::{Scene, Story};
use crate::{
    incidents,
    ladder::{mark, status},
    output::line,
};

pub(super) fn story(story: &Story) -> io::Result<()> {
    heading("Eight real calls, through the whole stack, to mock servers on this machine")?;
    scenes(&story.calls)?;
    let layers: Vec<_> = Layer::ALL.iter().map(|layer| layer.as_str()).collect();
    line(style(format!("\n  Layers: {}.", layers.join(", "))).dim())?;
    line(style("  Sent and effects are counted at the server.\n").dim())?;
    rates(&story.rates)?;

    heading("\nA write whose reply is lost is looked up, not sent again")?;
    scenes(std::slice::from_ref(&story.lost_reply))?;

    heading("\nAn approval covers exactly what the person saw, once")?;
    scenes(&story.approval)?;

    heading("\nOne incident for each cause, with who must act; only a seen outcome clears it")?;
    incidents::print(&story.incidents)
}

fn heading(text: &str) -> io::Result<()> {
    line(format_args!("{}\n", style(text).bold()))
}

fn scenes(scenes: &[Scene]) -> io::Result<()> {
    let header =
        format!("  {:27}  {:9}  {:10}  {:18}  SENT  EFFECTS", "WHAT HAPPENS", "LAYERS", "STATUS", "CODE");
    line(style(header).dim())?;
    scenes.iter().try_for_each(|Scene { scene, verdict, requests, effects, .. }| {
        let marks: Vec<_> = verdict.layers.iter().map(|(_, state)| mark(state).to_string()).collect();
        let (marks, status) = (marks.join(" "), status(verdict.status));
        let code = verdict.code.map_or("", |code| code.as_str());
        line(format_args!("  {scene:27}  {marks}  {status:10}  {code:18}  {requests:4}  {effects:7}"))
    })
}

fn rates(rates: &Summary) -> io::Result<()> {
    let rows = [
        ("result envelopes", rates.envelope_rate, "what a plain client counts as answered"),
        ("verified", rates.verified_rate, "what was seen at the destination"),
    ];
    rows.into_iter().try_for_each(|(what, rate, meaning)| {
        let (rate, calls) = (rate.unwrap_or_default(), rates.calls as f64);
        let figure = format!("{:.0} of {calls} {what} ({:.1}%)", rate * calls, rate * 100.0);
        line(format_args!("  {:33}{meaning}", style(figure).bold()))
    })
}
