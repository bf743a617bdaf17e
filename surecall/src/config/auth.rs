//! `[servers.NAME.oauth]` and `bearer_token_env`.

use std::path::Path;

use serde::Deserialize;

use super::{
    Config, read_text,
    server::{Server, set},
    values::variable,
};
use crate::{
    Builder, Error,
    auth::{self, ClientAuth, Flow, PrivateKey},
};

/// How tokens are come by. Whatever is left out is discovered.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct OAuth {
    /// "authorization_code", the default, where a person signs in; or "client_credentials".
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<String>", extend("enum" = ["authorization_code", "client_credentials"]))
    )]
    flow: Option<Flow>,
    /// The only authorization server to trust.
    issuer: Option<String>,
    /// The only endpoint to ask for tokens.
    token_url: Option<String>,
    /// Where a person signs in. With `token_url`, it takes the place of discovery.
    authorize_url: Option<String>,
    /// The redirect that the client is registered with. The default is a free port on 127.0.0.1.
    redirect_url: Option<String>,
    /// The id of a client that is registered already.
    client_id: Option<String>,
    /// The variable that holds the client's secret. It needs `issuer` or `token_url`.
    client_secret_env: Option<String>,
    /// Where that secret goes: "basic" or "post". The default follows the metadata, else is "basic".
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>", extend("enum" = ["basic", "post"])))]
    client_auth: Option<ClientAuth>,
    /// The URL of a client ID metadata document, which is the client's id wherever those are supported.
    client_metadata_url: Option<String>,
    /// The PEM file with the client's private key, in place of a secret.
    private_key_file: Option<String>,
    /// The variable that holds that PEM text, in place of a file.
    private_key_env: Option<String>,
    /// The key's `kid`.
    private_key_id: Option<String>,
    /// The signing algorithm, such as "PS256". The default suits the key.
    private_key_algorithm: Option<String>,
    /// The scopes to ask for. The default is those that the server suggests.
    scope: Option<Scope>,
    /// The resource indicator, or false to send none. The default comes from the server.
    resource: Option<Resource>,
    /// Any name, to keep this sign-in apart from others to the same server.
    account: Option<String>,
    /// The variable with the first access token. What a refresh returns wins until the variable changes.
    access_token_env: Option<String>,
    /// The variable with the first refresh token.
    refresh_token_env: Option<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected scopes, as \"read write\" or [\"read\", \"write\"]")]
enum Scope {
    Spaced(String),
    Listed(Vec<String>),
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a URI, or false")]
enum Resource {
    Named(String),
    Sent(bool),
}

pub(super) fn apply(config: &Config, server: &Server, mut builder: Builder) -> Result<Builder, Error> {
    let entry = config.file.servers.iter().find(|(_, listed)| std::ptr::eq(*listed, server));
    builder.auth.login_name = entry.map(|(name, _)| name.clone());
    builder.auth.login_config = config
        .path()
        .map(|path| shown(path, std::env::current_dir().ok().as_deref(), std::env::home_dir().as_deref()));
    match (&server.oauth, &server.bearer_token_env) {
        (Some(_), Some(_)) => Err(Error::config("give it `oauth` or `bearer_token_env`, not both")),
        (Some(oauth), None) => Ok(builder.oauth(oauth.build(config)?)),
        (None, Some(name)) => {
            let token = variable("bearer_token_env", name)?;
            Ok(builder.bearer_token(token.strip_prefix("Bearer ").unwrap_or(&token)))
        }
        (None, None) => Ok(builder),
    }
}

/// The file as a person would type it. Verdicts are logged, so never as an absolute path.
fn shown(file: &Path, here: Option<&Path>, home: Option<&Path>) -> String {
    let under = |folder: Option<&Path>| file.strip_prefix(folder.filter(|it| it.parent().is_some())?).ok();
    match (under(here), under(home)) {
        (Some(relative), _) => relative.display().to_string(),
        (_, Some(relative)) => format!("~/{}", relative.display()),
        _ => file.file_name().unwrap_or_default().display().to_string(),
    }
}

impl OAuth {
    fn build(&self, config: &Config) -> Result<auth::OAuth, Error> {
        use auth::OAuth;
        let secret = |key, name: &Option<String>| name.as_ref().map(|name| variable(key, name)).transpose();
        let url = |key, text: &Option<String>| {
            let url = text.as_deref().map(str::parse).transpose();
            url.map_err(|error| Error::config(format!("`{key}` is not a URL: {error}")))
        };
        let scope = self.scope.as_ref().map(|scope| match scope {
            Scope::Spaced(scopes) => scopes.clone(),
            Scope::Listed(scopes) => scopes.join(" "),
        });
        let resource = match &self.resource {
            Some(Resource::Named(resource)) => auth::Resource::Named(resource.clone()),
            Some(Resource::Sent(false)) => auth::Resource::Omitted,
            Some(Resource::Sent(true)) | None => auth::Resource::Discovered,
        };

        let mut oauth = OAuth::new().flow(self.flow.unwrap_or_default()).resource(resource);
        oauth = set(oauth, scope, OAuth::scope);
        oauth = set(oauth, self.issuer.as_deref().map(str::trim), OAuth::issuer);
        oauth = set(oauth, self.account.as_ref(), OAuth::account);
        oauth = set(oauth, self.client_id.as_deref().map(str::trim), OAuth::client_id);
        oauth = set(oauth, self.client_auth, OAuth::client_auth);
        oauth = set(oauth, self.private_key(config)?, OAuth::private_key);
        oauth = set(oauth, url("token_url", &self.token_url)?, OAuth::token_url);
        oauth = set(oauth, url("authorize_url", &self.authorize_url)?, OAuth::authorize_url);
        oauth = set(oauth, self.redirect_url.as_deref().map(str::trim), OAuth::redirect_url);
        oauth =
            set(oauth, url("client_metadata_url", &self.client_metadata_url)?, OAuth::client_metadata_url);
        oauth = set(oauth, secret("client_secret_env", &self.client_secret_env)?, OAuth::client_secret);
        oauth = set(oauth, secret("access_token_env", &self.access_token_env)?, OAuth::access_token);
        Ok(set(oauth, secret("refresh_token_env", &self.refresh_token_env)?, OAuth::refresh_token))
    }

    fn private_key(&self, config: &Config) -> Result<Option<PrivateKey>, Error> {
        let pem = match (&self.private_key_file, &self.private_key_env) {
            (Some(file), None) if file.contains("PRIVATE KEY") => {
                return Err(Error::config("`private_key_file` takes the name of a file, not the key"));
            }
            (Some(file), None) => read_text(&config.resolve(file))?,
            (None, Some(name)) => variable("private_key_env", name)?,
            (None, None) if self.private_key_id.is_none() && self.private_key_algorithm.is_none() => {
                return Ok(None);
            }
            _ => {
                return Err(Error::config("give the key as one of `private_key_file` and `private_key_env`"));
            }
        };
        let key = PrivateKey::from_pem(&pem).and_then(|key| match &self.private_key_algorithm {
            Some(algorithm) => key.algorithm(algorithm),
            None => Ok(key),
        });
        Ok(Some(set(key.map_err(Error::config)?, self.private_key_id.as_ref(), PrivateKey::id)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_command_names_no_absolute_path() {
        for (file, here, expected) in [
            ("/home/ada/bot/surecall.toml", "/home/ada/bot", "surecall.toml"),
            ("/home/ada/bot/surecall.toml", "/", "~/bot/surecall.toml"),
            ("/srv/bot/prod.toml", "/srv", "bot/prod.toml"),
            ("/srv/bot/prod.toml", "/", "prod.toml"),
        ] {
            assert_eq!(shown(file.as_ref(), Some(here.as_ref()), Some("/home/ada".as_ref())), expected);
        }
    }
}
