//! An incident in words: what is wrong, whom it hits, and what must be done.

use std::fmt;

use super::{Incident, News};
use crate::Code;

impl Incident {
    /// The server, with the tool where the cause is that tool's.
    pub fn subject(&self) -> String {
        match &self.cause.tool {
            Some(tool) => format!("{}/{tool}", self.cause.server),
            None => self.cause.server.to_string(),
        }
    }

    /// How much it has hit, such as `5 calls, 2 tools, 1 in doubt`.
    pub fn impact(&self) -> String {
        let mut impact = format!("{} call{}", self.calls, if self.calls == 1 { "" } else { "s" });
        if self.tools.len() > 1 {
            impact += &format!(", {} tools", self.tools.len());
        }
        if !self.operations.is_empty() {
            impact += &format!(", {} in doubt", self.operations.len());
        }
        impact
    }

    /// The `news` of it, as a message to a person.
    pub fn announce(&self, news: News) -> String {
        let headline = format!(
            "Incident {} {}: {self}.",
            self.id,
            if news == News::Stuck { "is stuck" } else { news.as_str() }
        );
        if news == News::Cleared {
            return headline;
        }
        format!("{headline} The {} must {}.", self.authority.as_str().replace('_', " "), self.action())
    }

    /// What its [`authority`](Self::authority) must do.
    pub fn action(&self) -> String {
        use Code::*;
        let server = &self.cause.server;
        let action = match self.cause.code {
            InvalidToken | Redirected | SignInPending => {
                return format!("sign in again with `surecall login {server}`, or replace the token");
            }
            InsufficientScope => {
                let scope = self.required_scope.as_deref().map(|scope| format!("the scope `{scope}`"));
                return format!(
                    "grant {}, then sign in again",
                    scope.as_deref().unwrap_or("the missing scope")
                );
            }
            ApprovalPending => "approve or deny the request; see `surecall approvals list`",
            RefreshUnavailable => "check that the token endpoint is up",
            Forbidden => "check the account's access, and any firewall before the server",
            ToolDisabled => "enable the tool in the config, or stop the agent from calling it",
            GateUnavailable | LedgerUnavailable => "check the state store with `surecall doctor`",
            RateLimited => "slow the agents down, or raise the server's limit",
            SpawnFailed => "check the server's command with `surecall doctor`",
            MethodNotFound | InvalidParams | InvalidRequest | TooLarge | OperationConflict => {
                "compare what the agent sends with the server's tool list"
            }
            Timeout => "find out why the tool is slow, or raise its `timeout`",
            ToolError | InvalidOutput | Partial => "look at the tool's own logs",
            Missing => "find out why the tool reports work that the destination lacks, or raise `settle`",
            Inconclusive => "check the tool's verifier, and its destination",
            Interrupted | Cancelled => "find out why callers leave before their writes end",
            _ => "check that the server is up, with `surecall doctor`",
        };
        if self.operations.is_empty() {
            action.into()
        } else {
            format!("{action}; settle the writes in doubt with `surecall operations`")
        }
    }
}

/// One line, such as `desk fails at authorization (invalid_token): 5 calls`.
impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause.layer {
            Some(layer) => write!(f, "{} fails at {layer}", self.subject())?,
            None => write!(f, "{} waits for a person", self.subject())?,
        }
        write!(f, " ({}): {}", self.cause.code, self.impact())
    }
}
