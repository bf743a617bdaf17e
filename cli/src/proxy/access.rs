//! Whose session it is, and which tools are open to them.

use std::sync::Arc;

use parking_lot::Mutex;
use surecall::{Call, Code, Json, Object, Reply, config::listen::Tools};

use super::session::Session;

pub(super) struct Access {
    /// From the credential. Without one, the config's `agent` makes every call.
    pub(super) agent: Option<Arc<str>>,
    tools: Mutex<Tools>,
}

impl Default for Access {
    fn default() -> Self {
        Self::new(None, Tools::All)
    }
}

impl Access {
    pub(super) fn new(agent: Option<Arc<str>>, tools: Tools) -> Self {
        Self { agent, tools: Mutex::new(tools) }
    }

    /// The reply to a call that the agent may not make.
    pub(super) fn refusal(&self, call: &Call) -> Option<Box<Reply>> {
        let is_closed = call.tool_name().is_some_and(|tool| !self.tools.lock().contains(&tool));
        is_closed.then(|| Reply::not_sent(Code::ToolDisabled, "this tool is disabled for this agent").into())
    }

    /// Takes the tools that are closed to the agent out of a list of tools.
    pub(super) fn filter(&self, mut result: Object) -> Object {
        let open = self.tools.lock();
        if *open != Tools::All {
            let mut tools = result.get("tools").and_then(Json::as_array).unwrap_or_default();
            tools.retain(|tool| {
                tool.get("name").is_some_and(|it| it.as_text().is_some_and(|it| open.contains(&it)))
            });
            result.set("tools", Json::from_iter(tools));
            if result.get("cacheScope").is_some() {
                result.set("cacheScope", "private");
            }
        }
        result
    }
}

impl Session {
    /// Takes the agent's new list into use. A call that it no longer allows may be waiting for an approval.
    pub(super) fn allow(&self, tools: &Tools) {
        if std::mem::replace(&mut *self.access.tools.lock(), tools.clone()) != *tools {
            self.cancel(|request| self.access.refusal(&request.call).is_some());
            self.home.announce("tools");
        }
    }
}
