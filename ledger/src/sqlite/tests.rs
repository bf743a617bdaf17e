use std::{fs, path::Path};

use surecall_health_core::operation::Admission;
use tempfile::TempDir;

use crate::{
    Ledger, LedgerError,
    journal::{
        self,
        tests::{intent, start, success},
    },
    sql::Access,
};

fn lazy(folder: &Path) -> Ledger {
    Ledger::lazy(folder.to_str().unwrap())
}

/// The refusal of a write, whose text must not give away where the state is.
async fn refusal(ledger: &Ledger, folder: &TempDir) -> LedgerError {
    let shown = Some(surecall_health_core::Json::parse(format!("\"{}\"", "x".repeat(50_000))).unwrap());
    let large = surecall_health_core::operation::Intent { shown, ..intent("refused") };
    let error = ledger.begin(large, None).await.unwrap_err();
    assert!(!format!("{error} {error:?} {ledger:?}").contains(folder.path().to_str().unwrap()), "{error:?}");
    error
}

#[tokio::test]
async fn a_full_disk_refuses_the_write_and_leaves_no_trace_of_it() {
    let folder = TempDir::new().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    // The limit lasts as long as the connection, which a failure ends.
    ledger.transact(Access::Read, |tx| tx.script("PRAGMA max_page_count = 1")).await.unwrap();
    assert!(matches!(refusal(&ledger, &folder).await, LedgerError::Full(_)));
    start(&ledger, intent("refused")).await;
}

#[tokio::test]
async fn a_read_only_state_refuses_writes_and_can_still_be_read() {
    let folder = TempDir::new().unwrap();
    let id = start(&Ledger::open(&folder).unwrap(), intent("a")).await;
    // Permissions do not stop root. This byte of the header makes the file read-only for anyone.
    let file = folder.path().join("ledger.db");
    let mut bytes = fs::read(&file).unwrap();
    bytes[18] = 3;
    fs::write(&file, bytes).unwrap();

    let ledger = lazy(folder.path());
    assert!(matches!(refusal(&ledger, &folder).await, LedgerError::ReadOnly(_)));
    assert_eq!(ledger.operations_in_doubt().await.unwrap()[0].id(), id);
}

#[tokio::test]
async fn a_locked_state_refuses_writes_and_takes_their_verdicts_later() {
    let folder = TempDir::new().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    let id = start(&ledger, intent("a")).await;
    let other = rusqlite::Connection::open(folder.path().join("ledger.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();

    let (refused, settled) = tokio::join!(refusal(&ledger, &folder), ledger.settle(&id, success(), false));
    assert!(matches!((refused, settled), (LedgerError::Locked, Err(LedgerError::Locked))));
    assert_eq!(ledger.operations_in_doubt().await.unwrap(), []);

    drop(other);
    assert!(matches!(ledger.begin(intent("a"), None).await, Ok(Admission::Hold(told)) if told.is_success()));
    start(&ledger, intent("refused")).await;
}

#[tokio::test]
async fn a_verdict_that_an_outage_held_up_does_not_swallow_a_deliberate_repeat() {
    let folder = TempDir::new().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    let id = start(&ledger, intent("a")).await;
    let other = rusqlite::Connection::open(folder.path().join("ledger.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(ledger.settle(&id, success(), false).await, Err(LedgerError::Locked)));

    ledger.heard(&id);
    let (repeat, ()) = tokio::join!(biased; start(&ledger, intent("a")), async { drop(other) });
    assert_ne!(repeat, id);
}

#[tokio::test]
async fn a_corrupt_state_is_refused_untouched_until_it_is_moved_aside() {
    let folder = TempDir::new().unwrap();
    let (file, garbage) = (folder.path().join("ledger.db"), "not a database ".repeat(1000));
    fs::write(&file, &garbage).unwrap();
    assert!(matches!(Ledger::open(&folder), Err(LedgerError::Corrupt(_))));

    let ledger = lazy(folder.path());
    assert!(matches!(refusal(&ledger, &folder).await, LedgerError::Corrupt(_)));
    assert_eq!(fs::read_to_string(&file).unwrap(), garbage);

    fs::remove_file(&file).unwrap();
    start(&ledger, intent("refused")).await;
}

#[cfg(unix)]
#[tokio::test]
async fn an_intent_that_cannot_be_synced_is_refused_and_leaves_no_doubt() {
    let folder = TempDir::new().unwrap();
    let (_creator, ledger) = (Ledger::open(&folder).unwrap(), Ledger::open(&folder).unwrap());
    // SQLite has the log open already, so the commit is made and only its sync fails.
    let (log, aside) = (folder.path().join("ledger.db-wal"), folder.path().join("aside"));
    let (mover, mut refused) = ((log.clone(), aside.clone()), intent("a"));
    ledger.transact(Access::Read, move |_| Ok(fs::rename(mover.0, mover.1)?)).await.unwrap();
    refused.id = "unsynced".into();
    assert!(matches!(ledger.begin(refused, None).await, Err(LedgerError::Unusable(_))));

    fs::rename(aside, &log).unwrap();
    start(&ledger, intent("a")).await;
    assert_eq!(log.metadata().unwrap().len(), 0, "nothing is left to depend on the log that failed");
    let abandoned = ledger.operation("unsynced").await.unwrap().unwrap();
    assert_eq!(abandoned.verdict.unwrap().effect, surecall_health_core::Effect::None);
}

#[tokio::test]
async fn a_log_with_room_to_spare_is_recovered_whole_after_a_crash() {
    let [folder, crashed] = [(); 2].map(|()| TempDir::new().unwrap());
    let ledgers = [Ledger::open(&folder).unwrap(), Ledger::open(&folder).unwrap()];
    for n in 0..100 {
        start(&ledgers[n % 2], intent(&n.to_string())).await;
    }
    let log = fs::read(folder.path().join("ledger.db-wal")).unwrap();
    assert!(log.ends_with(&[0; 100_000]), "room was made");

    fs::write(crashed.path().join("ledger.db-wal"), log).unwrap();
    fs::copy(folder.path().join("ledger.db"), crashed.path().join("ledger.db")).unwrap();
    assert_eq!(Ledger::open(&crashed).unwrap().operations_in_doubt().await.unwrap().len(), 100);
}

#[tokio::test]
async fn a_damaged_record_holds_its_repeat_and_no_other_write() {
    let folder = TempDir::new().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    start(&ledger, intent("refused")).await;
    ledger.transact(Access::Write, journal::empty_log).await.unwrap();
    ledger.transact(Access::Write, |tx| tx.execute("UPDATE operations SET body = '{'", &[])).await.unwrap();
    assert!(matches!(refusal(&ledger, &folder).await, LedgerError::BadRecord(_)));
    start(&ledger, intent("other")).await;
}

#[tokio::test]
async fn a_file_in_place_of_the_folder_is_named_as_the_cause() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("state"), "").unwrap();
    let error = refusal(&lazy(&folder.path().join("state")), &folder).await;
    assert!(error.to_string().contains("writable folder"), "{error}");
}

#[test]
fn processes_that_start_together_make_one_state() {
    let folder = TempDir::new().unwrap();
    let key = || Ledger::open(folder.path().join("new")).unwrap().store().digest_key().unwrap().digest(["x"]);
    let keys =
        std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(key)).map(|thread| thread.join().unwrap()));
    assert_eq!(keys, [keys[0]; 8]);
}

#[tokio::test]
async fn the_files_of_dead_owners_are_swept_up() {
    let folder = TempDir::new().unwrap();
    let owners = || fs::read_dir(folder.path().join("owners")).unwrap().count();
    let (first, second) = (Ledger::open(&folder).unwrap(), Ledger::open(&folder).unwrap());
    start(&first, intent("a")).await;
    fs::write(folder.path().join("owners/killed"), "").unwrap();
    start(&second, intent("b")).await;
    assert_eq!(owners(), 2);
    drop((first, second));
    assert_eq!(owners(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn everything_in_the_state_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    use surecall_oauth_refresh::CredentialStore;

    let folder = TempDir::new().unwrap();
    let ledger = lazy(&folder.path().join("state"));
    start(&ledger, intent("a")).await;
    let _lock = ledger.try_lock("desk").await.unwrap();
    ledger.save("desk", "token".into()).await.unwrap();

    let (mut paths, mut seen) = (vec![folder.path().join("state")], 0);
    while let Some(path) = paths.pop() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        paths.extend(fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path()));
        seen += 1;
    }
    assert_eq!(seen, 9, "three folders, the database's three files, an owner, a credential and its lock");
}
