//! Tells an expired session from the other refusals, by the words that servers use.

use std::sync::LazyLock;

use regex::Regex;
use surecall_health_core::{HttpStatus, RpcError};

/// Whether a 400 or 404 says that the session is the trouble, and not an argument that is named like one.
pub(super) fn names_the_session(status: &HttpStatus) -> bool {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        let session = r"session(?:[ _-]?id)?";
        let before =
            r"invalid|unknown|expired|missing|no valid|no such|no active|no|bad|stale|unrecogni[sz]ed";
        let after = concat!(
            r"not[ _]?found|expired|invalid|unknown|terminated|closed|ended|timed out|no longer|",
            r"(?:not|\w+n't) (?:valid|exist|known|active|recogni[sz]ed|initiali[sz]ed)"
        );
        // The second is what the TypeScript SDK says after a restart.
        let whole = r"mcp-session-id|server not initialized";
        let pattern = format!(
            r"(?i-u)\b(?:{before})[ _](?:or \w+ )?(?:mcp[ -])?{session}\b|\b{session}(?:\b[ -~]{{0,60}}?\b|_)(?:{after})|for {session}\b|{whole}"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let words = match &status.error {
        Some(error) if error.code() == Some(RpcError::INVALID_PARAMS) => return false,
        Some(error) => error.message(),
        None => status.text.as_deref().unwrap_or_default().into(),
    };
    matches!(status.status, 400 | 404) && PHRASE.is_match(&words)
}
