//! `${NAME}` and `${NAME:-default}`, which keep secrets and machine paths out of the file.

use std::{env, sync::LazyLock};

use regex::{Captures, Regex};

use crate::Error;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("the pattern is valid")
});

/// The text of the setting `key`, with its variables filled in. `$${` is a plain `${`.
pub(in crate::config) fn expand(key: &str, text: &str) -> Result<String, Error> {
    fill(key, text, lookup)
}

/// The same for a `{pointer}` template, in which a variable's value must not become a placeholder.
pub(super) fn expand_template(key: &str, text: &str) -> Result<String, Error> {
    fill(key, text, |name| Some(lookup(name)?.replace('{', "{{}")))
}

pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    references(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Most files have none, and then the pattern is never compiled.
fn references(text: &str) -> impl Iterator<Item = Captures<'_>> {
    text.contains('$').then(|| REFERENCE.captures_iter(text)).into_iter().flatten()
}

fn lookup(name: &str) -> Option<String> {
    match name {
        // Only shells keep this variable true.
        "PWD" => env::current_dir().ok()?.into_os_string().into_string().ok(),
        _ => env::var(name).ok(),
    }
}

fn fill(key: &str, text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, Error> {
    let (mut filled, mut done) = (String::new(), 0);
    for found in references(text) {
        let whole = found.get_match();
        filled.push_str(&text[done..whole.start()]);
        done = whole.end();
        let Some(name) = found.get(1).map(|name| name.as_str()) else {
            filled.push_str("${");
            continue;
        };
        let default = found.get(2).map(|default| default.as_str().to_owned());
        let value = lookup(name).filter(|value| !value.is_empty() || default.is_none()).or(default);
        filled.push_str(&value.ok_or_else(|| {
            Error::config(format!(
                "`{key}` uses the variable {name}, which is not set; export it, or write $${{{name}}} for plain text"
            ))
        })?);
    }
    Ok(filled + &text[done..])
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn variables_are_filled_in_once() {
        let lookup = |name: &str| match name {
            "KEY" => Some("a${OTHER}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        for (text, expected) in [
            ("Bearer ${KEY}!", "Bearer a${OTHER}!"),
            ("${UNSET:-x}${EMPTY:-y}${EMPTY}", "xy"),
            ("$${KEY} $KEY ${1} $$ ${/arguments/x}", "${KEY} $KEY ${1} $$ ${/arguments/x}"),
        ] {
            assert_eq!(fill("url", text, lookup).unwrap(), expected);
        }
        let error = fill("url", "${UNSET}", lookup).unwrap_err().to_string();
        assert!(error.starts_with("`url` uses the variable UNSET, which is not set"), "{error}");
    }
}
