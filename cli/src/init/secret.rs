//! Picks out the words of a command, and the URLs, that must not be copied.
//!
//! A false alarm costs nothing: the word stays in the client's config, and works from there.

use std::sync::LazyLock;

use regex::Regex;

/// An option whose value is likely a secret.
static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(-[pktHu]|--?[\w.-]*(?i:key|token|secret|pass|pwd|auth|cred|bearer|header|cookie|pat\b|dsn|conn|user)[\w.-]*)$",
    )
});

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
          \$\{                                  # a variable, which only the client can fill in
        | ://[^/]*@ | ://.*[?\#] | \w:\S+@       # a user, a password or a query in an address
        | (?i:key|token|secret|pass|pwd|auth|cred|bearer|cookie)[\w-]*["']?\s*[=:\s]\s*\S
        | ^\w+=. | ^(-e|--env=)\w+=.             # an environment variable
        | ^-p\S                                 # a password in the manner of mysql
        | \b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf)[-_]\w
        | [[:xdigit:]]{8}-[[:xdigit:]]{4}-       # a UUID
        | [[:alnum:]]{21} | [[:alpha:]]\d[[:alnum:]]{10} | [[:alnum:]]{10}\d[[:alpha:]]
        "#,
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Whether `word`, which follows `before` in a command, has to stay in the client's config.
pub(super) fn must_stay(before: &str, word: &str) -> bool {
    let inline = word.split_once('=').is_some_and(|(option, _)| OPTION.is_match(option));
    inline || OPTION.is_match(before) || WORD.is_match(word)
}

#[cfg(test)]
mod tests {
    use super::must_stay;

    #[test]
    fn secrets_stay_and_plain_words_are_copied() {
        for (before, word, stays) in [
            ("--api-key", "hunter2", true),
            ("", "--access-token=hunter2", true),
            ("-e", "SLACK=hunter2", true),
            ("", "Authorization: Bearer hunter2", true),
            ("", r#"{"apiKey":"hunter2"}"#, true),
            ("", "postgresql://ann:hunter2@db/shop", true),
            ("", "Server=db;Password=hunter2", true),
            ("", "https://mcp.example/mcp?k=hunter2", true),
            ("", "https://mcp.example/s/Zm9vYmFyMTIzNDU2Nzg5MA/mcp", true),
            ("", "https://mcp.example/0b6e3a52-1c1d-4a5e-9d57-3f1f6f1f0c11/mcp", true),
            ("", "-phunter2", true),
            ("", "sk-live-abc", true),
            ("", "${workspaceFolder}", true),
            ("-y", "@modelcontextprotocol/server-filesystem@2026.8.31", false),
            ("--path", "/home/ann/notes", false),
            ("", "--api-key", false),
            ("", "https://mcp.example/v1/mcp", false),
        ] {
            assert_eq!(must_stay(before, word), stays, "{before} {word}");
        }
    }
}
