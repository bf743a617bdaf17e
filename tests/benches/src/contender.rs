//! Everything that is measured, behind one interface.

mod bare;
mod fronts;
pub(crate) mod guarded;
mod proxies;

use std::{path::PathBuf, sync::Arc};

use futures_util::future::BoxFuture;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::process::Child;

use crate::{Result, trial::Trial, workload::Tool};

pub(crate) trait Caller: Send + Sync {
    /// Makes the call with this number, and checks that the reply is whole, a success, and its own.
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>>;

    /// How many health events went unrecorded. Speed bought that way would not count.
    fn events_dropped(&self) -> u64 {
        0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Contender {
    Library,
    Reqwest,
    Rmcp,
    RmcpPooled,
    ProxyHttp,
    ProxyStdio,
    McpProxy,
    McpRemote,
}

impl Contender {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Library => "**surecall**",
            Self::Reqwest => "bare reqwest",
            Self::Rmcp => "rmcp as it comes",
            Self::RmcpPooled => "rmcp, pooling",
            Self::ProxyHttp => "**surecall proxy**, HTTP",
            Self::ProxyStdio => "**surecall proxy**, stdio",
            Self::McpProxy => "mcp-proxy, HTTP",
            Self::McpRemote => "mcp-remote, stdio",
        }
    }

    /// Whether ratios are taken against it. Bare reqwest is no MCP client: it shows the ceiling.
    pub(crate) fn is_peer(self) -> bool {
        matches!(self, Self::Rmcp | Self::RmcpPooled | Self::McpProxy | Self::McpRemote)
    }

    /// The program that it needs, if any.
    pub(crate) fn program(self) -> Option<PathBuf> {
        let (variable, name) = match self {
            Self::ProxyHttp | Self::ProxyStdio => return Some(surecall_program()),
            Self::McpProxy => ("MCP_PROXY_BIN", "peers/bin/mcp-proxy"),
            Self::McpRemote => ("MCP_REMOTE_BIN", "peers/node_modules/.bin/mcp-remote"),
            _ => return None,
        };
        Some(program(variable, name))
    }

    /// Something to call, and the proxy behind it, which ends when it is dropped.
    pub(crate) async fn start(self, trial: &Trial) -> Result<(Arc<dyn Caller>, Option<Child>)> {
        Ok(match (self, self.program()) {
            (_, Some(program)) => return proxies::start(trial, &program).await,
            (Self::Library, _) => (Arc::new(guarded::Guarded::connect(trial).await?), None),
            (Self::Reqwest, _) => (Arc::new(bare::Reqwest::new(trial)?), None),
            _ => (Arc::new(bare::Rmcp::connect(trial).await?), None),
        })
    }
}

pub(crate) fn surecall_program() -> PathBuf {
    program("SURECALL_BIN", "surecall")
}

/// Where `variable` says, and else beside the benchmark's own binary.
fn program(variable: &str, name: &str) -> PathBuf {
    let beside = || std::env::current_exe().unwrap_or_default().with_file_name(name);
    std::env::var_os(variable).map_or_else(beside, PathBuf::from)
}

/// The request and the check for the contenders that work on raw text.
struct Wire {
    tool: Tool,
    name: String,
    size: usize,
}

impl Wire {
    fn new(tool: Tool, namespace: &str) -> Self {
        Self { tool, name: format!("{namespace}{}", tool.name()), size: tool.size() }
    }

    fn request(&self, sequence: u64) -> String {
        let (name, arguments) = (&self.name, self.tool.arguments(sequence));
        format!(
            r#"{{"jsonrpc":"2.0","id":{sequence},"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}}}"#
        )
    }

    fn check(&self, reply: &[u8], sequence: u64) -> Result<()> {
        let failed = memmem::find(reply, br#""isError":true"#).is_some();
        if !failed && reply.len() >= self.size && sequence_in(reply) == Some(sequence) {
            return Ok(());
        }
        Err(wrong_reply(reply))
    }
}

/// The number of the call that a reply answers. It comes after the data, so a cut reply has none.
fn sequence_in(reply: &[u8]) -> Option<u64> {
    const KEY: &[u8] = br#""sequence":"#;
    let rest = &reply[memmem::rfind(reply, KEY)? + KEY.len()..];
    str::from_utf8(rest.split(|byte| !byte.is_ascii_digit()).next()?).ok()?.parse().ok()
}

fn wrong_reply(reply: &[u8]) -> crate::Error {
    format!("wrong reply: …{}", String::from_utf8_lossy(&reply[reply.len().saturating_sub(800)..])).into()
}

const REVISION: &str = "2025-11-25";

fn handshake() -> [String; 2] {
    let client = json!({"name": "bench", "version": "1"});
    let params = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": client});
    [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).to_string(),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_success_of_the_same_call_passes() {
        let data = String::from_utf8(Tool::Small.data().into()).unwrap();
        let rows = [
            ("right", format!(r#"{{"data":{data},"sequence":7}}"#), true),
            ("another call's", format!(r#"{{"data":{data},"sequence":70}}"#), false),
            ("without its data", r#"{"data":[],"sequence":7}"#.into(), false),
            ("an error", format!(r#"{{"data":{data},"sequence":7,"isError":true}}"#), false),
        ];
        for (row, reply, passes) in rows {
            assert_eq!(Wire::new(Tool::Small, "").check(reply.as_bytes(), 7).is_ok(), passes, "{row}");
        }
    }
}
