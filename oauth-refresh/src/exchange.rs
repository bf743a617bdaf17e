//! Requests to the token endpoint, and its replies as providers really write them.

use std::time::SystemTime;

use futures_util::future::BoxFuture;
use http::{Response, header};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, PkceCodeVerifier, RefreshToken, RequestTokenError, TokenUrl,
    basic::{BasicClient, BasicErrorResponse, BasicTokenResponse},
};
use serde_json::{Value, json};
use surecall_health_core::{Token, retry_after};
use url::Url;

use crate::{
    ClientAuth, Error, OAuth, Refusal,
    grant::{Grant, Issuer},
    network::{Network, Want, is_outage},
};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const NOT_BEARER: &[&str] = &["dpop", "pop", "mac", "n_a"];
/// Error codes that say nothing about the grant. The last five are Slack's.
const PASSING: &[&str] = &[
    "temporarily_unavailable",
    "server_error",
    "slow_down",
    "ratelimited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];

type Client = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
type Parameters = Vec<(&'static str, String)>;

pub(crate) struct TokenEndpoint<'a> {
    pub(crate) network: &'a Network,
    pub(crate) issuer: &'a Issuer,
    pub(crate) settings: &'a OAuth,
}

/// Sends one of oauth2's request builders, which share methods and no trait.
macro_rules! exchange {
    ($endpoint:expr, $request:expr, $more:expr) => {{
        let parameters = $endpoint.parameters()?.into_iter().chain($more);
        let request =
            parameters.fold($request, |request, (name, value)| request.add_extra_param(name, value));
        request.request_async($endpoint).await.map_err(unwrap_error)
    }};
}

impl TokenEndpoint<'_> {
    pub(crate) async fn refresh(
        &self,
        token: &RefreshToken,
        scope: Option<&str>,
    ) -> Result<BasicTokenResponse, Error> {
        let client = self.client();
        match exchange!(self, client.exchange_refresh_token(token), scope.map(|it| ("scope", it.to_owned())))
        {
            // Entra wants the scope, and Salesforce refuses it. A refused request spends nothing.
            Err(Error::Refused(refusal)) if scope.is_some() && refusal.is_about_scope() => {
                exchange!(self, client.exchange_refresh_token(token), None)
            }
            reply => reply,
        }
    }

    pub(crate) async fn client_credentials(&self, scope: Option<&str>) -> Result<BasicTokenResponse, Error> {
        let client = self.client();
        exchange!(self, client.exchange_client_credentials(), scope.map(|it| ("scope", it.to_owned())))
    }

    pub(crate) async fn code(
        &self,
        code: AuthorizationCode,
        verifier: PkceCodeVerifier,
        redirect: &str,
    ) -> Result<BasicTokenResponse, Error> {
        let client = self.client();
        let redirect = Some(("redirect_uri", redirect.to_owned()));
        exchange!(self, client.exchange_code(code).set_pkce_verifier(verifier), redirect)
    }

    /// Asks the issuer to end the grant (RFC 7009), and says whether it did.
    pub(crate) async fn revoke(&self, grant: &Grant) -> Result<bool, Error> {
        let token = grant.refresh.clone().map(Into::into).or(grant.access.clone().map(Into::into));
        let (Some(url), Some(token)) = (&self.issuer.revocation_url, token) else { return Ok(false) };
        // oauth2 refuses loopback here, so it gets a stand-in, and `send` the real URL.
        let stand_in =
            oauth2::RevocationUrl::new("https://revocation.invalid".into()).expect("the URL is valid");
        let client = self.client().set_revocation_url(stand_in);
        let request = client.revoke_token(token).map_err(|error| Error::settings(error.to_string()))?;
        let request =
            self.proof()?.into_iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
        Ok(request.request_async(&Revocation(self, url)).await.is_ok())
    }

    fn client(&self) -> Client {
        let registered = &self.issuer.client;
        let auth = match self.settings.client_auth.unwrap_or(registered.auth) {
            ClientAuth::Basic => AuthType::BasicAuth,
            ClientAuth::Post => AuthType::RequestBody,
        };
        let client = BasicClient::new(ClientId::new(registered.id.clone()))
            .set_token_uri(TokenUrl::from_url(self.issuer.token_url.clone()))
            .set_auth_type(auth);
        match registered.secret.as_ref().or(self.settings.client_secret.as_ref()) {
            Some(secret) => client.set_client_secret(secret.clone()),
            None => client,
        }
    }

    fn parameters(&self) -> Result<Parameters, Error> {
        let mut parameters = self.proof()?;
        parameters
            .extend(self.settings.resource_or(&self.issuer.resource).map(|it| ("resource", it.to_owned())));
        Ok(parameters)
    }

    fn proof(&self) -> Result<Parameters, Error> {
        // A client that a sign-in registered has a proof of its own, and a request may carry only one.
        let is_ours = self.settings.names_client(&self.issuer.client.id);
        let Some(key) = self.settings.private_key.as_ref().filter(|_| is_ours) else { return Ok(Vec::new()) };
        let audience = self.issuer.name.as_deref().unwrap_or(self.issuer.token_url.as_str());
        let assertion = key.assertion(&self.issuer.client.id, audience, self.settings.now())?;
        Ok(vec![("client_assertion_type", JWT_BEARER.into()), ("client_assertion", assertion)])
    }

    async fn send(&self, url: &Url, mut request: HttpRequest) -> Result<HttpResponse, Error> {
        if let Some(secret) = request.headers_mut().get_mut(header::AUTHORIZATION) {
            secret.set_sensitive(true);
        }
        self.network.send(url, request, self.issuer.reach, Want::Body).await
    }
}

impl<'c> AsyncHttpClient<'c> for TokenEndpoint<'_> {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse, Error>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async { tidy(&self.send(&self.issuer.token_url, request).await?) })
    }
}

struct Revocation<'a>(&'a TokenEndpoint<'a>, &'a Url);

impl<'c> AsyncHttpClient<'c> for Revocation<'_> {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse, Error>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.0.send(self.1, request))
    }
}

/// The body of a reply that reports no error. The error code decides, whatever the status.
pub(crate) fn accepted(response: &HttpResponse, endpoint: &str) -> Result<Value, Error> {
    let status = response.status();
    let text = String::from_utf8_lossy(response.body());
    let body: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let problem = match body["error"].as_str().filter(|code| !code.is_empty()) {
        Some(code) if PASSING.contains(&code) => format!("{endpoint} answered `{code}`"),
        Some(code) if code == "invalid_grant" || !is_outage(status) => {
            return Err(Refusal::new(code, body["error_description"].as_str()).into());
        }
        None if status.is_success() && body.is_object() => return Ok(body),
        _ => format!("{endpoint} gave no usable answer (HTTP {})", status.as_u16()),
    };
    let retry_after = retry_after(response.headers(), SystemTime::now());
    Err(Error::Unavailable { problem, retry_after, source: None })
}

/// Rewrites a token reply to the letter of RFC 6749, which is all that oauth2 reads.
fn tidy(response: &HttpResponse) -> Result<HttpResponse, Error> {
    let body = accepted(response, "the token endpoint")?;
    // Slack nests a user's token.
    let body = if body["access_token"].is_string() { &body } else { &body["authed_user"] };
    let text = |name: &str| body[name].as_str().filter(|it| !it.is_empty());
    let Some(access_token) = text("access_token").filter(|it| Token::bearer(it).is_some()) else {
        return Err(Error::unavailable("the token endpoint's reply holds no usable access token"));
    };
    // Slack's types, such as "user", are bearer tokens too. These are not.
    if text("token_type").is_some_and(|it| NOT_BEARER.iter().any(|kind| it.eq_ignore_ascii_case(kind))) {
        return Err(Error::settings(
            "the token endpoint issues tokens that are not bearer tokens; turn DPoP off for this client",
        ));
    }
    let expires_in = body["expires_in"].as_f64().or_else(|| text("expires_in")?.trim().parse().ok());
    let tidied = json!({
        "access_token": access_token,
        "token_type": "bearer",
        "expires_in": expires_in.filter(|seconds| *seconds >= 0.0).map(|seconds| seconds as u64),
        "refresh_token": text("refresh_token"),
        "scope": text("scope"),
    });
    Ok(Response::new(tidied.to_string().into()))
}

/// oauth2's own errors quote the reply, so their text is left behind.
fn unwrap_error(error: RequestTokenError<Error, BasicErrorResponse>) -> Error {
    match error {
        RequestTokenError::Request(error) => error,
        _ => Error::unavailable("the token request could not be made"),
    }
}
