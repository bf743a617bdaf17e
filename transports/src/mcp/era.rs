//! The two eras of MCP, and how a message of one reads in the other. Nothing here does I/O.

use serde_json::json;
pub(crate) use surecall_health_core::mcp::{
    LEGACY_VERSIONS, MODERN_VERSION,
    key::{LOG_LEVEL, SUBSCRIPTION, VERSION},
    method::{
        ACKNOWLEDGED, CANCELLED, DISCOVER, INITIALIZE, INITIALIZED, LISTEN, LOG, PING, PROGRESS, TOOLS_CALL,
        TOOLS_LIST,
    },
};
use surecall_health_core::{
    Attempt, Evidence, Json, Object, RpcError,
    mcp::key::{CLIENT_CAPABILITIES, CLIENT_INFO, SERVER_INFO},
};

const RESOURCE_NOT_FOUND: i64 = -32002;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    /// Up to 2025-11-25: `initialize` opens a session.
    Legacy,
    /// From 2026-07-28: every request says in its `_meta` who sends it.
    Modern,
}

/// How a request is written. Its `_meta` is split once, here.
pub(crate) struct Spoken {
    pub(crate) era: Era,
    pub(crate) meta: Object,
}

impl Spoken {
    pub(crate) fn of(method: &str, params: &Object) -> Self {
        let meta = params.object("_meta").unwrap_or_default();
        let is_modern = matches!(method, DISCOVER | LISTEN) || meta.get(VERSION).is_some();
        Self { era: if is_modern && method != INITIALIZE { Era::Modern } else { Era::Legacy }, meta }
    }

    /// The refusal of a revision that we do not know, which a legacy server would never see named.
    pub(crate) fn unsupported_version(&self) -> Option<RpcError> {
        let version = self.meta.text(VERSION).filter(|_| self.era == Era::Modern)?;
        let is_known = version == MODERN_VERSION || LEGACY_VERSIONS.contains(&&*version);
        (!is_known).then(|| unsupported_version(&version))
    }
}

/// The error that answers a request in a revision that surecall does not speak.
pub fn unsupported_version(requested: &str) -> RpcError {
    let RpcError(error) = RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version");
    RpcError(error.with("data", json!({"supported": [MODERN_VERSION], "requested": requested})))
}

pub(crate) fn meta(params: &Object, key: &str) -> Option<Json> {
    params.get("_meta")?.get(key)
}

pub(crate) fn remove_meta(object: &mut Object, keys: &[&str]) {
    let Some(mut meta) = object.object("_meta") else { return };
    if keys.iter().filter_map(|key| meta.remove(key)).count() == 0 {
        return;
    }
    if meta.is_empty() {
        object.remove("_meta");
    } else {
        object.set("_meta", meta);
    }
}

/// Where a log level stands, from `debug` up.
pub(crate) fn severity(level: &Json) -> Option<usize> {
    const LEVELS: [&str; 8] =
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    let level = level.as_text()?;
    LEVELS.iter().position(|known| *known == level)
}

/// The legacy version to use with a peer that asks for `wanted`.
pub(crate) fn legacy_version(wanted: Option<&str>) -> &'static str {
    LEGACY_VERSIONS.into_iter().find(|known| Some(*known) == wanted).unwrap_or(LEGACY_VERSIONS[0])
}

pub(crate) fn own_info() -> Json {
    json!({"name": "surecall", "version": env!("CARGO_PKG_VERSION")}).into()
}

/// Tasks were redesigned between the eras, so neither side may offer them to the other.
fn portable(capabilities: Option<&Json>) -> Object {
    let mut capabilities = capabilities.and_then(Json::as_object).unwrap_or_default();
    capabilities.remove("tasks");
    if capabilities.get("extensions").is_some() {
        capabilities.update("extensions", |all| drop(all.remove("io.modelcontextprotocol/tasks")));
    }
    capabilities
}

/// How the caller introduces itself, kept as the params of `initialize`.
#[derive(PartialEq)]
pub(crate) struct Hello {
    /// The caller's era, if a caller has spoken.
    pub(crate) era: Option<Era>,
    pub(crate) params: Object,
}

impl Default for Hello {
    fn default() -> Self {
        Self { era: None, params: Self::legacy(&Object::new()).params }
    }
}

impl Hello {
    pub(crate) fn legacy(params: &Object) -> Self {
        let mut params = params.clone();
        params.set("protocolVersion", legacy_version(params.text("protocolVersion").as_deref()));
        for (key, default) in [("capabilities", Json::EMPTY_OBJECT), ("clientInfo", own_info())] {
            if params.get(key).is_none() {
                params.set(key, default);
            }
        }
        Self { era: Some(Era::Legacy), params }
    }

    pub(crate) fn modern(request: &Object) -> Self {
        let params = Object::new()
            .with("capabilities", portable(meta(request, CLIENT_CAPABILITIES).as_ref()))
            .with("clientInfo", meta(request, CLIENT_INFO).unwrap_or_else(own_info));
        Self { era: Some(Era::Modern), ..Self::legacy(&params) }
    }

    /// The `_meta` that says the same to a modern server.
    pub(crate) fn stamp(&self) -> Object {
        Object::new()
            .with(VERSION, MODERN_VERSION)
            .with(CLIENT_INFO, self.params.get("clientInfo").cloned().unwrap_or_else(own_info))
            .with(CLIENT_CAPABILITIES, portable(self.params.get("capabilities")))
    }
}

/// The params of a legacy request, for a modern server.
pub(crate) fn stamped(params: &Object, stamp: &Json) -> Object {
    let Some(mut meta) = params.object("_meta") else { return params.clone().with("_meta", stamp.clone()) };
    for (key, value) in stamp.as_object().unwrap_or_default().iter() {
        if meta.get(&key).is_none() {
            meta.set(&key, value.clone());
        }
    }
    params.clone().with("_meta", meta)
}

/// The params of a modern request, for a legacy server.
pub(crate) fn unstamped(params: &Object) -> Object {
    let mut params = params.clone();
    remove_meta(&mut params, &[VERSION, CLIENT_INFO, CLIENT_CAPABILITIES, LOG_LEVEL]);
    params
}

/// Rewrites what a server of the other era answered for a caller of era `to`.
pub(crate) fn translate(attempt: &mut Attempt, method: &str, to: Era, introduction: &Object) {
    let error = match &mut attempt.evidence {
        Evidence::Answer(Ok(result)) if to == Era::Modern => return modernize(result, method, introduction),
        Evidence::Answer(Ok(result)) => return antiquate(result, method),
        Evidence::Answer(Err(error)) => Some(error),
        Evidence::Http(http) => http.error.as_mut(),
        _ => None,
    };
    let (theirs, ours) = match to {
        Era::Modern => (RESOURCE_NOT_FOUND, RpcError::INVALID_PARAMS),
        Era::Legacy => (RpcError::INVALID_PARAMS, RESOURCE_NOT_FOUND),
    };
    if let Some(error) = error.filter(|error| method == "resources/read" && error.code() == Some(theirs)) {
        error.0.set("code", ours);
    }
}

fn is_cacheable(method: &str) -> bool {
    matches!(
        method,
        DISCOVER
            | TOOLS_LIST
            | "prompts/list"
            | "resources/list"
            | "resources/read"
            | "resources/templates/list"
    )
}

pub(crate) fn modernize(result: &mut Object, method: &str, introduction: &Object) {
    if result.get("resultType").is_none() {
        result.set("resultType", "complete");
    }
    if is_cacheable(method) && result.get("ttlMs").is_none() {
        // A legacy server promises nothing about freshness, or about who may see its answer.
        result.set("ttlMs", 0);
        result.set("cacheScope", "private");
    }
    if let Some(info) = introduction.get("serverInfo") {
        result.update("_meta", |meta| meta.set(SERVER_INFO, info.clone()));
    }
}

fn antiquate(result: &mut Object, method: &str) {
    if result.text("resultType").as_deref() == Some("complete") {
        result.remove("resultType");
    }
    if is_cacheable(method) {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    remove_meta(result, &[SERVER_INFO]);
}

/// A modern server's `DiscoverResult`, as the answer to `hello`.
pub(crate) fn initialize_result(discovered: &Object, hello: &Hello) -> Object {
    let mut result = discovered.clone();
    let info = meta(discovered, SERVER_INFO).or_else(|| discovered.get("serverInfo").cloned());
    antiquate(&mut result, DISCOVER);
    result.remove("supportedVersions");
    result
        .with("protocolVersion", legacy_version(hello.params.text("protocolVersion").as_deref()))
        .with("capabilities", portable(discovered.get("capabilities")))
        .with("serverInfo", info.unwrap_or_else(own_info))
}

/// A legacy server's `InitializeResult`, as the answer to `server/discover`.
pub(crate) fn discover_result(initialized: &Object) -> Object {
    let mut result = initialized.clone();
    let versions = std::iter::once(Json::from(MODERN_VERSION)).chain(result.remove("protocolVersion"));
    result.set("supportedVersions", versions.collect::<Json>());
    result.set("capabilities", portable(initialized.get("capabilities")));
    result.remove("serverInfo");
    modernize(&mut result, DISCOVER, initialized);
    result
}
