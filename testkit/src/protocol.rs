//! The answers of a server that behaves.

use serde_json::json;
use surecall_health_core::{Answer, Json, Object, RpcError};

use crate::{MockServer, Request, tool::Run};

const DEFAULT_REVISION: &str = "2025-11-25";
const FIRST_STATELESS: &str = "2026-07-28";

impl MockServer {
    pub(crate) fn revision(&self) -> String {
        self.state.read(|state| state.revision.clone()).unwrap_or_else(|| DEFAULT_REVISION.into())
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.revision().as_str() >= FIRST_STATELESS
    }

    /// Why a stateless server turns this request away, if it does.
    pub(crate) fn wrong_revision(&self, request: &Request) -> Option<RpcError> {
        let meta = request.params.object("_meta").unwrap_or_default();
        let (asked, spoken) = (meta.text("io.modelcontextprotocol/protocolVersion"), self.revision());
        (self.is_stateless() && request.id.is_some() && asked.as_deref() != Some(&spoken)).then(|| {
            let error = RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version");
            RpcError(error.0.with("data", json!({"supported": [spoken], "requested": asked})))
        })
    }

    pub(crate) fn answer(&self, request: &Request, run: Run) -> Answer {
        let stateless = self.is_stateless();
        let capabilities = json!({"tools": {"listChanged": true}});
        let info = json!({"name": "surecall-mock", "version": env!("CARGO_PKG_VERSION")});
        let cacheable = |result: Object| result.with("ttlMs", 0).with("cacheScope", "private");
        let result = match (request.method.as_str(), stateless) {
            ("initialize", false) => Object::new()
                .with("protocolVersion", self.revision().as_str())
                .with("capabilities", capabilities)
                .with("serverInfo", info),
            ("server/discover", true) => cacheable(Object::new())
                .with("supportedVersions", json!([self.revision()]))
                .with("capabilities", capabilities)
                .with("_meta", json!({"io.modelcontextprotocol/serverInfo": info})),
            ("ping", false) => Object::new(),
            ("tools/list", false) => self.page(request),
            ("tools/list", true) => cacheable(self.page(request)),
            ("tools/call", _) => {
                let unknown = || RpcError::new(RpcError::INVALID_PARAMS, "Unknown tool");
                self.tool(&request.name()).ok_or_else(unknown)?.run(self, &request.arguments(), run)
            }
            _ => return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, "Method not found")),
        };
        Ok(if stateless { result.with("resultType", "complete") } else { result })
    }

    fn page(&self, request: &Request) -> Object {
        let start: usize = request.params.text("cursor").and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
        self.state.read(|state| {
            let size = state.page_size.unwrap_or(state.tools.len());
            let tools = state.tools.iter().skip(start).take(size).map(|tool| tool.definition.to_json());
            let page = Object::new().with("tools", tools.collect::<Json>());
            let next = start.saturating_add(size);
            if next < state.tools.len() { page.with("nextCursor", next.to_string().as_str()) } else { page }
        })
    }
}
