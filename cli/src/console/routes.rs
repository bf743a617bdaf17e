//! The console's addresses, and what holds for all of them.

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get, post},
};
use http::{
    HeaderValue, StatusCode, Uri,
    header::{self, HeaderName},
};
use url::Position;

use super::{
    Console, door,
    pages::{approvals, audit, charts, incidents, operations},
    view::Problem,
};

const LARGEST_FORM: usize = 64 << 10;

/// Nothing inline, nothing from elsewhere, and no framing.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) fn all(console: Arc<Console>) -> Router {
    let at = |page: &str| format!("{}{page}", console.url.path());
    Router::new()
        .route(&at(""), get(async || Redirect::to("approvals")))
        .route(&at("approvals"), get(approvals::queue))
        .route(&at("approvals/{id}"), get(approvals::request).post(approvals::decide))
        .route(&at("incidents"), get(incidents::list))
        .route(&at("incidents/{id}"), get(incidents::one).post(incidents::close))
        .route(&at("operations"), get(operations::list))
        .route(&at("operations/{id}"), post(operations::resolve))
        .route(&at("charts"), get(charts::page))
        .route(&at("audit"), get(audit::page))
        .route(&at("auth/link"), get(door::link))
        .route(&at("auth/callback"), get(door::callback))
        .route(&at("auth/out"), post(door::sign_out))
        .route("/assets/base.css", asset("text/css", include_str!("assets/base.css")))
        .route("/assets/parts.css", asset("text/css", include_str!("assets/parts.css")))
        .route("/assets/live.js", asset("text/javascript", include_str!("assets/live.js")))
        .route("/assets/return.js", asset("text/javascript", include_str!("assets/return.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(elsewhere)
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(from_fn_with_state(console.clone(), guard))
        // Outside the guard, as a load balancer asks by address.
        .route("/healthz", get(async || "ok\n"))
        .with_state(console)
}

async fn elsewhere(State(console): State<Arc<Console>>, uri: Uri) -> Problem {
    if uri.path().starts_with(console.url.path()) {
        Problem::not_found("page")
    } else {
        Problem::new(StatusCode::UNAUTHORIZED, "Sign in", door::OPEN_THE_LINK)
    }
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Console>> {
    get(move || async move { ([(header::CONTENT_TYPE, media_type)], text) })
}

/// Refuses a name that has been rebound to this address, and requests from the pages of other origins.
async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let (url, headers) = (&console.url, request.headers());
    let is_our_host =
        headers.get(header::HOST).is_some_and(|host| *host == url[Position::BeforeHost..Position::AfterPort]);
    let ours = &url[..Position::AfterPort];
    let is_our_origin = headers.get(header::ORIGIN).is_none_or(|origin| origin == ours);
    let mut response = if !is_our_host {
        Problem::new(StatusCode::MISDIRECTED_REQUEST, "Wrong address", format!("The console is at {ours}"))
            .into_response()
    } else if !is_our_origin {
        Problem::forbidden("That request came from another site.").into_response()
    } else {
        next.run(request).await
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
