//! Splits an answer into the records that it lists, so that conditions are not met by several together.

use std::{collections::HashMap, rc::Rc};

use surecall_health_core::{Json, Object, Pointer};

use super::{Check, Test, cut};
use crate::verifier::Doubt;

/// What each check points at in one record.
pub(super) type Record = Vec<Rc<[Json]>>;

pub(super) struct Records {
    all: Vec<Record>,
    /// A check that identifies a record, and the records by its value. It keeps a batch linear.
    index: Option<(usize, HashMap<String, Vec<usize>>)>,
}

impl Records {
    /// The items of the list that the checks go through, or else `answer` as the only record.
    pub(super) fn of(answer: &Json, checks: &[Check]) -> Result<Self, Doubt> {
        let columns: Vec<_> = checks.iter().map(|check| check.at.as_str()).enumerate().collect();
        let list = shared_list(&columns)?.or_else(|| columns.iter().find_map(|(_, at)| first_list(at)));
        let mut all = Vec::new();
        split(answer, list, &columns, vec![Rc::default(); checks.len()], &mut all)?;

        let identifies = |&(column, at): &(usize, &str)| {
            matches!(checks[column].test, Test::Equals(_))
                && !checks[column].is_on_items()
                && list.is_some_and(|list| at.starts_with(list))
                && all.iter().all(|record| record[column].len() <= 1)
        };
        let index = columns.iter().position(identifies).map(|column| {
            let mut by_value = HashMap::<_, Vec<_>>::new();
            for (row, record) in all.iter().enumerate() {
                // A value that is cut short goes under "", where every search meets it.
                let Some(value) = record[column].first() else { continue };
                let key = if cut::kept_start(value).is_some() { String::new() } else { bucket(value) };
                by_value.entry(key).or_default().push(row);
            }
            (column, by_value)
        });
        Ok(Self { all, index })
    }

    /// The records that could be the one with the `wanted` values.
    pub(super) fn candidates(&self, wanted: &[Option<Json>]) -> Box<dyn Iterator<Item = &Record> + '_> {
        match self.index.as_ref().and_then(|(column, rows)| Some((rows, wanted[*column].as_ref()?))) {
            Some((rows, value)) => {
                let rows = rows.get(&bucket(value)).into_iter().chain(rows.get("")).flatten();
                Box::new(rows.map(|&row| &self.all[row]))
            }
            None => Box::new(self.all.iter()),
        }
    }
}

/// A check's place in a record, and the part of its pointer that is still to be followed.
type Column<'a> = (usize, &'a str);

/// Completes `record` once for each item of `list` in `root`, or just once if there is no list.
fn split(
    root: &Json,
    list: Option<&str>,
    columns: &[Column<'_>],
    mut record: Record,
    all: &mut Vec<Record>,
) -> Result<(), Doubt> {
    let mut within = Vec::new();
    for &(column, at) in columns {
        match list.and_then(|list| at.strip_prefix(list)) {
            Some(rest) => within.push((column, rest)),
            None => record[column] = select(at, root).into(),
        }
    }
    let Some(list) = list else {
        all.push(record);
        return Ok(());
    };
    let inner = shared_list(&within)?;
    for item in select(list, root) {
        // An item whose own list is empty is still a record.
        let inner = inner.filter(|inner| !select(inner, &item).is_empty());
        split(&item, inner, &within, record.clone(), all)?;
    }
    Ok(())
}

/// The list that several of `columns` go through, so that they must agree on an item.
fn shared_list<'a>(columns: &[Column<'a>]) -> Result<Option<&'a str>, Doubt> {
    let is_shared = |list: &&str| columns.iter().filter(|(_, at)| first_list(at) == Some(*list)).count() > 1;
    let mut lists = columns.iter().filter_map(|(_, at)| first_list(at)).filter(is_shared);
    match lists.next() {
        Some(first) if lists.any(|other| other != first) => Err(Doubt::new(
            "its conditions pick an item from each of two lists; give each its own verifier under `all`",
        )),
        first => Ok(first),
    }
}

/// The start of `at`, up to the first `*` that it goes on from.
fn first_list(at: &str) -> Option<&str> {
    at.find("/*/").map(|start| &at[..start + 2])
}

/// Whether `answer` has the value at `at`, the list that would hold it, or a `null` or `[]` on the way.
pub(super) fn has_place_for(at: &str, answer: &Json) -> bool {
    let is_list = |value: &Json| value.as_text().is_none_or(|text| text.trim_start().starts_with('['));
    let is_nothing = |value: Json| value.is_null() || value.as_array().is_some_and(|items| items.is_empty());
    let list = format!("{at}/").rfind("/*/").map(|end| &at[..end]);
    !select(at, answer).is_empty()
        || list.is_some_and(|list| select(list, answer).iter().any(is_list))
        || at.match_indices('/').flat_map(|(end, _)| select(&at[..end], answer)).any(is_nothing)
}

/// How many of `wanted` are among `found`.
pub(super) fn among(found: &[Json], wanted: &[Json]) -> usize {
    let mut buckets = HashMap::<_, Vec<_>>::new();
    found.iter().for_each(|value| buckets.entry(bucket(value)).or_default().push(value));
    let alike = |value: &Json| buckets.get(&bucket(value)).into_iter().flatten();
    wanted.iter().filter(|value| alike(value).any(|found| found.same_value(value))).count()
}

/// The same for values that mean the same, and seldom for others.
fn bucket(value: &Json) -> String {
    if let Some(text) = value.as_text() {
        text.into_owned()
    } else if let Ok(number) = value.raw().parse::<f64>() {
        (number + 0.0).to_string()
    } else if let Some(object) = value.as_object() {
        let mut members: Vec<_> = object.iter().map(|(_, member)| bucket(member)).collect();
        members.sort_unstable();
        members.concat()
    } else {
        value.as_array().unwrap_or_default().iter().map(bucket).collect()
    }
}

/// [`Pointer::select`] in any value. `at` is a pointer, or a start or an end of one.
pub(super) fn select(at: &str, root: &Json) -> Vec<Json> {
    let pointer = Pointer::try_from(format!("/{at}"));
    pointer.map(|pointer| pointer.select(&Object::new().with("", root.clone()))).unwrap_or_default()
}
