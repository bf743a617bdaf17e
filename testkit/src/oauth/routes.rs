//! The endpoints of the mock authorization server.

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Json, Router, extract,
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use url::Url;

use super::{Form, MockOAuth, State, secret};

type Server = extract::State<MockOAuth>;

pub(super) fn router(oauth: MockOAuth) -> Router {
    Router::new()
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token))
        .with_state(oauth)
}

async fn metadata(oauth: Server) -> Json<Value> {
    let issuer = oauth.issuer();
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": oauth.token_url(),
        "registration_endpoint": format!("{issuer}/register"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none", "client_secret_basic", "client_secret_post"],
        "authorization_response_iss_parameter_supported": true,
    }))
}

async fn register(oauth: Server, Json(mut client): Json<serde_json::Map<String, Value>>) -> Response {
    oauth.state.change(|state| state.registrations.push(client.clone().into()));
    client.insert("client_id".into(), secret("client").into());
    (StatusCode::CREATED, Json(client)).into_response()
}

async fn authorize(oauth: Server, extract::Query(query): extract::Query<Form>) -> Response {
    oauth.state.change(|state| state.authorizations.push(query.clone()));
    let back = Url::parse(field(&query, "redirect_uri"));
    let (Ok(mut back), "S256") = (back, field(&query, "code_challenge_method")) else {
        return error("invalid_request");
    };
    let code = secret("code");
    let answer = [("code", code.as_str()), ("state", field(&query, "state")), ("iss", oauth.issuer())];
    back.query_pairs_mut().extend_pairs(answer);
    oauth.state.change(|state| state.codes.insert(code, query));
    Redirect::to(back.as_str()).into_response()
}

async fn token(oauth: Server, headers: HeaderMap, extract::Form(mut form): extract::Form<Form>) -> Response {
    if let Some(client) = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok()) {
        form.insert("authorization".into(), client.into());
    }
    let (response, delay) = oauth.state.change(|state| {
        state.token_requests.push(form.clone());
        let outage = state.outage.and_then(|status| StatusCode::from_u16(status).ok());
        (outage.map_or_else(|| exchange(state, &form), IntoResponse::into_response), state.delay)
    });
    tokio::time::sleep(delay).await;
    response
}

fn exchange(state: &mut State, form: &Form) -> Response {
    let scope = match field(form, "grant_type") {
        "refresh_token" => rotate(state, field(form, "refresh_token")),
        "authorization_code" => redeem(state, form),
        "client_credentials" => Some(field(form, "scope").into()),
        _ => return error("unsupported_grant_type"),
    };
    let Some(scope) = scope else { return error("invalid_grant") };
    let tokens = state.issue(&scope);
    let mut reply = json!({"token_type": "Bearer", "access_token": tokens.access, "scope": scope});
    if field(form, "grant_type") != "client_credentials" {
        reply["refresh_token"] = tokens.refresh.into();
    }
    if let Some(lifetime) = state.lifetime {
        reply["expires_in"] = lifetime.as_secs().into();
    }
    Json(reply).into_response()
}

fn rotate(state: &mut State, token: &str) -> Option<String> {
    if state.spent.iter().any(|spent| spent == token) {
        state.reuses += 1;
        state.revoke();
    }
    let scope = state.refresh.remove(token)?;
    state.spent.push(token.into());
    Some(scope)
}

fn redeem(state: &mut State, form: &Form) -> Option<String> {
    let asked = state.codes.remove(field(form, "code"))?;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, field(form, "code_verifier").as_bytes()));
    let same = |name| field(&asked, name) == field(form, name);
    (challenge == field(&asked, "code_challenge") && same("redirect_uri"))
        .then(|| field(&asked, "scope").into())
}

fn field<'a>(form: &'a Form, name: &str) -> &'a str {
    form.get(name).map_or("", String::as_str)
}

fn error(code: &str) -> Response {
    (StatusCode::BAD_REQUEST, Json(json!({"error": code}))).into_response()
}
