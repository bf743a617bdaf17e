//! `surecall approvals audit`.

use surecall::gate::{
    Approvals, AuditQuery,
    audit::{Entry, Head},
};

use super::show::said;
use crate::{exit::Failure, options::Format, output};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Only the entries of this request
    id: Option<String>,
    /// The most entries to print
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// Only the entries before the one with this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<u64>,
    /// A head that was printed earlier and kept elsewhere. The chain must still pass through it
    #[arg(long, value_name = "NUMBER:HASH", value_parser = head)]
    head: Option<Head>,
}

fn head(text: &str) -> Result<Head, &'static str> {
    let read = |(entries, hash): (&str, &str)| {
        Some(Head { entries: entries.parse().ok()?, hash: hash.parse().ok()? })
    };
    text.trim().split_once(':').and_then(read).ok_or("give it as `approvals audit` printed it")
}

impl Args {
    pub(super) async fn run(self, approvals: &Approvals, format: Format) -> Result<(), Failure> {
        let query = AuditQuery { request: self.id.clone(), before: self.before, limit: self.limit };
        let entries = approvals.audit(query).await;
        // Checked after the read, so that the head covers all that is printed.
        let head = approvals.verify_audit(self.head).await?;
        let mut entries = entries?;
        entries.reverse();
        if let Some(id) = self.id.filter(|_| entries.is_empty()) {
            approvals.get(&id).await?;
        }
        if format.json {
            return Ok(output::json(&entries)?);
        }
        if !entries.is_empty() {
            output::table(["no.", "time", "request", "tool", "event", "detail"], entries.iter().map(row))?;
        }
        Ok(output::line(format_args!("The chain is whole. Its head is {}:{}", head.entries, head.hash))?)
    }
}

fn row(Entry { id, event, .. }: &Entry) -> [String; 6] {
    let asked = event
        .agent
        .clone()
        .zip(event.rule.as_ref())
        .filter(|_| event.kind == surecall::gate::audit::Kind::Requested);
    let detail = (asked.map(|(agent, rule)| format!("by {agent}, under {rule}")).into_iter())
        .chain(event.outcome.map(|outcome| format!("{}, effect {}", outcome.status, outcome.effect)))
        .chain(event.operation.iter().map(|operation| format!("operation {operation}")))
        .chain(event.people.iter().map(said))
        .chain(event.note.clone());
    [
        id.to_string(),
        output::time(event.at),
        event.request.clone().unwrap_or_default(),
        format!("{}/{}", event.server, event.tool),
        event.kind.to_string(),
        detail.collect::<Vec<_>>().join("; "),
    ]
}
