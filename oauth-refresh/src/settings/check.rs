//! Settings that cannot work, or would put a secret at risk.

use surecall_health_core::Token;
use url::Url;

use super::{Flow, OAuth, Resource};
use crate::{Error, reach::require_secure};

impl OAuth {
    pub(crate) fn check(&self, server: &Url) -> Result<(), Error> {
        self.check_together()?;
        self.check_urls()?;
        let has_secrets = self.flow == Flow::ClientCredentials || self.has_first_tokens();
        if has_secrets { require_secure(server) } else { Ok(()) }
    }

    fn check_together(&self) -> Result<(), Error> {
        let (has_secret, has_key) = (self.client_secret.is_some(), self.private_key.is_some());
        let is_machine = self.flow == Flow::ClientCredentials;
        let has_client = self.client_id.is_some() || self.client_metadata_url.is_some();
        // Otherwise the server's metadata decides who is asked for tokens.
        let is_pinned = self.token_url.is_some() || self.issuer.is_some();
        let faults = [
            (has_secret && has_key, "give a client secret or a private key, not both"),
            (
                (has_secret && self.client_id.is_none()) || (has_key && !has_client),
                "a client secret or private key needs a `client_id`",
            ),
            (
                is_machine && !has_secret && !has_key,
                "client credentials need a client secret or a private key",
            ),
            (is_machine && self.refresh_token.is_some(), "client credentials take no refresh token"),
            (
                self.refresh_token.is_some() && !has_client,
                "a refresh token needs the `client_id` that it was issued to",
            ),
            (
                self.refresh_token.is_some() && !is_pinned,
                "a refresh token needs a `token_url` or an `issuer`, so that it goes nowhere else",
            ),
            (
                has_secret && !is_pinned,
                "a client secret needs a `token_url` or an `issuer`, so that it goes nowhere else",
            ),
            (
                self.authorize_url.is_some() && self.token_url.is_none(),
                "an `authorize_url` needs a `token_url`",
            ),
            (
                self.access_token.as_ref().is_some_and(|it| Token::bearer(it.secret()).is_none()),
                "the access token has characters that a header cannot carry",
            ),
        ];
        faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(Error::settings(fault)))
    }

    fn check_urls(&self) -> Result<(), Error> {
        let endpoints = [
            ("authorize_url", self.authorize_url.as_ref().map(Url::as_str)),
            ("token_url", self.token_url.as_ref().map(Url::as_str)),
            ("client_metadata_url", self.client_metadata_url.as_ref().map(Url::as_str)),
            ("redirect_url", self.redirect_url.as_deref()),
            ("issuer", self.issuer.as_deref()),
        ];
        for (key, text) in endpoints {
            text.map_or(Ok(()), |text| require_secure(&absolute(key, text)?))?;
        }
        // It need not be a URI: it is the user's own word, and some issuers take an application's id.
        if matches!(&self.resource, Resource::Named(name) if matches!(name.trim(), "" | "false" | "true")) {
            return Err(Error::settings("`resource` takes the server's identifier, or false without quotes"));
        }
        if self.issuer.as_ref().is_some_and(|it| it.contains('?') || it.contains("/.well-known/")) {
            return Err(Error::settings(
                "`issuer` takes the authorization server's name, with no query and no /.well-known/ part",
            ));
        }
        if self.client_metadata_url.as_ref().is_some_and(|it| it.scheme() != "https" || it.path() == "/") {
            return Err(Error::settings(
                "`client_metadata_url` must be HTTPS and have a path, as in https://app.example/client.json",
            ));
        }
        Ok(())
    }
}

/// OAuth allows a fragment in none of its URLs.
fn absolute(key: &str, text: &str) -> Result<Url, Error> {
    match Url::parse(text) {
        Ok(url) if url.fragment().is_none() => Ok(url),
        Ok(_) => Err(Error::settings(format!("`{key}` must have no #fragment"))),
        Err(error) => Err(Error::settings(format!("`{key}` is not a URL: {error}"))),
    }
}
