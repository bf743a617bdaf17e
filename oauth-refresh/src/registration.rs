//! Which client we are to an authorization server.

use oauth2::{ClientSecret, RedirectUrl};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::{
    ClientAuth, Error, OAuth,
    discovery::{Discovered, Metadata, lists},
    exchange::accepted,
    network::{JSON, Network, Want, post_json},
    reach::is_loopback,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) id: String,
    /// A secret from dynamic registration. A configured one is not stored.
    pub(crate) secret: Option<ClientSecret>,
    pub(crate) auth: ClientAuth,
}

impl Client {
    /// The client that the settings name, if this authorization server would know it.
    pub(crate) fn configured(settings: &OAuth, metadata: &Metadata) -> Option<Self> {
        let takes_documents = metadata
            .client_id_metadata_document_supported
            .unwrap_or(metadata.registration_endpoint.is_none());
        let document = settings.client_metadata_url.as_ref().filter(|_| takes_documents);
        let id = settings.client_id.clone().or(document.map(Url::to_string))?;
        Some(Self { id, secret: None, auth: preferred_auth(metadata) })
    }

    /// Registers a new client (RFC 7591).
    ///
    /// Each sign-in does. An old registration may have lapsed, which would show only as an error page in
    /// the browser, and it names another port.
    pub(crate) async fn register(
        network: &Network,
        discovered: &Discovered,
        redirect: &RedirectUrl,
        scope: Option<&str>,
    ) -> Result<Self, Error> {
        let metadata = &discovered.metadata;
        let unregistered = |why: &str| {
            Error::settings(format!(
                "{why}; register a client with the redirect {} there, and give its `client_id` and \
                 `redirect_url`",
                redirect.as_str()
            ))
        };
        let Some(endpoint) = &metadata.registration_endpoint else {
            return Err(unregistered("the authorization server does not register clients on request"));
        };
        let methods = &metadata.token_endpoint_auth_methods_supported;
        let method = match preferred_auth(metadata) {
            _ if methods.is_none() || lists(methods, "none") => "none",
            ClientAuth::Basic => "client_secret_basic",
            ClientAuth::Post => "client_secret_post",
        };
        let mut request = json!({
            "client_name": "surecall",
            "application_type": if is_loopback(redirect.url()) { "native" } else { "web" },
            "redirect_uris": [redirect.as_str()],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if let Some(scope) = scope {
            request["scope"] = scope.into();
        }
        let response =
            network.send(endpoint, post_json(&request, JSON), discovered.reach, Want::Body).await?;
        if matches!(response.status().as_u16(), 401 | 403 | 404 | 405) {
            return Err(unregistered(&format!(
                "the server answered a registration with {}",
                response.status()
            )));
        }
        let reply = accepted(&response, "the registration endpoint")?;
        let id =
            reply["client_id"].as_str().ok_or_else(|| unregistered("the registration gave no client id"))?;
        let secret = reply["client_secret"].as_str().filter(|it| !it.is_empty());
        let (secret, auth) = match reply["token_endpoint_auth_method"].as_str() {
            Some("none") => (None, ClientAuth::Post),
            Some("client_secret_post") => (secret, ClientAuth::Post),
            Some("client_secret_basic") => (secret, ClientAuth::Basic),
            _ if method == "none" && methods.as_ref().is_some_and(|it| it.len() == 1) => {
                (None, ClientAuth::Post)
            }
            _ => (secret, preferred_auth(metadata)),
        };
        Ok(Self { id: id.to_owned(), secret: secret.map(|it| ClientSecret::new(it.to_owned())), auth })
    }
}

fn preferred_auth(metadata: &Metadata) -> ClientAuth {
    let methods = &metadata.token_endpoint_auth_methods_supported;
    if lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic") {
        ClientAuth::Post
    } else {
        ClientAuth::Basic
    }
}
