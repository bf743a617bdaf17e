//! Takes the proxy out again, and keeps whatever else has changed since.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    adopt::{Adoption, Proxy},
    client::{Client, Fields},
    entry::{Entry, as_word},
    files,
    report::{Row, State},
};
use crate::exit::Failure;

/// Restores those of `entries` that `init` has changed in `client`.
pub(super) fn undo<'a>(
    client: &Client,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<Row>, Failure> {
    let backups = files::backups(client)?;
    let (mut rows, mut guarded, mut restored) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries.filter(|entry| entry.is_proxy()) {
        if entry.guard().is_none() {
            let why = "its `args` are not as `init` writes them, so take the proxy out by hand";
            rows.push(Row::new(client, entry, State::Skipped, why));
            continue;
        }
        let mut earlier = backups.iter().flat_map(|backup| &backup.entries);
        let original = earlier.find(|old| old.at == entry.at && !old.is_proxy());
        let Some(back) = original.and_then(|original| reverted(entry, original)) else {
            let why =
                "there is no backup of it on this machine; copy its address back from surecall's config";
            rows.push(Row::new(client, entry, State::Failed, why));
            continue;
        };
        rows.push(Row::new(client, entry, State::Restored, "").changing(entry, &back));
        guarded.push(entry.clone());
        restored.push(back);
    }
    if restored.is_empty() {
        return Ok(rows);
    }

    // Where nothing else has changed, a backup also has the spacing and the comments of the replaced keys.
    let is_all_that_changed = |backup: &&Client| {
        restored.iter().all(|entry| backup.entries.contains(entry))
            && backup.with(&guarded).is_ok_and(|it| it == client.bytes)
    };
    let bytes = match backups.iter().find(is_all_that_changed) {
        Some(backup) => backup.bytes.clone(),
        None => client.with(&restored)?,
    };
    let backup = files::replace(client, &bytes)?;
    rows.iter_mut().for_each(|row| row.backup = Some(backup.clone()));
    Ok(rows)
}

/// `current` without what `init` did to `original`.
fn reverted(current: &Entry, original: &Entry) -> Option<Entry> {
    let (config, server) = current.guard()?;
    let proxy = Proxy { program: current.text("command")?.as_ref(), config: &config };
    let (first, mut original) = (Adoption::of(original, &server, proxy).ok()?, original.clone());
    let renewed = first.renewed_in(current);
    for (key, value) in original.fields.iter_mut().filter(|(key, _)| *key != "env") {
        match value {
            // It may be a whole command line.
            Value::String(line) if key == "command" => {
                *line = renewed.iter().fold(line.clone(), |line, (old, new)| line.replace(old, new));
            }
            value => renew(value, &renewed),
        }
    }
    let mut fields = current.fields.clone();
    revert(&mut fields, &first.entry.fields, &original.fields);
    Some(Entry { at: current.at.clone(), fields })
}

/// A token that was replaced in the guarded entry goes back in place of the old one.
fn renew(value: &mut Value, renewed: &BTreeMap<&str, String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| renew(item, renewed)),
        Value::Object(members) => members.values_mut().for_each(|member| renew(member, renewed)),
        _ => {
            if let Some(new) = renewed.get(as_word(value).as_str()) {
                *value = new.as_str().into();
            }
        }
    }
}

fn revert(current: &mut Fields, written: &Fields, original: &Fields) {
    for key in written.keys().chain(original.keys()).filter(|key| written.get(*key) != original.get(*key)) {
        let before = original.get(key);
        if let (Some(Value::Object(table)), Some(Value::Object(ours))) =
            (current.get_mut(key), written.get(key))
        {
            revert(table, ours, before.and_then(Value::as_object).unwrap_or(&Fields::new()));
            if !table.is_empty() {
                continue;
            }
        }
        match before {
            Some(value) => current.insert(key.clone(), value.clone()),
            None => current.remove(key),
        };
    }
}
