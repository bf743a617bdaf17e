//! Takes the proxy out again, and keeps whatever else has changed since.

use serde_json::Value;

use super::{
    adopt::{Adoption, Proxy},
    client::{Client, Fields},
    entry::Entry,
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
    for entry in entries.filter(|entry| entry.guard().is_some()) {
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
    let mut fields = current.fields.clone();
    revert(&mut fields, &Adoption::of(original, &server, proxy).ok()?.entry.fields, &original.fields);
    Some(Entry { at: current.at.clone(), fields })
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
