//! Splits an answer into the records that it lists, so that conditions are not met by several together.

use std::{collections::HashMap, rc::Rc};

use surecall_health_core::{Json, Object, Pointer};

use super::{Check, Test, cut};

/// What each check points at in one record.
pub(super) type Record = Vec<Rc<[Json]>>;

pub(super) struct Records {
    all: Vec<Record>,
    /// A check that identifies a record, and the records by its value. It keeps a batch linear.
    index: Option<(usize, HashMap<String, Vec<usize>>)>,
}

impl Records {
    /// The items of the first list that a check goes through, or else `answer` as the only record.
    pub(super) fn of(answer: &Json, checks: &[Check]) -> Self {
        let list = checks.iter().find_map(|check| {
            let at = check.at.as_str();
            at.find("/*/").map(|start| &at[..start + 2])
        });
        let Some(list) = list else {
            let only = checks.iter().map(|check| select(check.at.as_str(), answer).into()).collect();
            return Self { all: vec![only], index: None };
        };

        let within = |check: &'_ Check| check.at.as_str().strip_prefix(list).map(str::to_owned);
        let items = select(list, answer);
        let mut all = vec![Record::new(); items.len()];
        for check in checks {
            match within(check) {
                Some(at) => all
                    .iter_mut()
                    .zip(&items)
                    .for_each(|(record, item)| record.push(select(&at, item).into())),
                None => {
                    let shared = select(check.at.as_str(), answer).into();
                    all.iter_mut().for_each(|record| record.push(Rc::clone(&shared)));
                }
            }
        }

        let identifies = |check: &Check| {
            matches!(check.test, Test::Equals(_)) && within(check).is_some_and(|at| !at.contains("/*"))
        };
        let index = checks.iter().position(identifies).map(|column| {
            let mut by_value = HashMap::<_, Vec<_>>::new();
            for (row, record) in all.iter().enumerate() {
                // A value that is cut short goes under "", where every search meets it.
                let Some(value) = record[column].first() else { continue };
                let key = if cut::kept_start(value).is_some() { String::new() } else { bucket(value) };
                by_value.entry(key).or_default().push(row);
            }
            (column, by_value)
        });
        Self { all, index }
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
