use futures_util::future::join_all;
use secrecy::ExposeSecret;
use surecall_health_core::operation::{Admission, Mode};
use surecall_oauth_refresh::CredentialStore;

use super::*;
use crate::{
    Ledger,
    journal::tests::{intent, start},
    testing::{KEY, State, postgres_url},
};

fn copy_with(key: Option<&str>, folder: &Path, url: &str) -> Result<Vec<Copied>> {
    let key = key.map(|key| key.parse().unwrap());
    std::thread::scope(|scope| scope.spawn(|| copy(folder, url, key)).join().unwrap())
}

#[tokio::test]
async fn a_copy_holds_the_same_repeats_and_sign_ins() {
    let Some(url) = postgres_url() else { return };
    let folder = tempfile::tempdir().unwrap();
    let source = Ledger::open(&folder).unwrap();
    let ids = join_all((0..BATCH + 1).map(|n| start(&source, intent(&n.to_string())))).await;
    source.save("desk", "token".into()).await.unwrap();
    let digest = source.digest_key().await.unwrap().digest(["x"]);

    let refusal = |key| copy_with(key, folder.path(), &url).unwrap_err().to_string();
    assert!(refusal(Some(KEY)).contains("stop it first"));
    drop(source);
    assert!(refusal(None).contains("SURECALL_STATE_KEY"));
    let early = State::Postgres(url.clone()).open();
    early.check().await.unwrap();

    let copied = copy_with(Some(KEY), folder.path(), &url).unwrap();
    assert!(copied.contains(&Copied { table: "operations", rows: ids.len() as u64 }));
    assert!(refusal(Some(KEY)).contains("already holds records"));

    let target = State::Postgres(url.clone()).open();
    assert_eq!(target.digest_key().await.unwrap().digest(["x"]), digest);
    assert_eq!(target.load("desk").await.unwrap().unwrap().expose_secret(), "token");
    let repeat = target.begin(intent("0"), None).await.unwrap();
    assert!(matches!(repeat, Admission::Run(first, Mode::Reconcile) if first.id() == ids[0]));
    start(&target, intent("new")).await;

    // It has made its digests under the key of the empty state, so it would miss every repeat.
    assert!(matches!(early.begin(intent("x"), None).await, Err(LedgerError::Replaced)));
}

#[test]
fn a_mistyped_folder_is_not_taken_for_an_empty_state() {
    let folder = tempfile::tempdir().unwrap();
    let error = copy_with(None, &folder.path().join("typo"), "postgres://u@localhost/x").unwrap_err();
    assert!(error.to_string().contains("holds no state"), "{error}");
    assert!(!folder.path().join("typo").exists());
}
