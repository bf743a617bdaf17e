//! Why a call has no token that works, in words that name the fix.

use std::time::Duration;

use surecall_health_core::{Code, Status, Verdict, text::visible};
use url::Url;

use crate::{Flow, OAuth};

const LONGEST_SCOPE: usize = 1000;

/// Why a call has no token that works, and what would give it one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Denial {
    /// `InvalidToken`, `InsufficientScope`, `Redirected`, `RefreshUnavailable` or `SignInPending`.
    pub code: Code,
    /// For a person, and fit for a log.
    pub cause: String,
    /// When another try may help.
    pub retry_after: Option<Duration>,
}

impl Denial {
    pub(crate) fn new(code: Code, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), retry_after: None }
    }

    pub(crate) fn signing_in() -> Self {
        let denial = Self::new(Code::SignInPending, "a person is signing in");
        Self { retry_after: Some(Duration::from_secs(10)), ..denial }
    }

    pub(crate) fn outage(problem: impl std::fmt::Display, retry_after: Duration) -> Self {
        let cause = format!("the token cannot be refreshed now, and the credentials are kept: {problem}");
        Self { retry_after: Some(retry_after), ..Self::new(Code::RefreshUnavailable, cause) }
    }

    /// The verdict of an attempt that the server turned away, with this as its cause.
    pub fn explain(self, mut attempt: Verdict) -> Verdict {
        // Doubt about a write outranks anything about its token.
        if attempt.status != Status::Uncertain && attempt.code != Some(self.code) {
            let mut verdict = Verdict::from(self);
            (verdict.attempts, verdict.delivery) = (attempt.attempts, attempt.delivery);
            (verdict.http_status, verdict.required_scope) = (attempt.http_status, attempt.required_scope);
            if verdict.layer == attempt.layer {
                verdict.layers = attempt.layers;
            }
            return verdict;
        }
        attempt.cause = Some(self.cause);
        attempt
    }
}

/// The verdict of a call that was not sent.
impl From<Denial> for Verdict {
    fn from(denial: Denial) -> Self {
        let mut verdict = Self::not_sent(denial.code, denial.cause);
        verdict.retry_after_ms = denial.retry_after.and_then(|wait| wait.as_millis().try_into().ok());
        verdict
    }
}

/// What a person does when the credentials fall short.
pub(crate) enum Remedy {
    /// Runs this command.
    Login(String),
    FixClient,
    ReplaceToken,
}

impl Remedy {
    pub(crate) fn of(server: &Url, settings: &OAuth) -> Self {
        if settings.flow == Flow::ClientCredentials {
            return Self::FixClient;
        }
        // A URL's query or password may be a secret.
        let is_plain =
            server.query().is_none() && server.username().is_empty() && server.password().is_none();
        let target = match &settings.login_name {
            Some(name) => quoted(name),
            None => format!("--url {}", if is_plain { quoted(server.as_str()) } else { "URL".into() }),
        };
        let config = settings.login_config.as_deref().map(|file| match file.strip_prefix("~/") {
            Some(in_home) => format!(" --config ~/{}", quoted(in_home)),
            None => format!(" --config {}", quoted(file)),
        });
        Self::Login(format!("surecall login {target}{}", config.unwrap_or_default()))
    }

    pub(crate) fn for_token(&self, code: Code, problem: &str) -> Denial {
        let problem =
            if code == Code::Redirected { format!("{problem}; if so,") } else { format!("{problem};") };
        let cause = match self {
            Self::Login(command) => format!("{problem} sign in with `{command}`"),
            Self::FixClient => format!("{problem} check the client's credentials"),
            Self::ReplaceToken => format!("{problem} check the configured bearer token"),
        };
        Denial::new(code, cause)
    }

    pub(crate) fn for_scope(&self, scope: Option<&str>) -> Denial {
        let scope = scope.and_then(shell_word).unwrap_or_else(|| "SCOPE".into());
        let fix = match self {
            Self::Login(command) => format!("grant it with `{command} --scope {scope}`"),
            Self::FixClient => format!("allow the client {scope}, and add that to its `scope` setting"),
            Self::ReplaceToken => format!("configure a bearer token that has {scope}"),
        };
        Denial::new(Code::InsufficientScope, format!("the token lacks a scope; {fix}"))
    }
}

/// A server's scopes as one argument. Those that some shell would act on even in quotes are left out.
fn shell_word(scope: &str) -> Option<String> {
    let is_inert = |char: char| char.is_ascii_alphanumeric() || " :./_-+=@,*#~?".contains(char);
    let is_fit = !scope.trim().is_empty() && scope.len() <= LONGEST_SCOPE && scope.chars().all(is_inert);
    is_fit.then(|| quoted(scope))
}

fn quoted(word: &str) -> String {
    shlex::try_quote(&visible(word)).expect("visible text has no NUL").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_stays_text_in_the_command() {
        let remedy = Remedy::of(&"https://desk.example/mcp".parse().unwrap(), &OAuth::new());
        for (scope, word) in [
            ("tickets:write", "tickets:write"),
            ("a:read b:*", "'a:read b:*'"),
            ("https://api.example/mail.send", "https://api.example/mail.send"),
            ("x'; echo hi; '", "SCOPE"),
            ("$(echo hi)", "SCOPE"),
            ("a`b", "SCOPE"),
            ("a & b", "SCOPE"),
            ("a\nb\u{1b}[2J", "SCOPE"),
            ("", "SCOPE"),
        ] {
            let command = format!("`surecall login --url https://desk.example/mcp --scope {word}`");
            assert!(remedy.for_scope(Some(scope)).cause.ends_with(&command), "{scope:?}");
        }
    }

    #[test]
    fn a_key_in_the_url_stays_out_of_the_command() {
        let remedy = Remedy::of(&"https://desk.example/mcp?key=hush".parse().unwrap(), &OAuth::new());
        assert_eq!(
            remedy.for_token(Code::InvalidToken, "no").cause,
            "no; sign in with `surecall login --url URL`"
        );
    }
}
