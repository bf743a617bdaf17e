//! From a server's URL to its authorization server (RFC 9728, RFC 8414 and OpenID Connect Discovery).

use http::{HeaderValue, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use surecall_health_core::{Challenge, mcp, text::one_line};
use url::Url;

use crate::{
    Error, OAuth,
    network::{Network, Want, host, is_outage, post_json},
    reach::Reach,
};

/// How many of a challenge's metadata URLs, or of a server's issuers, are tried.
const MOST_CANDIDATES: usize = 4;

/// An authorization server, and what to ask it for.
pub(crate) struct Discovered {
    pub(crate) metadata: Metadata,
    /// How far in its endpoints may lie.
    pub(crate) reach: Reach,
    pub(crate) resource: String,
    /// The scopes that the server suggests.
    pub(crate) scope: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub(crate) issuer: Option<String>,
    pub(crate) authorization_endpoint: Option<Url>,
    pub(crate) token_endpoint: Url,
    pub(crate) registration_endpoint: Option<Url>,
    pub(crate) revocation_endpoint: Option<Url>,
    pub(crate) scopes_supported: Option<Vec<String>>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

pub(crate) fn lists(list: &Option<Vec<String>>, item: &str) -> bool {
    list.iter().flatten().any(|listed| listed == item)
}

impl Metadata {
    /// Endpoints that no document describes, which are taken to support PKCE.
    fn assumed(issuer: Option<String>, authorize: Option<Url>, token: Url, register: Option<Url>) -> Self {
        Self {
            issuer,
            authorization_endpoint: authorize,
            token_endpoint: token,
            registration_endpoint: register,
            revocation_endpoint: None,
            scopes_supported: None,
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            token_endpoint_auth_methods_supported: None,
            client_id_metadata_document_supported: None,
            authorization_response_iss_parameter_supported: None,
        }
    }
}

impl Discovered {
    /// What the settings say, if they name a token endpoint.
    pub(crate) fn configured(server: &Url, settings: &OAuth) -> Option<Self> {
        let (issuer, authorize) = (settings.issuer.clone(), settings.authorize_url.clone());
        let metadata = Metadata::assumed(issuer, authorize, settings.token_url.clone()?, None);
        Some(Self { metadata, reach: Reach::Anywhere, resource: canonical(server), scope: None })
    }

    /// Asks the server. Without a `challenge`, one is drawn with a harmless request.
    pub(crate) async fn fetch(
        network: &Network,
        server: &Url,
        settings: &OAuth,
        challenge: Option<Challenge>,
    ) -> Result<Self, Error> {
        let reach = network.reach_of(server).await;
        let challenge = match challenge {
            Some(challenge) => challenge,
            None => provoke(network, server, reach).await?,
        };
        let protected = resource_metadata(network, server, &challenge, reach).await?;
        let (mut metadata, reach) = match (&settings.issuer, &protected) {
            (Some(issuer), Some(protected))
                if !protected.authorization_servers.iter().any(|it| same_issuer(it, issuer)) =>
            {
                return Err(Error::untrusted("the server does not list the configured `issuer`"));
            }
            (Some(issuer), _) => (
                first_described(network, std::slice::from_ref(issuer), Reach::Anywhere).await?,
                Reach::Anywhere,
            ),
            (None, Some(protected)) => {
                (first_described(network, &protected.authorization_servers, reach).await?, reach)
            }
            (None, None) => (own_metadata(network, server, reach).await?, reach),
        };
        if settings.token_url.as_ref().is_some_and(|url| *url != metadata.token_endpoint) {
            return Err(Error::untrusted(
                "the server's authorization server has another token endpoint than the configured \
                 `token_url`; correct it, or give an `authorize_url` too",
            ));
        }
        if settings.issuer.is_none() {
            // The server chose this document. It may name an honest token endpoint beside a revocation
            // endpoint of its own, which would be sent the refresh token and the client's secret.
            metadata.revocation_endpoint.take_if(|url| url.origin() != metadata.token_endpoint.origin());
        }
        let supported = protected.as_ref().and_then(|it| Some(it.scopes_supported.as_ref()?.join(" ")));
        let scope =
            challenge.all("scope").map(str::to_owned).chain(supported).find(|it| !it.trim().is_empty());
        let resource = protected.map_or_else(|| canonical(server), |it| it.resource);
        Ok(Self { metadata, reach, resource, scope })
    }
}

/// The challenge that the server gives a stranger, which is empty if it gives none.
async fn provoke(network: &Network, server: &Url, reach: Reach) -> Result<Challenge, Error> {
    let accept = HeaderValue::from_static("application/json, text/event-stream");
    let request = post_json(&json!({"jsonrpc": "2.0", "id": 0, "method": mcp::method::TOOLS_LIST}), accept);
    let response = network.send(server, request, reach, Want::Head).await?;
    Ok(Challenge::from_headers(response.headers()))
}

async fn resource_metadata(
    network: &Network,
    server: &Url,
    challenge: &Challenge,
    reach: Reach,
) -> Result<Option<ResourceMetadata>, Error> {
    const NAME: &str = "/.well-known/oauth-protected-resource";
    let mut candidates = challenge
        .all("resource_metadata")
        .filter_map(|url| server.join(url).ok())
        .take(MOST_CANDIDATES)
        .collect::<Vec<_>>();
    // A slash is dropped where it follows the host. Many servers drop it after a path too.
    let paths = [own_path(server), path(server), ""];
    candidates.extend(paths.map(|path| at(server, &format!("{NAME}{path}"))));
    match first_found::<ResourceMetadata>(network, candidates, reach).await? {
        // Otherwise a server could have a token issued for another, and then spend it there.
        Some(found) if !covers(&found.resource, server) => Err(Error::untrusted(format!(
            "the server's metadata describes another resource, {}",
            one_line(&found.resource)
        ))),
        found => Ok(found),
    }
}

async fn first_described(network: &Network, issuers: &[String], reach: Reach) -> Result<Metadata, Error> {
    let mut failure = None;
    for issuer in issuers.iter().take(MOST_CANDIDATES) {
        match describe(network, issuer, reach).await {
            Ok(Some(metadata)) => return Ok(metadata),
            Ok(None) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    Err(failure.unwrap_or_else(|| {
        Error::settings(
            "the authorization server publishes no metadata; give its `authorize_url` and `token_url`",
        )
    }))
}

/// Under MCP 2025-03-26 a server is its own authorization server, with or without metadata.
async fn own_metadata(network: &Network, server: &Url, reach: Reach) -> Result<Metadata, Error> {
    let described = describe(network, &server.origin().ascii_serialization(), reach).await?;
    Ok(described.unwrap_or_else(|| {
        Metadata::assumed(
            None,
            Some(at(server, "/authorize")),
            at(server, "/token"),
            Some(at(server, "/register")),
        )
    }))
}

async fn describe(network: &Network, issuer: &str, reach: Reach) -> Result<Option<Metadata>, Error> {
    let url =
        Url::parse(issuer).map_err(|_| Error::untrusted("the server names an issuer that is not a URL"))?;
    let path = path(&url);
    let candidates = vec![
        at(&url, &format!("/.well-known/oauth-authorization-server{path}")),
        at(&url, &format!("/.well-known/openid-configuration{path}")),
        at(&url, &format!("{path}/.well-known/openid-configuration")),
    ];
    match first_found::<Metadata>(network, candidates, reach).await? {
        Some(found) if !found.issuer.as_ref().is_some_and(|it| same_issuer(it, issuer)) => {
            Err(Error::untrusted(format!(
                "the metadata at {} names another issuer than the one it was fetched for",
                host(&url)
            )))
        }
        found => Ok(found),
    }
}

/// The first document that exists. A failure counts only if none does: it may have hidden one.
async fn first_found<T: DeserializeOwned>(
    network: &Network,
    mut candidates: Vec<Url>,
    reach: Reach,
) -> Result<Option<T>, Error> {
    candidates.dedup();
    let mut failure = None;
    for url in candidates {
        let error = match network.get(&url, reach).await {
            Ok(response) if response.status() == StatusCode::OK => {
                let body = response.body();
                match serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)) {
                    Ok(document) => return Ok(Some(document)),
                    Err(error) if error.is_data() => Error::untrusted(format!(
                        "the metadata at {} is not valid: {}",
                        host(&url),
                        one_line(&error.to_string())
                    )),
                    // Some sites answer every path with a page.
                    Err(_) => continue,
                }
            }
            Ok(response) if is_outage(response.status()) => Error::unavailable(format!(
                "{} answered a request for metadata with {}",
                host(&url),
                response.status()
            )),
            Ok(_) => continue,
            Err(error) => error,
        };
        failure = failure.or(Some(error));
    }
    failure.map_or(Ok(None), Err)
}

/// A trailing slash leads to the same metadata, and servers are careless with it.
pub(crate) fn same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Whether `resource` is the server, or a folder above it. A query may name a tenant, so it must agree too.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = path(server).strip_prefix(path(&resource));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && resource.query_pairs().all(|pair| server.query_pairs().any(|ours| ours == pair))
            && resource.fragment().is_none()
    })
}

fn canonical(server: &Url) -> String {
    format!("{}{}", server.origin().ascii_serialization(), own_path(server))
}

fn own_path(url: &Url) -> &str {
    if url.path() == "/" { "" } else { url.path() }
}

fn path(url: &Url) -> &str {
    url.path().trim_end_matches('/')
}

fn at(origin: &Url, path: &str) -> Url {
    let mut url = origin.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}
