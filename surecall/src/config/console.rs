//! `[console]`.

use std::net::SocketAddr;

use serde::Deserialize;
use url::Url;

use super::{Config, listen::Jwt, values::variable};
use crate::Error;

/// The fewest characters in the secret that sessions are signed with.
const SECRET_LENGTH: usize = 32;

/// How the console serves.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Console {
    /// Where people open it, such as `"https://review.example"`. Notifications link there.
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub url: Option<Url>,
    /// The address to serve on. The default is 127.0.0.1, on the port of a local `url`, else 7878.
    pub listen: Option<SocketAddr>,
    /// Signs people in with OpenID Connect. Without it the console is for this machine alone.
    pub oidc: Option<Oidc>,
}

/// The identity provider, and who may come in.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Oidc {
    /// The provider, exactly as its ID tokens name it.
    pub issuer: String,
    /// The console's client there. Its redirect URI is `url` followed by /auth/callback.
    pub client_id: String,
    /// The environment variable that holds the client's secret, if it has one.
    client_secret_env: Option<String>,
    /// The environment variable that holds a random secret, the same on every replica, to sign sessions.
    session_secret_env: String,
    /// The groups whose members may sign in.
    pub groups: Vec<String>,
    /// The groups whose members may resolve operations and close incidents. The default is `groups`.
    pub operators: Option<Vec<String>>,
    /// The scopes to ask for beside "openid". The default is ["email", "profile"].
    pub scopes: Option<Vec<String>>,
    /// The claim of the ID token that names a person. The default is "email".
    pub name_claim: Option<String>,
    /// The claim of the ID token that lists their groups. The default is "groups".
    pub groups_claim: Option<String>,
}

impl Oidc {
    /// The client's secret, from the environment.
    pub fn client_secret(&self) -> Result<Option<String>, Error> {
        self.client_secret_env.as_deref().map(|name| variable("client_secret_env", name)).transpose()
    }

    /// The secret that sessions are signed with, from the environment.
    pub fn session_secret(&self) -> Result<String, Error> {
        let secret = Some(variable("session_secret_env", &self.session_secret_env)?);
        secret.filter(|secret| secret.len() >= SECRET_LENGTH).ok_or_else(|| {
            Error::config("the console's session secret is too short; make one with `openssl rand -hex 32`")
        })
    }

    /// What an ID token must say of its issuer and audience.
    pub fn id_tokens(&self) -> Jwt {
        Jwt::new(self.issuer.clone(), self.client_id.clone())
    }
}

impl Config {
    /// The settings of the console, once they are checked.
    pub fn console(&self) -> Result<&Console, Error> {
        let console = &self.file.console;
        let is_origin =
            |url: &Url| url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization());
        let problem = match (&console.url, &console.oidc) {
            (Some(url), _) if !is_origin(url) => "`url` takes a scheme, a host and a port, and no path",
            (Some(url), _) if !Jwt::is_safe_source(url.as_str()) => {
                "`url` must be https, unless it is this machine"
            }
            (None, Some(_)) => "`oidc` needs `url`, where people open the console",
            (_, Some(oidc)) if !Jwt::is_safe_source(&oidc.issuer) => "`oidc.issuer` must be an https URL",
            (_, Some(oidc)) if oidc.groups.is_empty() => "`oidc.groups` must name who may sign in",
            _ => return Ok(console),
        };
        Err(Error::config(format!("[console]: {problem}")))
    }

    /// Whether `[reviewers]` has a group of this name.
    pub fn has_reviewer_group(&self, name: &str) -> bool {
        self.file.reviewers.0.contains_key(name)
    }
}
