//! The names that MCP defines, for the transports, the layers and the proxy alike.

use std::borrow::Cow;

use crate::{Object, text::caseless};

/// The revision in which every request stands alone.
pub const MODERN_VERSION: &str = "2026-07-28";
/// The revisions in which `initialize` opens a session, newest first.
pub const LEGACY_VERSIONS: [&str; 5] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"];

/// A key of a call's `params` that is `arguments` in another case. A parser that ignores case, as Go's does,
/// would find arguments there which the gate, the reviewer and the journal have not seen.
pub fn miscased_arguments(params: &Object) -> Option<Cow<'_, str>> {
    let mut others =
        params.iter().map(|(key, _)| key).filter(|key| !matches!(&**key, "name" | "arguments" | "_meta"));
    others.find(|key| caseless(key) == "arguments")
}

/// The methods of requests and notifications.
#[expect(missing_docs, reason = "each is the method that it spells")]
pub mod method {
    pub const INITIALIZE: &str = "initialize";
    pub const DISCOVER: &str = "server/discover";
    pub const LISTEN: &str = "subscriptions/listen";
    pub const PING: &str = "ping";
    pub const TOOLS_CALL: &str = "tools/call";
    pub const TOOLS_LIST: &str = "tools/list";

    pub const INITIALIZED: &str = "notifications/initialized";
    pub const CANCELLED: &str = "notifications/cancelled";
    pub const PROGRESS: &str = "notifications/progress";
    pub const LOG: &str = "notifications/message";
    pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
    pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
}

/// The keys in `_meta`. Those of surecall itself are in [`meta`](crate::meta).
#[expect(missing_docs, reason = "each is the key that it spells")]
pub mod key {
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
}
