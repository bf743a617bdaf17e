use secrecy::ExposeSecret;

use super::*;
use crate::{
    journal::tests::{intent, start},
    testing::State,
};

async fn load(ledger: &Ledger, key: &str) -> Option<String> {
    ledger.load(key).await.unwrap().map(|value| value.expose_secret().to_owned())
}

#[tokio::test]
async fn what_one_process_saves_the_next_one_loads() {
    for state in State::all() {
        let (first, second) = (state.open(), state.open());
        second.remove("desk").await.unwrap();
        assert_eq!(load(&second, "desk").await, None);

        first.save("desk", "a long first value".into()).await.unwrap();
        first.save("desk", "rotated".into()).await.unwrap();
        first.save("desk-2", "other".into()).await.unwrap();
        assert_eq!(load(&second, "desk").await.as_deref(), Some("rotated"));

        second.remove("desk").await.unwrap();
        assert_eq!(load(&first, "desk").await, None);
        assert_eq!(load(&first, "desk-2").await.as_deref(), Some("other"));
    }
}

#[tokio::test]
async fn a_lock_excludes_tasks_and_processes_and_holds_up_nothing_else() {
    for state in State::all() {
        let (first, second) = (state.open(), state.open());
        let lock = first.try_lock("desk").await.unwrap().unwrap();
        first.remove("desk").await.unwrap();
        assert!(first.try_lock("desk").await.unwrap().is_none());
        assert!(second.try_lock("desk").await.unwrap().is_none());

        assert!(second.try_lock("shop").await.unwrap().is_some());
        first.save("desk", "new".into()).await.unwrap();
        start(&second, intent("a")).await;

        drop(lock);
        first.flush().await;
        assert!(second.try_lock("desk").await.unwrap().is_some());
    }
}

#[tokio::test]
async fn a_damaged_database_signs_nobody_out() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ledger.db"), "x".repeat(8192)).unwrap();
    let ledger = Ledger::lazy(folder.path().to_str().unwrap());
    assert!(matches!(ledger.check().await, Err(LedgerError::Corrupt(_))));

    ledger.save("desk", "token".into()).await.unwrap();
    assert_eq!(load(&ledger, "desk").await.as_deref(), Some("token"));
}

#[tokio::test]
async fn a_key_cannot_name_a_file_outside_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    for key in ["../ledger.db", "desk.lock", ""] {
        assert!(ledger.save(key, "x".into()).await.is_err(), "{key}");
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn postgres_holds_no_token_that_it_could_read() {
    let Some(url) = crate::testing::postgres_url() else { return };
    let ledger = State::Postgres(url.clone()).open();
    ledger.save("desk", "marked-token".into()).await.unwrap();
    let stored =
        ledger.query(|tx| tx.all("SELECT sealed FROM credentials", &[], |row| row.get::<Vec<u8>>(0)));
    assert!(!String::from_utf8_lossy(&stored.await.unwrap()[0]).contains("marked"));

    for (key, cause) in
        [(None, "set SURECALL_STATE_KEY"), (Some("ab".repeat(32)), "another SURECALL_STATE_KEY")]
    {
        let other = Ledger::postgres(&url, key.map(|key| key.parse().unwrap()));
        let error = other.load("desk").await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(Ledger::postgres(&url, None).try_lock("desk").await.is_err());
}
