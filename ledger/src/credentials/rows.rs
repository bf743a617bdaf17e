//! Credentials in Postgres: one encrypted row each.
//!
//! A lock is a row too, and holds while its owner's lease does. An advisory lock would end with a
//! restart of the database, and let a second process spend the refresh token that the first is using.

use std::sync::Arc;

use secrecy::SecretString;
use surecall_health_core::operation::Owner;
use surecall_oauth_refresh::{CredentialStore, StoreFuture, StoreLock};

use crate::{
    Ledger,
    error::Result,
    job, new_id,
    postgres::Database,
    sql::{Access, Tx},
};

#[derive(Debug)]
pub(super) struct Rows {
    ledger: Ledger,
    database: Arc<Database>,
}

impl Rows {
    pub(super) fn new(ledger: &Ledger, database: &Arc<Database>) -> Self {
        Self { ledger: ledger.clone(), database: database.clone() }
    }
}

pub(crate) fn put(tx: &mut Tx<'_>, name: &str, sealed: &[u8]) -> Result<()> {
    let sql = "INSERT INTO credentials VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET sealed = ?2";
    tx.execute(sql, &[&name, &sealed]).map(drop)
}

impl CredentialStore for Rows {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        Box::pin(async move {
            let (sql, name) = ("SELECT sealed FROM credentials WHERE name = ?1", key.to_owned());
            let sealed = self.ledger.query(move |tx| tx.one(sql, &[&name], |row| row.get(0))).await?;
            Ok(sealed.map(|sealed| self.database.key()?.open(key, sealed)).transpose()?)
        })
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let (name, sealed) = (key.to_owned(), self.database.key()?.seal(key, &value)?);
            Ok(self.ledger.transact(Access::Synced, move |tx| put(tx, &name, &sealed)).await?)
        })
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let (sql, name) = ("DELETE FROM credentials WHERE name = ?1", key.to_owned());
            Ok(self.ledger.transact(Access::Synced, move |tx| tx.execute(sql, &[&name]).map(drop)).await?)
        })
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        Box::pin(async move {
            // Without the key, what a refresh returns could not be saved. Better not to start one.
            self.database.key()?;
            let (name, ticket) = (key.to_owned(), new_id());
            // It exists before the lock can, so that neither a dropped future nor a lost commit leaks one.
            let release = Release { ledger: self.ledger.clone(), ticket: ticket.clone() };
            let taken = self.ledger.transact(Access::Synced, move |tx| take(tx, &name, &ticket)).await?;
            Ok(taken.then(|| StoreLock::new(release)))
        })
    }
}

fn take(tx: &mut Tx<'_>, name: &str, ticket: &str) -> Result<bool> {
    let holder = tx.one("SELECT owner FROM credential_locks WHERE name = ?1", &[&name], |row| row.get(0))?;
    if let Some(holder) = holder
        && tx.is_alive(&Owner(holder))?
    {
        return Ok(false);
    }
    tx.announce()?;
    let sql = "
        INSERT INTO credential_locks VALUES (?1, ?2, ?3)
        ON CONFLICT (name) DO UPDATE SET owner = ?2, ticket = ?3";
    tx.execute(sql, &[&name, &tx.me().0, &ticket]).map(|_| true)
}

struct Release {
    ledger: Ledger,
    ticket: String,
}

impl Drop for Release {
    fn drop(&mut self) {
        let (sql, ticket) = ("DELETE FROM credential_locks WHERE ticket = ?1", self.ticket.clone());
        self.ledger.submit(job::debt(move |tx| tx.execute(sql, &[&ticket]).map(drop)));
    }
}
