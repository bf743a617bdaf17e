//! The one spelling of a value, for digests and comparisons.

use std::{collections::HashSet, ops::Range};

use super::{Json, JsonError, number, scan::Scanner, string};
use crate::text::{caseless, one_line};

impl Json {
    /// The value with sorted keys, no spacing and one spelling for each string.
    ///
    /// Numbers keep their digits: some servers tell `1` from `1.0`, and two texts may share a canonical
    /// form only if every server reads them alike. For the same reason a duplicate key is an error,
    /// and an object keeps its order if two of its keys differ only in case: some servers take the last.
    ///
    /// ```
    /// # use surecall_health_core::Json;
    /// let json: Json = r#"{ "b": "\u0041", "a": 1.0 }"#.parse()?;
    /// assert_eq!(json.canonical()?.raw(), r#"{"a":1.0,"b":"A"}"#);
    /// # Ok::<(), surecall_health_core::JsonError>(())
    /// ```
    pub fn canonical(&self) -> Result<Self, JsonError> {
        self.respelt(Form::Canonical)
    }

    /// The [`canonical`](Self::canonical) form with one spelling for each number, and every object sorted.
    ///
    /// Some server reads two texts alike if they share this form. So it may be used to hold a repeat back,
    /// but never to extend a grant or a success from one text to the other.
    ///
    /// ```
    /// # use surecall_health_core::Json;
    /// let (a, b): (Json, Json) = ("[20]".parse()?, "[20.00]".parse()?);
    /// assert_eq!(a.by_value()?, b.by_value()?);
    /// assert_ne!(a.canonical()?, b.canonical()?);
    /// # Ok::<(), surecall_health_core::JsonError>(())
    /// ```
    pub fn by_value(&self) -> Result<Self, JsonError> {
        self.respelt(Form::ByValue)
    }

    /// Whether both mean the same, whatever their spacing, key order, escapes and spelling of numbers.
    /// A value with a duplicate key is the same only as its own text.
    pub fn same_value(&self, other: &Self) -> bool {
        self == other || self.by_value().is_ok_and(|ours| Ok(ours) == other.by_value())
    }

    fn respelt(&self, form: Form) -> Result<Self, JsonError> {
        let mut out = String::with_capacity(self.raw().len());
        write(&mut Scanner::new(self.raw()), form, &mut out)?;
        Ok(Self(out.into()))
    }
}

#[derive(Clone, Copy)]
enum Form {
    Canonical,
    ByValue,
}

fn write(scanner: &mut Scanner<'_>, form: Form, out: &mut String) -> Result<(), JsonError> {
    match (scanner.peek(), form) {
        (Some(b'{'), _) => write_object(scanner, form, out)?,
        (Some(b'['), _) => {
            out.push('[');
            scanner.array(|scanner| write(scanner, form, out).map(|()| out.push(',')))?;
            close(out, ']');
        }
        (Some(b'"'), _) => {
            let span = scanner.value()?;
            string::write_canonical(scanner.slice(span.start + 1..span.end - 1), out);
        }
        (Some(b'-' | b'0'..=b'9'), Form::ByValue) => {
            let span = scanner.value()?;
            number::write_by_value(scanner.slice(span), out);
        }
        _ => {
            let span = scanner.value()?;
            out.push_str(scanner.slice(span));
        }
    }
    Ok(())
}

fn write_object(scanner: &mut Scanner<'_>, form: Form, out: &mut String) -> Result<(), JsonError> {
    struct Member {
        key: Range<usize>,
        end: usize,
    }

    out.push('{');
    let first = out.len();
    let mut members = Vec::new();
    scanner.object(|scanner, key| {
        let start = out.len();
        string::write_canonical(scanner.slice(key), out);
        let key = start..out.len();
        out.push(':');
        write(scanner, form, out)?;
        out.push(',');
        members.push(Member { key, end: out.len() });
        Ok(())
    })?;

    let key = |member: &Member| &out[member.key.start + 1..member.key.end - 1];
    if !members.is_sorted_by(|a, b| key(a) < key(b)) {
        members.sort_unstable_by_key(key);
        if let Some(pair) = members.windows(2).find(|pair| key(&pair[0]) == key(&pair[1])) {
            return Err(JsonError::DuplicateKey(one_line(key(&pair[0]))));
        }
        let mut seen = HashSet::new();
        if matches!(form, Form::ByValue) || members.iter().all(|member| seen.insert(caseless(key(member)))) {
            let sorted: String = members.iter().map(|member| &out[member.key.start..member.end]).collect();
            out.replace_range(first.., &sorted);
        }
    }
    close(out, '}');
    Ok(())
}

fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}
