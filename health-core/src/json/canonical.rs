//! The one spelling of a value, for digests and comparisons.

use std::{cmp::Ordering, ops::Range};

use super::{Json, JsonError, scan::Scanner, string};

impl Json {
    /// The value with sorted keys, no spacing and one spelling for each string.
    ///
    /// Numbers keep their digits: some servers tell `1` from `1.0`, and two texts may share a canonical
    /// form only if every server reads them alike. For the same reason a duplicate key is an error.
    ///
    /// ```
    /// # use surecall_health_core::Json;
    /// let json: Json = r#"{ "b": "\u0041", "a": 1.0 }"#.parse()?;
    /// assert_eq!(json.canonical()?.raw(), r#"{"a":1.0,"b":"A"}"#);
    /// # Ok::<(), surecall_health_core::JsonError>(())
    /// ```
    pub fn canonical(&self) -> Result<Self, JsonError> {
        let mut out = String::with_capacity(self.raw().len());
        write(&mut Scanner::new(self.raw()), &mut out)?;
        Ok(Self(out.into()))
    }

    /// Whether both mean the same, whatever their spacing, key order, escapes and spelling of numbers.
    pub fn same_value(&self, other: &Self) -> bool {
        if self == other {
            true
        } else if let Some(order) = self.compare_number(other) {
            order == Ordering::Equal
        } else if let (Some(ours), Some(theirs)) = (self.as_array(), other.as_array()) {
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| a.same_value(b))
        } else if let (Some(ours), Some(theirs)) = (self.as_object(), other.as_object()) {
            let [ours, theirs] =
                [&ours, &theirs].map(|it| it.iter().collect::<std::collections::BTreeMap<_, _>>());
            ours.keys().eq(theirs.keys()) && ours.values().zip(theirs.values()).all(|(a, b)| a.same_value(b))
        } else {
            self.is_string() && self.canonical() == other.canonical()
        }
    }
}

fn write(scanner: &mut Scanner<'_>, out: &mut String) -> Result<(), JsonError> {
    match scanner.peek() {
        Some(b'{') => write_object(scanner, out)?,
        Some(b'[') => {
            out.push('[');
            scanner.array(|scanner| write(scanner, out).map(|()| out.push(',')))?;
            close(out, ']');
        }
        first => {
            let span = scanner.value()?;
            if first == Some(b'"') {
                string::write_canonical(scanner.slice(span.start + 1..span.end - 1), out);
            } else {
                out.push_str(scanner.slice(span));
            }
        }
    }
    Ok(())
}

fn write_object(scanner: &mut Scanner<'_>, out: &mut String) -> Result<(), JsonError> {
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
        write(scanner, out)?;
        out.push(',');
        members.push(Member { key, end: out.len() });
        Ok(())
    })?;

    let key = |member: &Member| &out[member.key.start + 1..member.key.end - 1];
    if !members.is_sorted_by(|a, b| key(a) < key(b)) {
        members.sort_unstable_by_key(key);
        if let Some(pair) = members.windows(2).find(|pair| key(&pair[0]) == key(&pair[1])) {
            return Err(JsonError::DuplicateKey(crate::text::one_line(key(&pair[0]))));
        }
        let sorted: String = members.iter().map(|member| &out[member.key.start..member.end]).collect();
        out.replace_range(first.., &sorted);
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
