//! The checks that a request must pass before any script sees it.

use http::{HeaderMap, header};
use surecall_health_core::{Json, Message, RpcError};

use crate::{MockServer, Request, Script};

pub(super) const SESSION: &str = "mcp-session-id";
pub(super) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

impl MockServer {
    /// The 401 or 403 that these headers earn, if any.
    pub(crate) fn unauthorized(&self, headers: &HeaderMap, request: Option<&Request>) -> Option<Script> {
        let oauth = self.state.read(|state| state.oauth.clone())?;
        let text = |name| headers.get(name)?.to_str().ok();
        let granted = text(header::AUTHORIZATION).and_then(|it| oauth.scopes_of(it.strip_prefix("Bearer ")?));
        let needed = request.and_then(|request| self.tool(&request.name())?.scope);
        let (status, mut challenge) = match (granted, needed) {
            (None, _) => (401, r#"Bearer error="invalid_token""#.to_owned()),
            (Some(granted), Some(scope)) if !granted.split(' ').any(|it| it == scope) => {
                (403, format!(r#"Bearer error="insufficient_scope", scope="{scope}""#))
            }
            _ => return None,
        };
        if let Some(host) = text(header::HOST) {
            challenge += &format!(r#", resource_metadata="http://{host}{RESOURCE_METADATA}/mcp""#);
        }
        Some(Script::http(status).header("www-authenticate", &challenge))
    }

    /// The 400 or 404 for a missing or forgotten session.
    pub(super) fn out_of_session(&self, headers: &HeaderMap) -> Option<Script> {
        match headers.get(SESSION).and_then(|it| it.to_str().ok()) {
            None => Some(refusal(400, None, RpcError::new(-32000, "Bad Request: Server not initialized"))),
            Some(session) if self.state.read(|state| state.sessions.contains(session)) => None,
            Some(_) => Some(refusal(404, None, RpcError::new(-32001, "Session not found"))),
        }
    }

    pub(super) fn screen(&self, request: &Request) -> Option<Script> {
        self.unauthorized(&request.headers, Some(request)).or_else(|| match self.is_stateless() {
            true => {
                let error = self.wrong_revision(request).or_else(|| self.header_mismatch(request))?;
                Some(refusal(400, request.id.clone(), error))
            }
            false if request.method == "initialize" => None,
            false => self.out_of_session(&request.headers),
        })
    }

    fn header_mismatch(&self, request: &Request) -> Option<RpcError> {
        let named = |name: &str| name.starts_with("=?base64?") || name == request.name();
        let agree = request.header("mcp-protocol-version") == Some(&self.revision())
            && request.header("mcp-method") == Some(&request.method)
            && (request.method != "tools/call" || request.header("mcp-name").is_some_and(named));
        (request.id.is_some() && !agree)
            .then(|| RpcError::new(RpcError::HEADER_MISMATCH, "The headers do not match the body"))
    }
}

pub(super) fn refusal(status: u16, id: Option<Json>, error: RpcError) -> Script {
    let message = Message::Response { id: id.unwrap_or(Json::NULL), answer: Err(error) };
    Script::http(status).header("content-type", "application/json").body(message.to_line())
}
