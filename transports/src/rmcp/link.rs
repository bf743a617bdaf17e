//! Requests through an rmcp peer, and the little that its errors prove.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use http::{HeaderMap, header::RETRY_AFTER};
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CancelledNotificationParam, ErrorData, RequestId},
    service::PeerRequestOptions,
    transport::streamable_http_client::StreamableHttpError,
};
use serde::{Serialize, de::DeserializeOwned};
use surecall_health_core::{
    Attempt, Challenge, Code, Fault, HttpStatus, Json, Message, Object, RpcError, retry_after,
};
use tokio_util::sync::CancellationToken;

use crate::mcp::{Head, Link, Request, Scope, era};

pub(super) struct Connected {
    pub(super) peer: Peer<RoleClient>,
    /// A client that we started, which stops when it is dropped.
    pub(super) owner: Option<Box<dyn Send + Sync>>,
}

/// rmcp has made its own handshake and writes its own `_meta`, so the link poses as a legacy server.
pub(super) struct RmcpLink {
    client: Connected,
    scope: Arc<Scope>,
    /// rmcp's id for each of our open requests.
    open: Mutex<HashMap<i64, RequestId>>,
    ended: CancellationToken,
}

impl RmcpLink {
    pub(super) fn new(client: Connected, scope: Arc<Scope>) -> Self {
        Self { client, open: Mutex::default(), ended: scope.closed.child_token(), scope }
    }

    fn introduction(&self) -> Object {
        let info = self.client.peer.peer_info().and_then(|info| encode(&*info)).unwrap_or_default();
        let version = era::legacy_version(info.text("protocolVersion").as_deref());
        let server = info.get("serverInfo").cloned().unwrap_or_else(era::own_info);
        info.with("protocolVersion", version).with("serverInfo", server)
    }

    fn failure(&self, error: ServiceError, method: &str) -> Attempt {
        let http = match &error {
            ServiceError::McpError(error) => return rpc_error(error, method),
            ServiceError::TransportSend(error) => {
                error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>()
            }
            _ => None,
        };
        let challenged = |status, header: &str| {
            let mut status = HttpStatus::new(status);
            status.challenge = Some(Challenge::parse(header));
            Attempt::http(status)
        };
        match http {
            // The client has made the one resend by itself, or was told to open no new session.
            Some(StreamableHttpError::SessionExpired) if self.client.owner.is_none() => {
                let cause = "the server no longer knows the session, and the rmcp client has no new one";
                Attempt::refused(Fault::new(Code::HandshakeFailed, cause))
            }
            Some(StreamableHttpError::SessionExpired) => {
                self.ended.cancel();
                Attempt::refused(Fault::new(Code::SessionExpired, "the server no longer knows the session"))
            }
            Some(StreamableHttpError::AuthRequired(it)) => challenged(401, &it.www_authenticate_header),
            Some(StreamableHttpError::InsufficientScope(it)) => challenged(403, &it.www_authenticate_header),
            // Another 4xx may come from the end of a redirect, after the request had run.
            Some(StreamableHttpError::HttpStatus(it))
                if matches!(it.status, 401 | 403 | 408 | 429 | 500..) =>
            {
                let header =
                    it.retry_after.as_deref().and_then(|value| Some((RETRY_AFTER, value.parse().ok()?)));
                let mut status = HttpStatus::new(it.status);
                status.retry_after = retry_after(&HeaderMap::from_iter(header), SystemTime::now());
                Attempt::http(status)
            }
            _ => Attempt::lost(
                Fault::new(Code::ConnectionLost, "the rmcp client got no answer").because(error),
            ),
        }
    }
}

impl Link for RmcpLink {
    const STREAM_PER_REQUEST: bool = false;

    async fn request(&self, request: Request<'_>) -> Attempt {
        let Request { id, method, params, ear, .. } = request;
        match method {
            era::INITIALIZE => return Attempt::answered(Ok(self.introduction())),
            era::DISCOVER => {
                return Attempt::answered(Err(RpcError::new(RpcError::METHOD_NOT_FOUND, method)));
            }
            _ => {}
        }
        let message = match decode(method, params) {
            Ok(message) => message,
            Err(fault) => return Attempt::not_sent(fault),
        };
        ear.signals().set_unsent(false);
        let queued =
            self.client.peer.send_cancellable_request(message, PeerRequestOptions::no_options()).await;
        let Ok(handle) = queued else {
            self.ended.cancel();
            return Attempt::not_sent(Fault::new(Code::Unreachable, "the rmcp client has stopped"));
        };
        self.open.lock().insert(id, handle.id.clone());
        let answer = handle.await_response().await;
        self.open.lock().remove(&id);
        match answer.map(|result| encode(&result)) {
            Ok(Some(result)) => Attempt::answered(Ok(result)),
            Ok(None) => Attempt::lost(Fault::new(Code::NoAnswer, "the result is not a JSON object")),
            Err(error) => self.failure(error, method),
        }
    }

    async fn send(&self, message: &Message, _: &Head) -> Attempt {
        match message {
            Message::Notification { method, params } if method != era::INITIALIZED => {
                match decode(method, params) {
                    Ok(notification) => {
                        let sent = self.client.peer.send_notification(notification).await;
                        sent.map_or_else(|error| self.failure(error, method), |()| Attempt::accepted())
                    }
                    Err(fault) => Attempt::not_sent(fault),
                }
            }
            _ => Attempt::accepted(),
        }
    }

    /// Only cancellations come this way, since the server's requests go to rmcp's handler.
    fn send_detached(&self, message: &Message, _: &Head) {
        let Message::Notification { params, .. } = message else { return };
        let ours = params.get("requestId").and_then(Json::as_i64);
        if let Some(id) = ours.and_then(|id| self.open.lock().remove(&id)) {
            let peer = self.client.peer.clone();
            self.scope.spawn(async move {
                _ = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await;
            });
        }
    }

    async fn listen(&self, _: &Head) -> Attempt {
        std::future::pending().await
    }

    fn hang_up(&self, _: &Head) {
        self.ended.cancel();
    }

    fn ended(&self) -> &CancellationToken {
        &self.ended
    }
}

/// rmcp gives the same form to the server's errors, to a gateway's 5xx and to some faults of its own. So
/// only an error that says that the tool did not run is believed.
fn rpc_error(error: &ErrorData, method: &str) -> Attempt {
    let error = RpcError(encode(error).unwrap_or_default());
    let is_refusal = matches!(
        error.code(),
        Some(
            RpcError::PARSE_ERROR
            | RpcError::INVALID_PARAMS..=RpcError::INVALID_REQUEST
            | RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH,
        )
    );
    if is_refusal || method != era::TOOLS_CALL {
        return Attempt::answered(Err(error));
    }
    Attempt::lost(Fault::new(Code::ToolError, "the rmcp client reports an error").saying(error.message()))
}

fn decode<T: DeserializeOwned>(method: &str, params: &Object) -> Result<T, Fault> {
    let message = Object::new().with("method", method).with("params", params.clone()).to_json();
    message
        .decode()
        .map_err(|error| Fault::new(Code::InvalidRequest, "rmcp cannot express the request").because(error))
}

fn encode(value: &impl Serialize) -> Option<Object> {
    Object::parse(serde_json::to_vec(value).ok()?).ok()
}
