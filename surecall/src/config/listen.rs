//! `[listen]`: how `surecall proxy --listen` serves, and whom.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    time::Duration,
};

use serde::Deserialize;
use url::Url;

use super::{
    Config,
    values::{Size, Span},
};
use crate::{Error, error::suggest};

/// How the proxy serves HTTP.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Listen {
    /// The agents, by name.
    #[serde(default)]
    pub agents: BTreeMap<String, Agent>,
    /// Lets agents in with a JWT.
    pub jwt: Option<Jwt>,
    /// The web origins whose pages may send requests, such as `"https://app.example"`.
    #[serde(default)]
    pub origins: Vec<String>,
    /// The most open connections. The default is 4096.
    max_connections: Option<NonZeroU32>,
    /// The most requests in flight. The default is 2048.
    max_calls: Option<NonZeroU32>,
    /// The most sessions of one agent. The default is 1024.
    max_sessions: Option<NonZeroU32>,
    /// The largest request body. The default is the server's `max_message_size`.
    max_body: Option<Size>,
    /// How long a client may take to send a body, or go without reading. The default is "60s".
    client_timeout: Option<Span>,
    /// How long an unused session lasts. The default is "30m".
    session_idle: Option<Span>,
    /// How long the calls in flight get after SIGTERM. The default is "25s".
    drain: Option<Span>,
}

/// One agent.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Agent {
    /// The SHA-256 of each of its tokens, from `surecall proxy --new-token`. With none, it needs a JWT.
    #[serde(default)]
    pub token_sha256: Vec<TokenHash>,
    /// What it may call, by server. The default is every tool of every server.
    pub tools: Option<Access>,
}

/// The issuer whose JWTs name agents.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Jwt {
    /// What `iss` must be.
    pub issuer: String,
    /// What `aud` must hold.
    pub audience: String,
    /// Where the keys are. The default is the `jwks_uri` in the issuer's OpenID configuration.
    pub jwks_url: Option<String>,
    /// The claim that names the agent. The default is "sub".
    pub agent_claim: Option<String>,
    /// What an agent with no table of its own may call. The default is every tool of every server.
    pub tools: Option<Access>,
}

/// The tools that an agent may call, by server. A server that is left out is closed to it.
pub type Access = BTreeMap<String, Tools>;

/// "all", or a list of names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", expecting = "the tools are \"all\" or a list of names")]
pub enum Tools {
    /// Every tool.
    All,
    /// These.
    #[serde(untagged)]
    Named(BTreeSet<String>),
}

impl Tools {
    /// Whether `tool` is among them.
    pub fn contains(&self, tool: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(tool),
        }
    }
}

/// The SHA-256 of a token, as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct TokenHash(pub [u8; 32]);

impl TryFrom<String> for TokenHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digit = |char: char| u8::try_from(char.to_digit(16)?).ok();
        let digits: Vec<_> = text.trim().chars().map(digit).collect::<Option<_>>().unwrap_or_default();
        let bytes: Vec<_> = digits.chunks_exact(2).map(|pair| pair[0] << 4 | pair[1]).collect();
        bytes.try_into().ok().filter(|_| digits.len() == 64).map(Self).ok_or(
            "this takes a token's SHA-256 in hex, not the token; `surecall proxy --new-token AGENT` makes both",
        )
    }
}

impl Listen {
    /// Whether a caller needs a credential.
    pub fn authenticates(&self) -> bool {
        self.jwt.is_some() || !self.agents.is_empty()
    }

    /// The most open connections.
    pub fn max_connections(&self) -> usize {
        count(self.max_connections, 4096)
    }

    /// The most requests in flight.
    pub fn max_calls(&self) -> usize {
        count(self.max_calls, 2048)
    }

    /// The most sessions of one agent.
    pub fn max_sessions(&self) -> usize {
        count(self.max_sessions, 1024)
    }

    /// The largest request body, in bytes, whatever the server would take.
    pub fn max_body(&self) -> usize {
        self.max_body.map_or(usize::MAX, |size| size.0)
    }

    /// How long a client may take to send a body, or go without reading.
    pub fn client_timeout(&self) -> Duration {
        self.client_timeout.map_or(Duration::from_secs(60), |span| span.0)
    }

    /// How long an unused session lasts.
    pub fn session_idle(&self) -> Duration {
        self.session_idle.map_or(Duration::from_secs(30 * 60), |span| span.0)
    }

    /// How long the calls in flight get after SIGTERM.
    pub fn drain(&self) -> Duration {
        self.drain.map_or(Duration::from_secs(25), |span| span.0)
    }

    /// Reports the settings that contradict each other, or name a server that is not among `servers`.
    pub fn check(&self, servers: &[&str]) -> Result<(), Error> {
        let refuse = |problem: String| Err(Error::Config(format!("[listen]: {problem}")));
        let mut owners = BTreeMap::new();
        for (name, agent) in &self.agents {
            if agent.token_sha256.is_empty() && self.jwt.is_none() {
                return refuse(format!("agent `{name}` has no `token_sha256`, and there is no [listen.jwt]"));
            }
            if let Some(other) = agent.token_sha256.iter().find_map(|hash| owners.insert(hash.0, name)) {
                return refuse(format!("`{other}` and `{name}` have the same token; each needs its own"));
            }
        }
        let access = self.agents.values().map(|it| &it.tools).chain(self.jwt.iter().map(|it| &it.tools));
        if let Some(name) = access.flatten().flat_map(Access::keys).find(|it| !servers.contains(&it.as_str()))
        {
            return refuse(format!(
                "`tools` names no server `{name}`{}",
                suggest(name, servers.iter().copied())
            ));
        }
        let is_origin =
            |text: &str| Url::parse(text).is_ok_and(|it| it.origin().ascii_serialization() == text);
        if let Some(origin) = self.origins.iter().find(|it| !is_origin(it)) {
            return refuse(format!("`{origin}` is not an origin such as \"https://app.example\""));
        }
        match self.jwt.as_ref().map(|jwt| jwt.jwks_url.as_ref().unwrap_or(&jwt.issuer)) {
            Some(url) if !Jwt::is_safe_source(url) => {
                refuse("the issuer's keys must be at an https URL".into())
            }
            _ => Ok(()),
        }
    }
}

impl Jwt {
    /// The tokens that `issuer` signs for `audience`, with all else as it is by default.
    pub fn new(issuer: impl Into<String>, audience: impl Into<String>) -> Self {
        Self {
            issuer: issuer.into(),
            audience: audience.into(),
            jwks_url: None,
            agent_claim: None,
            tools: None,
        }
    }

    /// Whether keys from `url` cannot have been swapped on the way.
    pub fn is_safe_source(url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| {
            url.scheme() == "https"
                || (url.scheme() == "http" && url.host().is_some_and(surecall_health_core::is_loopback))
        })
    }
}

fn count(set: Option<NonZeroU32>, default: usize) -> usize {
    set.and_then(|count| count.get().try_into().ok()).unwrap_or(default)
}

impl Config {
    /// The `[listen]` table.
    pub fn listen(&self) -> &Listen {
        &self.file.listen
    }
}
