//! What goes wrong in getting a token.

use std::{fmt, time::Duration};

use surecall_health_core::text::one_line;

use crate::StoreError;

/// Why credentials could not be set up, renewed or signed in. The text holds no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are incomplete, or do not fit the server.
    #[error("{0}")]
    Settings(String),
    /// An endpoint gave no usable answer. The same request may work later.
    #[error("{problem}")]
    #[non_exhaustive]
    Unavailable {
        /// What happened.
        problem: String,
        /// How long it asked to be left alone.
        retry_after: Option<Duration>,
        /// The error underneath.
        source: Option<Box<dyn std::error::Error + Send + Sync>>,
    },
    /// The authorization server said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Metadata or a redirect failed a check, so nothing more was sent.
    #[error("{0}")]
    Untrusted(String),
    /// Another sign-in to the same server is under way.
    #[error("another sign-in to this server is under way; finish or end that one first")]
    SignInUnderWay,
    /// The redirect's port could not be opened.
    #[error("cannot listen for the redirect ({0}); free the port of `redirect_url`, or choose another")]
    Listen(#[source] std::io::Error),
    /// The credential store failed.
    #[error("the credentials cannot be read or saved: {0}")]
    Store(#[from] StoreError),
}

impl Error {
    pub(crate) fn unavailable(problem: impl Into<String>) -> Self {
        Self::Unavailable { problem: problem.into(), retry_after: None, source: None }
    }

    /// Names the innermost cause too, such as a certificate that is not trusted.
    pub(crate) fn caused(problem: String, error: impl std::error::Error + Send + Sync + 'static) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| (*cause).source());
        let problem = format!("{problem} ({})", one_line(&causes.last().unwrap_or(&error).to_string()));
        Self::Unavailable { problem, retry_after: None, source: Some(error.into()) }
    }

    pub(crate) fn settings(problem: impl Into<String>) -> Self {
        Self::Settings(problem.into())
    }

    pub(crate) fn untrusted(problem: impl Into<String>) -> Self {
        Self::Untrusted(problem.into())
    }
}

/// An OAuth error reply.
#[derive(Clone, thiserror::Error)]
#[error("the authorization server refused with `{code}`{}", self.hint())]
pub struct Refusal {
    code: String,
    description: Option<String>,
}

impl Refusal {
    pub(crate) fn new(code: &str, description: Option<&str>) -> Self {
        // Anything but a plain name may be an echo of what was sent.
        let is_name = code.len() <= 40 && code.chars().all(|it| it.is_ascii_lowercase() || it == '_');
        Self {
            code: if is_name { code } else { "error" }.to_owned(),
            description: description.or((!is_name).then_some(code)).map(one_line),
        }
    }

    /// The error code, such as `invalid_grant`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The server's own words, as one line. They may quote a token: show them, and do not log them.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    pub(crate) fn is_about_scope(&self) -> bool {
        self.code == "invalid_scope" || self.blames("scope")
    }

    fn blames(&self, parameter: &str) -> bool {
        self.code == "invalid_request" && self.description().is_some_and(|it| it.contains(parameter))
    }

    fn hint(&self) -> &'static str {
        if self.code == "invalid_target" || self.blames("resource") {
            " (it does not take this `resource`: name another, or leave it out with `resource = false`)"
        } else if matches!(self.code(), "invalid_client" | "unauthorized_client") {
            " (check the client's id, its secret or key, and `client_auth`)"
        } else {
            ""
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refusal").field("code", &self.code).finish_non_exhaustive()
    }
}
