//! Text from servers, models and users, made safe to show.

use std::borrow::Cow;

/// `text` with control, invisible and direction-changing characters written as `\u{…}`, so that what a
/// person reads is what is there. Line feeds and tabs stay.
///
/// ```
/// assert_eq!(surecall_health_core::text::visible("pay\u{202e}01"), r"pay\u{202e}01");
/// ```
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for char in text.chars() {
        if is_hidden(char) {
            shown.extend(char.escape_unicode());
        } else {
            shown.push(char);
        }
    }
    shown.into()
}

/// The start of `text` as one short line of [`visible`] characters.
///
/// ```
/// assert_eq!(surecall_health_core::text::one_line("Bad\n  gateway\n"), "Bad gateway");
/// ```
pub fn one_line(text: &str) -> String {
    const LONGEST: usize = 200;
    let mut chars = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let start: String = chars.by_ref().take(LONGEST).collect();
    let cut = if chars.next().is_some() { "…" } else { "" };
    format!("{}{cut}", visible(&start))
}

/// The same for names that a parser which ignores case, as Go's does, takes for one.
pub fn caseless(name: &str) -> String {
    // Both ways, since the long s has only an upper case in ASCII, and the Kelvin sign only a lower.
    name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// Controls, separators and Unicode's default-ignorable code points.
fn is_hidden(char: char) -> bool {
    (char.is_control() && !matches!(char, '\n' | '\t'))
        || matches!(char,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}
