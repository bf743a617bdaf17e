//! `WWW-Authenticate` challenges.

use surecall::health::Challenge;

/// A header that keeps to RFC 9110 is read as the strict `http-auth` crate reads it, and so are its parameters
/// when they are written as careless gateways write them.
pub fn challenges(input: &[u8]) -> Option<()> {
    let header = String::from_utf8_lossy(input);
    let ours = Challenge::parse(&header);
    let strict = http_auth::parse_challenges(&header).ok()?;
    let parameters = strict.iter().flat_map(|challenge| &challenge.params);
    let parameters: Vec<_> = parameters.map(|(name, value)| (*name, value.to_unescaped())).collect();

    // A token may hold a single quote, which we take for a quote.
    let is_quote_free = strict.iter().all(|challenge| !challenge.scheme.contains('\''))
        && parameters.iter().all(|(name, value)| !name.contains('\'') && !value.starts_with('\''));
    if is_quote_free {
        assert_holds(&ours, &parameters);
    }
    if is_quote_free && !parameters.iter().any(|(_, value)| value.contains(['\'', '\\'])) {
        let careless: String =
            parameters.iter().map(|(name, value)| format!(" {name} = '{value}'")).collect();
        assert_holds(&Challenge::parse(&format!("Bearer{careless}")), &parameters);
    }
    parameters.first().map(drop)
}

fn assert_holds(challenge: &Challenge, parameters: &[(&str, String)]) {
    let all = |wanted: &str| -> Vec<&str> {
        let named = parameters.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| value.as_str()).collect()
    };
    for name in parameters.iter().map(|(name, _)| *name).chain(["error", "scope", "resource_metadata"]) {
        assert_eq!(challenge.all(name).collect::<Vec<_>>(), all(name), "{name}");
    }
    let lacks_scope = all("error").iter().any(|error| error.eq_ignore_ascii_case("insufficient_scope"));
    assert_eq!(challenge.is_insufficient_scope(), lacks_scope);
}
