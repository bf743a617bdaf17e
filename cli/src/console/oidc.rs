//! OpenID Connect: the code flow, with PKCE, `state` and a nonce.

use std::{collections::HashMap, time::Duration};

use http::StatusCode;
use oauth2::PkceCodeChallenge;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use surecall::{
    config::{Config, console::Oidc, listen::Jwt},
    health::text::one_line,
};
use tokio::sync::OnceCell;
use tower::BoxError;
use url::{Url, form_urlencoded::byte_serialize};

use super::{
    session::{Sealed, Session, random, same},
    view::Problem,
};
use crate::{
    exit::Failure,
    proxy::http::jwt::{Issuer, document},
};

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Provider {
    settings: Oidc,
    client_secret: Option<String>,
    redirect_uri: String,
    keys: Issuer,
    endpoints: OnceCell<Endpoints>,
}

#[derive(Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
}

/// A sign-in that is under way. The browser that began it carries it.
#[derive(Serialize, Deserialize)]
pub(super) struct SignIn {
    state: String,
    nonce: String,
    verifier: String,
    /// The page that was asked for.
    path: String,
}

impl Sealed for SignIn {
    const KIND: &str = "sign-in";
    const LIFE: Duration = Duration::from_secs(10 * 60);
}

impl Provider {
    pub(super) fn new(settings: &Oidc, console: &Url) -> Result<Self, Failure> {
        Ok(Self {
            client_secret: settings.client_secret()?,
            redirect_uri: format!("{console}auth/callback"),
            keys: Issuer::new(settings.id_tokens()),
            endpoints: OnceCell::new(),
            settings: settings.clone(),
        })
    }

    pub(super) fn lets_operate(&self, groups: &[String]) -> bool {
        self.settings
            .operators
            .as_ref()
            .is_none_or(|operators| operators.iter().any(|it| groups.contains(it)))
    }

    /// Where to send a person who has asked for `path`, and what their browser must bring back.
    pub(super) async fn begin(&self, path: &str) -> Result<(Url, SignIn), Problem> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let sign_in =
            SignIn { state: random(), nonce: random(), verifier: verifier.into_secret(), path: path.into() };
        let scopes = self.settings.scopes.as_ref().map_or_else(|| "email profile".into(), |it| it.join(" "));
        let mut url = self.endpoints().await.map_err(unreachable)?.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", self.settings.client_id.as_str()),
            ("redirect_uri", self.redirect_uri.as_str()),
            ("scope", format!("openid {scopes}").trim_end()),
            ("state", sign_in.state.as_str()),
            ("nonce", sign_in.nonce.as_str()),
            ("code_challenge", challenge.as_str()),
            ("code_challenge_method", "S256"),
        ]);
        Ok((url, sign_in))
    }

    /// The session of the person whom the provider has sent back with `answer`, and the page they asked for.
    pub(super) async fn finish(
        &self,
        sign_in: Option<SignIn>,
        answer: &HashMap<String, String>,
        config: &Config,
    ) -> Result<(Session, String), Problem> {
        let sign_in = sign_in.filter(|it| answer.get("state").is_some_and(|state| same(state, &it.state)));
        let sign_in =
            sign_in.ok_or_else(|| refused("This sign-in took too long, or began in another browser."))?;
        let code = answer.get("code").ok_or_else(|| {
            let error = answer.get("error").map_or("no code", String::as_str);
            refused(format!("The identity provider did not sign you in ({}).", one_line(error)))
        })?;
        let token = self.id_token(code, &sign_in.verifier).await.map_err(unreachable)?;
        let is_ours = |claims: &Value| {
            claims["nonce"] == sign_in.nonce
                && claims.get("azp").is_none_or(|party| *party == self.settings.client_id)
        };
        let claims = self.keys.claims(&token).await.filter(is_ours);
        let claims = claims
            .ok_or_else(|| refused("The identity provider's ID token is not valid for this console."))?;
        Ok((self.session(&claims, config)?, sign_in.path))
    }

    fn session(&self, claims: &Value, config: &Config) -> Result<Session, Problem> {
        let Oidc { name_claim, groups_claim, groups: admitted, operators, .. } = &self.settings;
        let name_claim = name_claim.as_deref().unwrap_or("email");
        let name = claims[name_claim].as_str().filter(|name| !name.trim().is_empty());
        let name =
            name.ok_or_else(|| refused(format!("The ID token has no `{name_claim}`: check `name_claim`.")))?;
        // Rules name reviewers by this, and at some providers anyone can type any address.
        if name_claim == "email"
            && claims.get("email_verified").is_some_and(|it| *it != true && *it != "true")
        {
            return Err(refused("Your email address is not verified at the identity provider."));
        }

        let listed = &claims[groups_claim.as_deref().unwrap_or("groups")];
        let groups = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        let groups = groups.iter().filter_map(Value::as_str).map(String::from);
        // A person can be in more groups than a cookie has room for.
        let matters = |group: &String| {
            admitted.iter().chain(operators.iter().flatten()).any(|it| it == group)
                || config.has_reviewer_group(group)
        };
        let groups: Vec<_> = groups.filter(matters).collect();
        if !groups.iter().any(|group| admitted.contains(group)) {
            return Err(refused(format!(
                "{} is in none of the groups that may use this console.",
                one_line(name)
            )));
        }
        Ok(Session { name: name.into(), groups, csrf: random() })
    }

    async fn id_token(&self, code: &str, verifier: &str) -> Result<String, BoxError> {
        let (url, client_id) = (&self.endpoints().await?.token_endpoint, self.settings.client_id.as_str());
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        let client = if url.scheme() == "http" { client.no_proxy() } else { client };
        let mut request = client.user_agent("surecall").build()?.post(url.clone());
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", self.redirect_uri.as_str()),
        ];
        // A request may identify its client in only one way (RFC 6749, 2.3).
        match &self.client_secret {
            Some(secret) => {
                let [id, secret] =
                    [client_id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
                request = request.basic_auth(id, Some(secret));
            }
            None => form.push(("client_id", client_id)),
        }
        let reply: Value = request.form(&form).send().await?.json().await?;
        let error =
            || format!("it gave no ID token ({})", one_line(reply["error"].as_str().unwrap_or("no error")));
        Ok(reply["id_token"].as_str().ok_or_else(error)?.into())
    }

    async fn endpoints(&self) -> Result<&Endpoints, BoxError> {
        let issuer = &self.settings.issuer;
        let discover = || async {
            let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
            let found: Endpoints = serde_json::from_value(document(&url).await?)?;
            if found.issuer != *issuer {
                return Err(
                    format!("it calls itself `{}`; set `issuer` to that", one_line(&found.issuer)).into()
                );
            }
            let is_safe = |url: &Url| Jwt::is_safe_source(url.as_str());
            let safe = is_safe(&found.authorization_endpoint) && is_safe(&found.token_endpoint);
            safe.then_some(found).ok_or_else(|| BoxError::from("its endpoints are not https"))
        };
        self.endpoints.get_or_try_init(discover).await
    }
}

fn refused(why: impl Into<String>) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "You are not signed in", why)
}

/// The visitor is nobody yet, so the details go to the log.
fn unreachable(error: BoxError) -> Problem {
    tracing::warn!("the console's identity provider cannot be used: {error}");
    let advice = "The identity provider cannot be used. Try again; the console's log has the cause.";
    Problem::new(StatusCode::BAD_GATEWAY, "You are not signed in", advice)
}
