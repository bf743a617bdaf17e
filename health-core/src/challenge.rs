//! `WWW-Authenticate` challenges, read as servers really write them.

use std::{fmt, sync::LazyLock};

use http::{HeaderMap, header::WWW_AUTHENTICATE};
use regex::Regex;

/// The parameters of a challenge, in order.
///
/// A parser that keeps to RFC 9110 rejects the single quotes and missing commas that gateways send, and
/// then a missing scope passes for an expired token. This one takes every `name=value` that it finds.
///
/// ```
/// # use surecall_health_core::Challenge;
/// let challenge = Challenge::parse("Bearer error = 'insufficient_scope' scope=\"a b\"");
/// assert!(challenge.is_insufficient_scope());
/// assert_eq!(challenge.get("scope"), Some("a b"));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Challenge(Vec<(String, String)>);

impl Challenge {
    /// Reads a header's value. Several headers may be joined with commas.
    pub fn parse(header: &str) -> Self {
        static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"([A-Za-z0-9!#$%&*+.^_`|~-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^, \t]+))"#,
            )
            .expect("the pattern is valid")
        });
        let parameters = PARAMETER.captures_iter(header).map(|found| found.extract().1);
        parameters.map(|[name, value]| (name.to_owned(), unquote(value))).collect()
    }

    /// Reads every `WWW-Authenticate` header. Bytes that are not UTF-8 spoil only the value that holds them.
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        Self::parse(
            &values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(","),
        )
    }

    /// The first value of a parameter.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// Every value of a parameter.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Whether the token is good but lacks a scope.
    pub fn is_insufficient_scope(&self) -> bool {
        self.all("error").any(|error| error.eq_ignore_ascii_case("insufficient_scope"))
    }
}

fn unquote(value: &str) -> String {
    let mut chars = value.chars();
    std::iter::from_fn(|| chars.next().and_then(|char| if char == '\\' { chars.next() } else { Some(char) }))
        .collect()
}

impl FromIterator<(String, String)> for Challenge {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(parameters: I) -> Self {
        Self(parameters.into_iter().collect())
    }
}

impl Extend<(String, String)> for Challenge {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, parameters: I) {
        self.0.extend(parameters);
    }
}

/// A raw challenge never reaches a log.
impl fmt::Debug for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Challenge(..)")
    }
}
