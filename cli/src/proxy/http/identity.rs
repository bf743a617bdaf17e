//! Who is calling, by their credential alone, and what they may reach.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use serde_json::{Value, json};
use surecall::{
    config::listen::{Listen, TokenHash, Tools},
    health::is_loopback,
};
use url::{Host, Url};

use super::{headers, jwt::Issuer, response::Refusal};
use crate::{
    output,
    proxy::{random_id, settings::Loaded, upstream::Upstream},
};

/// One version of the config, ready to judge requests.
pub(super) struct Policy {
    pub(super) loaded: Arc<Loaded>,
    owners: HashMap<TokenHash, Arc<str>>,
    issuer: Option<Arc<Issuer>>,
    /// Where RFC 9728 puts the metadata of the JWTs' audience, if that is a URL.
    metadata: Option<Url>,
    /// The first `Host` that was found to be local. Nearly all requests have the same.
    local_host: OnceLock<Box<[u8]>>,
}

/// A credential that was good when it was shown.
#[derive(Clone)]
pub(super) enum Identity {
    /// The config asks for none.
    Local,
    Token(TokenHash),
    Jwt(Arc<Issuer>, Arc<str>),
}

/// An agent at a server that is open to it.
pub(super) struct Visitor<'a> {
    pub(super) identity: Identity,
    pub(super) agent: Option<Arc<str>>,
    pub(super) upstream: &'a Arc<Upstream>,
    pub(super) tools: &'a Tools,
    pub(super) max_sessions: usize,
}

impl Policy {
    pub(super) fn new(loaded: Arc<Loaded>, last: Option<&Self>) -> Self {
        let listen = loaded.config.listen();
        let agents = listen.agents.iter();
        let owners =
            agents.flat_map(|(name, it)| it.token_sha256.iter().map(|hash| (*hash, name.as_str().into())));
        let issuer = listen.jwt.as_ref().map(|jwt| {
            let known = last.and_then(|last| last.issuer.clone()).filter(|issuer| issuer.is(jwt));
            known.unwrap_or_else(|| Arc::new(Issuer::new(jwt.clone())))
        });
        let metadata = listen.jwt.as_ref().and_then(|jwt| {
            let mut url =
                Url::parse(&jwt.audience).ok().filter(|it| matches!(it.scheme(), "https" | "http"))?;
            url.set_path(&format!(
                "/.well-known/oauth-protected-resource{}",
                url.path().trim_end_matches('/')
            ));
            Some(url)
        });
        Self { owners: owners.collect(), issuer, metadata, loaded, local_host: OnceLock::new() }
    }

    pub(super) fn listen(&self) -> &Listen {
        self.loaded.config.listen()
    }

    /// The protected resource metadata, if `path` is its place. At any other, a client would have to reject it.
    pub(super) fn metadata_at(&self, path: &str) -> Option<Value> {
        let jwt = self
            .listen()
            .jwt
            .as_ref()
            .filter(|_| self.metadata.as_ref().is_some_and(|it| it.path() == path))?;
        Some(json!({
            "resource": jwt.audience,
            "authorization_servers": [jwt.issuer],
            "bearer_methods_supported": ["header"],
        }))
    }

    /// A refusal with the challenge of RFC 6750, which names no error if no token was shown.
    fn challenge(&self, status: StatusCode, error: Option<&str>, cause: &str) -> Refusal {
        let error = error.map(|error| format!(r#", error="{error}""#)).unwrap_or_default();
        let metadata = self.metadata.as_ref().map(|url| format!(r#", resource_metadata="{url}""#));
        let challenge = format!(r#"Bearer realm="surecall"{error}{}"#, metadata.unwrap_or_default());
        Refusal::new(status, cause).header(header::WWW_AUTHENTICATE, &challenge)
    }

    fn invalid_token(&self) -> Refusal {
        self.challenge(StatusCode::UNAUTHORIZED, Some("invalid_token"), "the token is not valid")
    }

    /// Keeps web pages out. One can reach loopback under a name of its own, by DNS rebinding.
    pub(super) fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if !self.listen().authenticates() && !headers.get(header::HOST).is_some_and(|it| self.is_local(it)) {
            let cause = "without authentication, the Host must be localhost or a loopback address";
            return Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        }
        let is_welcome = |origin: &str| {
            self.listen().origins.iter().any(|listed| listed == origin)
                || Url::parse(origin).is_ok_and(|url| url.host().is_some_and(is_loopback))
        };
        match headers.get(header::ORIGIN) {
            Some(origin) if !origin.to_str().is_ok_and(is_welcome) => {
                Err(Refusal::new(StatusCode::FORBIDDEN, "this Origin is not in `origins` of [listen]"))
            }
            _ => Ok(()),
        }
    }

    fn is_local(&self, host: &HeaderValue) -> bool {
        if self.local_host.get().is_some_and(|known| **known == *host.as_bytes()) {
            return true;
        }
        let named = Authority::try_from(host.as_bytes()).ok().and_then(|it| Host::parse(it.host()).ok());
        let is_local = named.is_some_and(is_loopback);
        if is_local {
            self.local_host.get_or_init(|| host.as_bytes().into());
        }
        is_local
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<Identity, Refusal> {
        if !self.listen().authenticates() {
            return Ok(Identity::Local);
        }
        // A gateway before us may have gone by the other one.
        if headers.get_all(header::AUTHORIZATION).iter().nth(1).is_some() {
            let cause = "send only one `Authorization` header";
            return Err(self.challenge(StatusCode::BAD_REQUEST, Some("invalid_request"), cause));
        }
        let credential = headers::text(headers, &header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        let Some((_, token)) = credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            let cause = "send the agent's token as `Authorization: Bearer`";
            return Err(self.challenge(StatusCode::UNAUTHORIZED, None, cause));
        };
        // The time that a lookup takes can tell of the hash at most, and that does not give the token.
        let hash = hash(token.trim());
        match &self.issuer {
            Some(issuer) if !self.owners.contains_key(&hash) => {
                let agent = Box::pin(issuer.agent(token.trim())).await?;
                Ok(Identity::Jwt(issuer.clone(), agent.ok_or_else(|| self.invalid_token())?))
            }
            _ => Ok(Identity::Token(hash)),
        }
    }

    /// Lets `identity` in at the server called `name`, or with no name at the only one.
    pub(super) fn admit(&self, identity: Identity, name: &str) -> Result<Visitor<'_>, Refusal> {
        let listen = self.listen();
        let known = match &identity {
            Identity::Local => (!listen.authenticates()).then_some((None, &None)),
            Identity::Token(hash) => {
                self.owners.get(hash).map(|name| (Some(name), &listen.agents[&**name].tools))
            }
            Identity::Jwt(issuer, _) if !self.issuer.as_ref().is_some_and(|it| Arc::ptr_eq(it, issuer)) => {
                None
            }
            Identity::Jwt(_, name) => match listen.agents.get(&**name) {
                // The issuer must not be able to speak for an agent that has a token of its own.
                Some(agent) => agent.token_sha256.is_empty().then_some((Some(name), &agent.tools)),
                None => listen.jwt.as_ref().map(|jwt| (Some(name), &jwt.tools)),
            },
        };
        let (agent, access) = known.ok_or_else(|| self.invalid_token())?;
        let upstream = match name {
            "" => self.loaded.only(),
            _ => self.loaded.servers.get(&*decoded(name)),
        };
        let Some(upstream) = upstream else {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such server; each is at /NAME/mcp"));
        };
        let tools = access.as_ref().map_or(Some(&Tools::All), |access| access.get(upstream.server.name()));
        let tools = tools.ok_or_else(|| {
            self.challenge(StatusCode::FORBIDDEN, None, "this server is closed to this agent")
        })?;
        Ok(Visitor { agent: agent.cloned(), identity, upstream, tools, max_sessions: listen.max_sessions() })
    }
}

fn decoded(segment: &str) -> Cow<'_, str> {
    if !segment.contains('%') {
        return segment.into();
    }
    let escaped = segment.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(name, _)| name).collect::<String>().into()
}

fn hash(token: &str) -> TokenHash {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, token.as_bytes()).as_ref());
    TokenHash(hash)
}

/// Prints a new token for `agent`, and what the config keeps of it.
pub(in crate::proxy) fn print_new_token(agent: &str) -> std::io::Result<()> {
    let token = format!("sc_{}", random_id());
    let (agent, hash) = (toml_edit::Key::new(agent), hex::encode(hash(&token).0));
    output::line(format_args!(
        "The agent's token. It is not stored, and is not shown again:\n\n{token}\n\n\
         For the config:\n\n[listen.agents.{agent}]\ntoken_sha256 = [\"{hash}\"]"
    ))
}
