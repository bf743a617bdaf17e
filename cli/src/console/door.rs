//! The ways in. Only a session cookie opens a page: no token of an agent is ever looked at.

use std::{collections::HashMap, io, sync::Arc};

use axum::{
    Form,
    extract::{FromRequest, FromRequestParts, Query, Request, State},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use http::{HeaderMap, Method, StatusCode, header::SET_COOKIE, request::Parts};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use surecall::{config::console::Oidc, gate::Reviewer};
use url::Url;

use super::{
    Console,
    oidc::{Provider, SignIn},
    session::{Session, random, same},
    view::Problem,
};
use crate::{
    exit::Failure,
    options::{Format, os_user},
    output,
};

pub(super) const OPEN_THE_LINK: &str = "Open the newest link that surecall has printed in its terminal.";

pub(super) enum Door {
    /// Whoever can read this process's output is its user. Each link works once, and is followed by a new one.
    Link {
        token: Mutex<String>,
        format: Format,
    },
    Oidc(Box<Provider>, Format),
}

impl Door {
    /// The door, and the secret that its sessions are signed with.
    pub(super) fn new(oidc: Option<&Oidc>, url: &Url, format: Format) -> Result<(Self, String), Failure> {
        Ok(match oidc {
            Some(oidc) => (Self::Oidc(Provider::new(oidc, url)?.into(), format), oidc.session_secret()?),
            None => (Self::Link { token: random().into(), format }, random()),
        })
    }

    /// Prints how to get in.
    pub(super) fn announce(&self, url: &Url) -> io::Result<()> {
        let (link, format) = match self {
            Self::Link { token, format } => (Some(format!("{url}auth/link?token={}", token.lock())), format),
            Self::Oidc(_, format) => (None, format),
        };
        match link {
            _ if format.json => output::line(json!({"url": url, "link": link})),
            Some(link) => {
                output::line(format_args!("Open the console with this link, which works once:\n  {link}"))
            }
            None => output::line(format_args!("The console is at {url}")),
        }
    }
}

/// The person behind a request. Anyone else is sent to sign in.
pub(super) struct Person {
    pub(super) console: Arc<Console>,
    pub(super) session: Session,
    /// The path and query that they asked for.
    pub(super) here: String,
}

impl Person {
    pub(super) fn reviewer(&self) -> Reviewer {
        let via = match self.console.door {
            Door::Link { .. } => "console link",
            Door::Oidc(..) => "oidc",
        };
        self.console.config.reviewer(&self.session.name).in_groups(&self.session.groups).via(via)
    }

    /// Whether they may resolve operations and close incidents.
    pub(super) fn is_operator(&self) -> bool {
        match &self.console.door {
            Door::Link { .. } => true,
            Door::Oidc(provider, _) => provider.lets_operate(&self.session.groups),
        }
    }

    /// Their name, if they may.
    pub(super) fn as_operator(&self) -> Result<String, Problem> {
        let name = self.is_operator().then(|| self.session.name.clone());
        name.ok_or_else(|| Problem::forbidden("Only the console's operators may do that."))
    }
}

impl FromRequestParts<Arc<Console>> for Person {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, console: &Arc<Console>) -> Result<Self, Response> {
        let here = request.uri.path_and_query().map_or("/", |it| it.as_str());
        if let Some(session) = console.cookies.get(&request.headers) {
            return Ok(Self { console: console.clone(), session, here: here.into() });
        }
        // A page that refreshes itself must not start sign-ins behind the person's back.
        let is_visit = request.method == Method::GET && !request.headers.contains_key("x-refresh");
        let advice = match &console.door {
            Door::Oidc(provider, _) if is_visit => {
                let begun = provider.begin(here).await;
                let sent = begun
                    .and_then(|(to, sign_in)| Ok(redirect(to.as_str(), [console.cookies.set(sign_in)?])));
                return Err(sent.into_response());
            }
            Door::Oidc(..) => {
                "Your session has ended, so nothing was changed. Open the console again to sign in."
            }
            Door::Link { .. } => OPEN_THE_LINK,
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, "Sign in", advice).into_response())
    }
}

/// A form that a person sent from one of the console's own pages.
pub(super) struct Posted<T>(pub(super) Person, pub(super) T);

impl<T: DeserializeOwned + Send> FromRequest<Arc<Console>> for Posted<T> {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        #[derive(Deserialize)]
        struct Guarded<T> {
            #[serde(default)]
            csrf: String,
            #[serde(flatten)]
            fields: T,
        }
        let (mut parts, body) = request.into_parts();
        let person = Person::from_request_parts(&mut parts, console).await?;
        let form = Form::<Guarded<T>>::from_request(Request::from_parts(parts, body), console).await;
        let problem = match form {
            Ok(Form(form)) if same(&form.csrf, &person.session.csrf) => return Ok(Self(person, form.fields)),
            Ok(_) => Problem::forbidden("That form is from another session. Load the page again."),
            Err(refused) => {
                Problem::new(refused.status(), "Nothing was changed", "That form cannot be read.")
            }
        };
        Err(problem.into_response())
    }
}

type Parameters = Query<HashMap<String, String>>;

pub(super) async fn link(
    State(console): State<Arc<Console>>,
    Query(query): Parameters,
) -> Result<Response, Problem> {
    let Door::Link { token, .. } = &console.door else { return Err(Problem::not_found("page")) };
    {
        let mut token = token.lock();
        if !query.get("token").is_some_and(|given| same(given, &token)) {
            let advice =
                "Each link works once. Open the newest one that surecall has printed in its terminal.";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "This link is spent", advice));
        }
        *token = random();
    }
    console.door.announce(&console.url).map_err(Problem::internal)?;
    let session = Session { name: os_user(), groups: Vec::new(), csrf: random() };
    Ok(redirect(console.url.path(), [console.cookies.set(session)?]))
}

pub(super) async fn callback(
    State(console): State<Arc<Console>>,
    Query(query): Parameters,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let Door::Oidc(provider, _) = &console.door else { return Err(Problem::not_found("page")) };
    let sign_in: Option<SignIn> = console.cookies.get(&headers);
    let (session, path) = provider.finish(sign_in, &query, &console.config).await?;
    // With the origin in front, no path can lead to another site.
    let page = format!("{}{}", console.url, path.trim_start_matches('/'));
    Ok(redirect(&page, [console.cookies.set(session)?, console.cookies.clear::<SignIn>()]))
}

#[derive(Deserialize)]
pub(super) struct Nothing {}

pub(super) async fn sign_out(Posted(person, _): Posted<Nothing>) -> Response {
    let page = Problem::new(StatusCode::OK, "Signed out", "You can close this tab.");
    ([(SET_COOKIE, person.console.cookies.clear::<Session>())], page).into_response()
}

fn redirect<const N: usize>(to: &str, cookies: [String; N]) -> Response {
    (AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie))), Redirect::to(to)).into_response()
}
