//! Moves a state from SQLite to Postgres.

#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use crate::{
    StateKey, credentials,
    error::{LedgerError, Result},
    journal,
    postgres::Database,
    schema,
    sql::{Access, Param, Row, Tx, Value},
    sqlite::Folder,
    store::{Place, Store},
};

/// Rows in one statement.
const BATCH: usize = 256;

/// How much of one kind of record was copied.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// The table that holds them.
    pub table: &'static str,
    /// How many.
    pub rows: u64,
}

/// Copies the whole SQLite state in `folder` into the empty Postgres state at `url`, or none of it.
///
/// The folder is left as it was. Its credentials are encrypted under `key`. This blocks, and must not
/// be called on an async thread.
pub fn copy(folder: &Path, url: &str, key: Option<StateKey>) -> Result<Vec<Copied>> {
    let (folder, database) = (Arc::new(Folder::new(folder)), Arc::new(Database::new(url, key)?));
    if !folder.exists()? {
        return Err(LedgerError::Setting("the folder to copy from holds no state; check its path"));
    }
    let (source, target) =
        (Store::new(Place::Folder(folder.clone())), Store::new(Place::Postgres(database.clone())));
    let (mut from, mut to) = (source.connect()?, target.connect()?);
    // As the source's writer, this keeps any write from beginning behind the copy's back.
    let mut from = Tx::begin(&mut *from, &source.me, Access::Write)?;
    let mut to = Tx::begin(&mut *to, &target.me, Access::Synced)?;
    if folder.is_in_use() {
        return Err(LedgerError::Setting("a process is using the state to be copied; stop it first"));
    }

    // From here on the tables have all the operations. The source's transaction is never committed.
    journal::empty_log(&mut from)?;
    journal::empty_log(&mut to)?;
    for table in schema::tables().chain(["credentials"]) {
        if to.one(&format!("SELECT 1 FROM {table} LIMIT 1"), &[], |_| Ok(()))?.is_some() {
            return Err(LedgerError::Setting(
                "the Postgres state already holds records; copy into an empty database, or name another \
                 `schema` in its URL",
            ));
        }
    }

    let secrets = folder.credentials().all()?;
    for (name, secret) in &secrets {
        credentials::rows::put(&mut to, name, &database.key()?.seal(name, secret)?)?;
    }
    let mut copied = vec![Copied { table: "credentials", rows: secrets.len() as u64 }];
    for table in schema::tables() {
        copied.push(Copied { table, rows: copy_table(table, &mut from, &mut to)? });
    }
    // The digests that were copied mean something only under the key that made them.
    let digest_key = from.one("SELECT digest_key FROM surecall_state", &[], |row| row.get::<Vec<u8>>(0))?;
    to.execute("UPDATE surecall_state SET digest_key = ?1", &[&digest_key])?;
    to.commit()?;
    Ok(copied)
}

fn copy_table(table: &str, from: &mut Tx<'_>, to: &mut Tx<'_>) -> Result<u64> {
    let width = from.all("SELECT name FROM pragma_table_info(?1)", &[&table], |_| Ok(()))?.len();
    let (mut cells, mut rows) = (Vec::new(), 0);
    from.each(&format!("SELECT * FROM {table}"), &[], |row| {
        for index in 0..width {
            cells.push(owned(row, index)?);
        }
        if cells.len() == BATCH * width {
            rows += insert(to, table, width, &std::mem::take(&mut cells))?;
        }
        Ok(())
    })?;
    if !cells.is_empty() {
        rows += insert(to, table, width, &cells)?;
    }

    let serial = "SELECT CAST(attname AS TEXT) FROM pg_attribute WHERE attrelid = to_regclass(?1) AND attidentity <> ''";
    for column in to.all(serial, &[&table], |row| row.get::<String>(0))? {
        to.script(&format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{column}'), MAX({column})) FROM {table}"
        ))?;
    }
    to.script(&format!("ANALYZE {table}"))?;
    Ok(rows)
}

fn insert(to: &mut Tx<'_>, table: &str, width: usize, cells: &[Box<dyn Param>]) -> Result<u64> {
    let marks: Vec<_> = (1..=cells.len()).map(|number| format!("?{number}")).collect();
    let rows: Vec<_> = marks.chunks(width).map(|row| format!("({})", row.join(","))).collect();
    let params: Vec<_> = cells.iter().map(Box::as_ref).collect();
    to.execute(&format!("INSERT INTO {table} VALUES {}", rows.join(",")), &params)
}

fn owned(row: Row<'_>, index: usize) -> Result<Box<dyn Param>> {
    Ok(match row.0.column(index)? {
        Value::Null => Box::new(None::<i64>),
        Value::Int(n) => Box::new(n),
        Value::Real(x) => Box::new(x),
        Value::Text(text) => Box::new(text.to_owned()),
        Value::Bytes(bytes) => Box::new(bytes.to_vec()),
    })
}
