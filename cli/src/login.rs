//! `surecall login` and `surecall logout`.

use std::{io::Write, time::Duration};

use serde_json::json;
use surecall::{
    Surecall,
    auth::{AuthError, PendingSignIn, SignIn, SignedIn, SignedOut},
    health::text,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use url::Url;

use crate::{
    exit::{Exit, Failure},
    options::{ConfigFile, Format, Target},
    output,
};

/// Calls wait while a sign-in is under way, so a forgotten one must end.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const MOST_PASTED_BYTES: u64 = 1 << 20;

/// Which server to sign in to or out of.
#[derive(Debug, clap::Args)]
struct Server {
    /// The server's name in the config, or its URL
    #[arg(value_name = "SERVER", group = "which")]
    name: Option<String>,
    /// The server in the config, if it has several
    #[arg(long, value_name = "NAME", group = "which")]
    server: Option<String>,
    /// An MCP server on HTTP, with no config
    #[arg(long, group = "which")]
    url: Option<String>,
    #[command(flatten)]
    file: ConfigFile,
}

impl Server {
    fn build(self) -> Result<Surecall, Failure> {
        let Self { mut name, server, url, file } = self;
        let url = url.or(name.take_if(|name| name.contains("://")));
        let target = Target { file, server: server.or(name), url, command: Vec::new() };
        Ok(target.builder(&target.load()?)?.build()?)
    }
}

/// Sign in to a server
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  surecall login desk
  surecall login desk --scope tickets:write
  surecall login --url https://desk.example/mcp --no-browser")]
pub(crate) struct LoginArgs {
    #[command(flatten)]
    server: Server,
    /// Ask for these scopes as well as those of the last sign-in
    #[arg(long, value_name = "SCOPES", allow_hyphen_values = true)]
    scope: Vec<String>,
    /// Only print the link, to open it on any machine
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    format: Format,
}

impl LoginArgs {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let server = self.server.build()?;
        let request = self.scope.into_iter().fold(SignIn::new(), SignIn::scope);
        let pending = server.sign_in(request).await.map_err(failure)?;
        say(&format!(
            "Open this link to sign in:\n\n  {}\n\nIf the browser is on another machine, it ends on a page that \
             does not load. Paste that page's address here.",
            pending.url()
        ));
        if !self.no_browser {
            open_browser(pending.url().to_string());
        }
        let redirect = tokio::select! {
            redirect = pending.redirected() => redirect,
            redirect = pasted(&pending) => redirect,
            () = tokio::time::sleep(PATIENCE) => {
                return Err(Failure::failed("nobody signed in within 10 minutes; run the command again"));
            }
        };
        let SignedIn { scope, expires_at, renews, .. } = pending.finish(&redirect).await.map_err(failure)?;

        if self.format.json {
            output::json(
                &json!({"server": server.name(), "scope": scope, "expires_at": expires_at, "renews": renews}),
            )?;
            return Ok(Exit::Success);
        }
        let lasts = match (renews, expires_at) {
            (true, _) => "until it is revoked: the token is refreshed as needed".into(),
            (false, Some(end)) => format!("until {}: the server gave no refresh token", output::time(end)),
            (false, None) => "until the server ends it".into(),
        };
        let fields =
            [("signed in to", Some(server.name().to_owned())), ("scope", scope), ("lasts", Some(lasts))];
        output::fields(fields.into_iter().filter_map(|(label, value)| Some((label, value?))))?;
        Ok(Exit::Success)
    }
}

/// Forget a sign-in, and revoke its tokens
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall logout desk")]
pub(crate) struct LogoutArgs {
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

impl LogoutArgs {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let server = self.server.build()?;
        let name = text::one_line(server.name());
        let (tokens, sentence) = match server.sign_out().await.map_err(failure)? {
            SignedOut::Already => ("none", format!("Nobody was signed in to {name}.")),
            SignedOut::Revoked => ("revoked", format!("Signed out of {name}, and the tokens are revoked.")),
            SignedOut::Forgotten => (
                "forgotten",
                format!(
                    "Signed out of {name}. The tokens are forgotten here, but their issuer did not revoke them."
                ),
            ),
        };
        if self.format.json {
            output::json(&json!({"server": server.name(), "tokens": tokens}))?;
        } else {
            output::line(sentence)?;
        }
        Ok(Exit::Success)
    }
}

/// A text browser keeps its thread until the person is done, and the redirect must be served meanwhile.
fn open_browser(link: String) {
    std::thread::spawn(move || {
        if webbrowser::open(&link).is_err() {
            say("No browser could be started here.");
        }
    });
}

/// The first line of standard input that is this sign-in's redirect. Without one, the browser may yet come.
async fn pasted(pending: &PendingSignIn) -> Url {
    let mut lines = BufReader::new(tokio::io::stdin().take(MOST_PASTED_BYTES)).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_matches(|char: char| char.is_whitespace() || "\u{feff}\"'<>".contains(char));
        // Address bars hide the scheme.
        match Url::parse(line).or_else(|_| Url::parse(&format!("http://{line}"))) {
            Ok(url) if pending.owns(&url) && url.query_pairs().all(|(key, _)| key != "code_challenge") => {
                return url;
            }
            _ if line.is_empty() => {}
            _ => say(
                "That is not where this sign-in ended. Paste the whole address, with its `code` and `state`.",
            ),
        }
    }
    std::future::pending().await
}

/// Prompts go to standard error, which leaves standard output to the result.
fn say(prompt: &str) {
    // There is nobody to prompt if it is closed.
    let _ = writeln!(std::io::stderr(), "{prompt}");
}

fn failure(error: AuthError) -> Failure {
    match &error {
        AuthError::Settings(_) => Failure::usage(error),
        AuthError::Refused(refusal) => Failure::failed(
            refusal.description().map_or(error.to_string(), |said| format!("{error}: {said}")),
        ),
        _ => Failure::failed(error),
    }
}
