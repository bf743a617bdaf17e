//! Tells reviewers of a request: once when it is made, and once for each escalation.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use serde_json::json;
use surecall_approvals::Request;
use surecall_health_core::text::one_line;
use surecall_ledger::{
    approvals::{ApprovalError, Approvals},
    events::Notice,
};
use url::Url;

use crate::{session::Server, watch::Notifier};

/// How soon an escalation is announced, with no call to prompt it.
const EVERY: Duration = Duration::from_secs(5);

/// `None` if nobody is there to be told.
pub(super) struct Announcer(Option<Arc<Shared>>);

struct Shared {
    server: Arc<str>,
    approvals: Approvals,
    notifier: Notifier,
    console: Option<Url>,
}

impl Announcer {
    /// Watches the deadlines until it is dropped.
    pub(super) fn start(server: &Server, console: Option<Url>) -> Self {
        let (approvals, notifier) = (server.ledger.approvals(), server.watch.notifier());
        Self(notifier.has_receivers().then(|| {
            let shared = Arc::new(Shared { server: server.name.clone(), approvals, notifier, console });
            tokio::spawn(watch(Arc::downgrade(&shared)));
            shared
        }))
    }

    pub(super) async fn announce(&self) {
        let Some(shared) = &self.0 else { return };
        if let Err(error) = shared.announce().await {
            tracing::warn!(%error, "reviewers have not been notified yet");
        }
    }
}

async fn watch(shared: Weak<Shared>) {
    while shared.strong_count() > 0 {
        Announcer(shared.upgrade()).announce().await;
        tokio::time::sleep(EVERY).await;
    }
}

impl Shared {
    /// The outbox takes a notice once however often it is posted, so posting before noting loses none.
    async fn announce(&self) -> Result<(), ApprovalError> {
        for request in self.approvals.unannounced(&self.server).await? {
            self.notifier.send(notice(&request, self.console.as_ref())).await?;
            self.approvals.announced(&request).await?;
        }
        Ok(())
    }
}

fn notice(request: &Request, console: Option<&Url>) -> Notice {
    let (id, proposal, asked) = (&request.id, &request.proposal, &request.proposal.asked);
    let link = console.map(|url| format!("{}/approvals/{id}", url.as_str().trim_end_matches('/')));
    // As text, so that no number is rounded on its way.
    let value = |pointer: &surecall_health_core::Pointer| {
        Some((pointer.to_string(), one_line(pointer.find(&asked.arguments)?.raw())))
    };
    let arguments: std::collections::BTreeMap<_, _> = proposal.notify.iter().filter_map(value).collect();

    let (kind, lead) = if request.escalations == 0 {
        ("approval.requested", "")
    } else {
        ("approval.escalated", "Escalated: ")
    };
    let [agent, tool] = [&asked.agent, &asked.tool].map(|name| one_line(name));
    let reviewers = request.deciders();
    let mut lines =
        vec![format!("{lead}{agent} asks to run {tool} on {}. It waits for: {reviewers}.", asked.server)];
    lines.extend(arguments.iter().map(|(pointer, value)| format!("{pointer}: {value}")));
    lines.push(link.clone().unwrap_or_else(|| format!("surecall approvals show {id}")));
    let data = json!({
        "id": id, "agent": agent, "server": asked.server, "tool": tool, "rule": proposal.rule.name,
        "reviewers": reviewers, "deadline": request.due_at, "arguments": arguments, "link": link,
    });
    let mut notice = Notice::new(kind, id, lines.join("\n"), data);
    notice.id += &format!("-{}", request.escalations);
    notice
}
