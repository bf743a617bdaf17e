use super::*;
use crate::{
    Ledger,
    journal::tests::{intent, start},
    testing::State,
};

fn migrate(ledger: &Ledger, next: Migration) -> Result<[u8; 32]> {
    let (store, all) = (ledger.store(), [MIGRATIONS, &[next]].concat());
    // A Postgres connection runs a runtime of its own.
    std::thread::scope(|scope| {
        scope.spawn(|| prepare(&mut *store.connect()?, &store.me, &all)).join().unwrap()
    })
}

#[tokio::test]
async fn a_migration_is_all_or_nothing() {
    for state in State::shared() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        assert!(migrate(&ledger, &["DELETE FROM operations", "NOT SQL"]).is_err());
        assert!(state.open().operation(&id).await.unwrap().is_some());

        migrate(&ledger, &["ALTER TABLE operations ADD COLUMN note TEXT"]).unwrap();
        let read =
            |tx: &mut Tx<'_>| tx.all("SELECT id FROM operations WHERE note IS NULL", &[], |row| row.get(0));
        let kept: Vec<String> = ledger.transact(Access::Read, read).await.unwrap();
        assert_eq!(kept, [id]);

        let stale = ledger.begin(intent("b"), None).await;
        assert!(matches!(stale, Err(LedgerError::Newer { found, known }) if found == known + 1));
    }
}

#[test]
fn a_newer_state_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    migrate(&Ledger::open(&folder).unwrap(), &["DROP TABLE operations"]).unwrap();
    let bytes = || std::fs::read(folder.path().join("ledger.db")).unwrap();
    let before = bytes();

    let error = Ledger::open(&folder).unwrap_err();
    assert!(error.to_string().contains("upgrade surecall"), "{error}");
    assert!(bytes() == before);
}
