mod relay;

use surecall_health_core::{
    Code, Status,
    operation::{Admission, Mode},
};
use surecall_oauth_refresh::CredentialStore;
use tokio_postgres::config::SslMode;

use self::relay::{Link, Relay};
use super::*;
use crate::{
    Ledger,
    journal::tests::{intent, start, success},
    testing::{State, postgres_url},
};

/// Two processes on one state, the first of which reaches it through the relay.
async fn near_and_far() -> Option<(Relay, Ledger, Ledger)> {
    let url = postgres_url()?;
    let relay = Relay::start(&url).await;
    let far = State::Postgres(relay.url()).open();
    Some((relay, far, State::Postgres(url).open()))
}

#[test]
fn tls_is_required_unless_the_server_is_local_or_the_url_says_otherwise() {
    for (url, mode) in [
        ("postgres://u@db.example/x", SslMode::Require),
        ("postgres://u@localhost,db.example/x", SslMode::Require),
        ("postgres://u@localhost/x?hostaddr=192.0.2.1", SslMode::Require),
        ("postgres://u@localhost/x?sslmode=verify-full", SslMode::Require),
        ("postgres://u@localhost/x?sslrootcert=ca.pem", SslMode::Require),
        ("postgres://u@db.example/x?sslmode=disable", SslMode::Disable),
        ("postgresql://u@127.0.0.1:5433/x?schema=a \r\n", SslMode::Disable),
        ("postgres://u@[::1]/x", SslMode::Disable),
    ] {
        assert_eq!(url.parse::<Settings>().unwrap().config.get_ssl_mode(), mode, "{url}");
    }
}

#[test]
fn a_bad_url_names_its_fault_and_not_its_password() {
    for (tail, fault) in
        [("?schema=a;b", "`schema`"), ("?sslmode=on", "`sslmode`"), ("?hunter2=1", "malformed")]
    {
        let error = format!("postgres://u:hunter2@localhost/x{tail}").parse::<Settings>().err().unwrap();
        assert!(error.to_string().contains(fault) && !format!("{error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn a_sealed_credential_opens_only_under_its_own_name() {
    let key: StateKey = crate::testing::KEY.parse().unwrap();
    let sealed = key.seal("desk", &"token".into()).unwrap();
    assert!(key.open("desk", sealed.clone()).is_ok());
    assert!(key.open("shop", sealed).is_err());
    assert!(key.open("desk", vec![1, 2, 3]).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_refuses_writes_and_mends_itself() {
    let Some((relay, far, near)) = near_and_far().await else { return };
    let id = start(&far, intent("a")).await;

    relay.set(Link::Down);
    assert!(matches!(far.begin(intent("b"), None).await, Err(LedgerError::Unreachable(_))));
    assert!(far.settle(&id, success(), false).await.is_err());

    relay.set(Link::Up);
    while !near.operation(&id).await.unwrap().unwrap().verdict.is_some_and(|verdict| verdict.is_success()) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    start(&far, intent("b")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_died_while_idle_costs_no_write() {
    let Some((relay, far, _)) = near_and_far().await else { return };
    far.check().await.unwrap();
    relay.set(Link::Up);
    start(&far, intent("a")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_was_never_confirmed_leaves_nothing_in_flight() {
    let Some((relay, far, _)) = near_and_far().await else { return };
    far.check().await.unwrap();
    let first = intent("a");
    relay.set(Link::LosingCommits);
    assert!(far.begin(first.clone(), None).await.is_err());

    relay.set(Link::Up);
    let verdict = far.operation(&first.id).await.unwrap().unwrap().verdict.unwrap();
    assert_eq!((verdict.status, verdict.code), (Status::Failed, Some(Code::LedgerUnavailable)));
    start(&far, intent("a")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_lasts_while_it_is_renewed_and_its_end_frees_no_write() {
    let Some((relay, far, near)) = near_and_far().await else { return };
    let (living, id) = (start(&near, intent("living")).await, start(&far, intent("a")).await);
    let _lock = far.try_lock("desk").await.unwrap().unwrap();

    relay.set(Link::Down);
    let mode = loop {
        match near.begin(intent("a"), None).await.unwrap() {
            Admission::Run(_, mode) => break mode,
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    assert_eq!(mode, Mode::Reconcile);
    assert!(near.try_lock("desk").await.unwrap().is_some());

    // The process that was taken for dead comes back with the answer.
    relay.set(Link::Up);
    assert!(far.operation(&living).await.unwrap().unwrap().runner.is_some());
    let answered = far.settle(&id, success(), false).await.unwrap();
    assert_eq!(answered.runner.as_ref(), Some(&near.store().me));
    let ended = near.settle(&id, surecall_health_core::Verdict::interrupted(), false).await.unwrap();
    assert!(ended.verdict.unwrap().is_success());
}

/// `SURECALL_TEST_POSTGRES_CA` is the certificate of the authority that signed the test server's.
#[tokio::test]
async fn tls_checks_the_servers_certificate() {
    let (Some(url), Ok(authority)) = (postgres_url(), std::env::var("SURECALL_TEST_POSTGRES_CA")) else {
        return;
    };
    let trusting = Ledger::postgres(&format!("{url}&sslrootcert={authority}"), None);
    let sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    assert_eq!(trusting.query(|tx| tx.one(sql, &[], |row| row.get(0))).await.unwrap(), Some(true));

    let error = Ledger::postgres(&format!("{url}&sslmode=require"), None).check().await.unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
}
