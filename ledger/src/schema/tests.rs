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
        ledger.transact(Access::Write, journal::empty_log).await.unwrap();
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

fn layout(folder: &tempfile::TempDir) -> Vec<Option<String>> {
    let db = rusqlite::Connection::open(folder.path().join("ledger.db")).unwrap();
    let mut statement = db.prepare("SELECT sql FROM sqlite_schema ORDER BY name").unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

async fn ids(ledger: &Ledger, table: &str) -> Vec<String> {
    let sql = format!("SELECT id FROM {table}");
    ledger.query(move |tx| tx.all(&sql, &[], |row| row.get(0))).await.unwrap()
}

#[tokio::test]
async fn a_state_in_the_first_format_opens_whole() {
    let [old, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let db = rusqlite::Connection::open(old.path().join("ledger.db")).unwrap();
    db.execute_batch(include_str!("format-1.sql")).unwrap();
    drop(db);
    let (ledger, _) = (Ledger::open(&old).unwrap(), Ledger::open(&new).unwrap());
    assert_eq!(layout(&old), layout(&new), "a change to the tables needs a migration of its own");

    let (operations, incidents) = (ids(&ledger, "operations").await, ids(&ledger, "incidents").await);
    assert_eq!((operations.len(), incidents.len()), (5, 5));
    for (operation, incident) in operations.iter().zip(&incidents) {
        assert!(ledger.operation(operation).await.unwrap().unwrap().verdict.is_some());
        assert!(ledger.incident(incident).await.unwrap().is_some());
    }
    let in_doubt = ledger.operations_in_doubt().await.unwrap();
    assert!(in_doubt.len() == 2 && in_doubt.iter().all(|operation| operation.intent.key.is_some()));

    assert_eq!(ledger.events(Default::default()).next_page().await.unwrap().unwrap().len(), 9);
    assert_eq!(ledger.report(Default::default()).await.unwrap().total().failed, 1);
    assert_eq!(ledger.approvals().list(approvals::Filter::All, 10).await.unwrap().len(), 2);
    assert_eq!(
        ledger.approvals().audit(Default::default()).await.unwrap().len(),
        5 + 1,
        "one has lapsed since"
    );
    ledger.approvals().verify_audit(None).await.unwrap();
    start(&ledger, intent("new")).await;

    for id in &operations {
        let identity = ledger.operation(id).await.unwrap().unwrap().intent.identity;
        let found = ledger.query(move |tx| journal::newest(tx, identity)).await.unwrap();
        assert_eq!(found.unwrap().id(), id, "a repeat finds it");
    }
}
