use std::time::Duration;

use futures_util::FutureExt;
use surecall_health_core::{Digest, Effect, EffectClass, Json, Status, operation::ResolveError};
use tokio::sync::oneshot;

use super::*;
use crate::{LedgerError, new_id, testing::State};

/// A write that repeats every other one made from the same `what`.
pub(crate) fn intent(what: &str) -> Intent {
    let digest = Digest(blake3::hash(what.as_bytes()).into());
    Intent {
        id: new_id(),
        agent: "bot".into(),
        server: "desk".into(),
        tool: "create_ticket".into(),
        identity: digest,
        arguments: digest,
        named: false,
        class: EffectClass::Write,
        key: None,
        shown: None,
        verifiable: false,
        repeat_window: Duration::from_secs(3600),
        waited: Duration::ZERO,
    }
}

/// Begins a write that must be allowed to run, and returns its id.
pub(crate) async fn start(ledger: &Ledger, intent: Intent) -> String {
    match ledger.begin(intent, None).await.unwrap() {
        Admission::Run(operation, Mode::New) => operation.id().to_owned(),
        other => panic!("expected a new operation, got {other:?}"),
    }
}

pub(crate) fn success() -> Verdict {
    Verdict::reported(Effect::Applied)
}

#[tokio::test]
async fn a_success_holds_its_repeat_until_it_is_heard() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        assert!(
            matches!(ledger.begin(intent("a"), None).await, Ok(Admission::Join(first)) if first.id() == id)
        );

        ledger.settle(&id, success(), false).await.unwrap();
        let Ok(Admission::Hold(told)) = ledger.begin(intent("a"), None).await else { panic!("not held") };
        assert_eq!((told.status, told.operation.as_ref()), (Status::Unverified, Some(&id)));

        ledger.heard(&id);
        assert_ne!(start(&ledger, intent("a")).await, id);
    }
}

#[tokio::test]
async fn a_dead_owners_write_is_uncertain_and_keeps_its_key() {
    for state in State::shared() {
        let (first, second) = (state.open(), state.open());
        let key = Some(Json::parse("9007199254740993").unwrap());
        let id = start(&first, Intent { key: key.clone(), ..intent("a") }).await;
        assert!(matches!(second.begin(intent("a"), None).await, Ok(Admission::Join(_))));
        assert_eq!(second.operations_in_doubt().await.unwrap(), []);

        drop(first);
        assert_eq!(second.operations_in_doubt().await.unwrap()[0].id(), id);
        let Ok(Admission::Run(again, Mode::Reconcile)) = second.begin(intent("a"), None).await else {
            panic!("not reconciled")
        };
        assert_eq!((again.id(), &again.intent.key), (&*id, &key));
    }
}

fn word(applied: bool) -> Resolution {
    Resolution { applied, by: "ana".into(), reason: Some("looked".into()) }
}

#[tokio::test]
async fn of_many_identical_writes_in_several_processes_one_runs() {
    for state in State::all() {
        let ledgers = [state.open(), state.open(), state.open()];
        let writes = (0..300).map(|n| ledgers[n % 3].begin(intent(&(n / 30).to_string()), None));
        let admissions = futures_util::future::try_join_all(writes).await.unwrap();
        for alike in admissions.chunks(30) {
            assert_eq!(alike.iter().filter(|admission| matches!(admission, Admission::Run(..))).count(), 1);
        }
    }
}

#[tokio::test]
async fn processes_share_a_digest_key_and_states_do_not() {
    let digest = async |ledger: Ledger| ledger.digest_key().await.unwrap().digest(["x"]);
    for (one, other) in State::all().zip(State::all()) {
        assert_eq!(digest(one.open()).await, digest(one.open()).await);
        assert_ne!(digest(one.open()).await, digest(other.open()).await);
    }
}

#[tokio::test]
async fn the_baseline_outlives_its_process() {
    for state in State::shared() {
        let first = state.open();
        let id = start(&first, intent("a")).await;
        first.note_baseline(&id, Baseline::PartlyThere).await.unwrap();
        drop(first);
        assert_eq!(state.open().operation(&id).await.unwrap().unwrap().baseline, Baseline::PartlyThere);
    }
}

#[tokio::test]
async fn a_late_answer_ends_the_doubt() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        assert!(ledger.settle(&id, Verdict::interrupted(), true).await.unwrap().listener.is_some());
        assert_eq!(ledger.operations_in_doubt().await.unwrap().len(), 1);

        assert!(ledger.settle_late(&id, success()).await.unwrap().listener.is_none());
        assert_eq!(ledger.operations_in_doubt().await.unwrap(), []);
        assert!(
            matches!(ledger.begin(intent("a"), None).await, Ok(Admission::Hold(told)) if told.is_success())
        );
    }
}

#[tokio::test]
async fn a_persons_word_decides_whether_a_repeat_runs() {
    for state in State::all() {
        let ledger = state.open();
        for (what, applied) in [("happened", true), ("did not", false)] {
            let id = start(&ledger, intent(what)).await;
            let early = ledger.resolve(&id, word(applied)).await;
            assert!(matches!(early, Err(LedgerError::Unresolvable(ResolveError::InFlight))));

            ledger.settle(&id, Verdict::interrupted(), false).await.unwrap();
            assert_eq!(ledger.resolve(&id, word(applied)).await.unwrap().resolution, Some(word(applied)));
            let again = ledger.resolve(&id, word(!applied)).await;
            assert!(matches!(again, Err(LedgerError::Unresolvable(ResolveError::NotInDoubt(..)))));

            let repeat = ledger.begin(intent(what), None).await.unwrap();
            assert_eq!(matches!(repeat, Admission::Run(_, Mode::New)), !applied, "{what}");
        }
        assert!(matches!(ledger.resolve("nope", word(true)).await, Err(LedgerError::UnknownOperation)));
    }
}

#[tokio::test]
async fn work_is_done_though_its_future_is_dropped() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        drop(ledger.settle(&id, success(), false).now_or_never());
        ledger.heard(&id);
        ledger.flush().await;
        let seen = state.open().operation(&id).await.unwrap().unwrap();
        assert!(seen.heard && seen.runner.is_none() && seen.verdict.unwrap().is_success());
    }
}

#[tokio::test]
async fn a_failing_job_undoes_itself_and_not_its_neighbours() {
    for state in State::all() {
        let ledger = state.open();
        ledger
            .transact(Access::Write, |tx| tx.script("CREATE TABLE t (n BIGINT PRIMARY KEY)"))
            .await
            .unwrap();
        let insert = |numbers: &'static [i64]| {
            ledger.transact(Access::Write, move |tx| {
                numbers.iter().try_for_each(|n| tx.execute("INSERT INTO t VALUES (?1)", &[n]).map(drop))
            })
        };
        let (first, second, third) = tokio::join!(insert(&[1]), insert(&[2, 1]), insert(&[3]));
        assert!(first.is_ok() && matches!(second, Err(LedgerError::Statement(_))) && third.is_ok());
        let kept = ledger.query(|tx| tx.all("SELECT n FROM t ORDER BY n", &[], |row| row.get::<i64>(0)));
        assert_eq!(kept.await.unwrap(), [1, 3]);
    }
}

#[tokio::test]
async fn a_repeat_that_waits_for_the_ledger_is_held_by_a_success_that_came_meanwhile() {
    for state in State::shared() {
        let (first, second) = (state.open(), state.open());
        let id = start(&first, intent("a")).await;
        let ((entered, inside), (release, released)) = (oneshot::channel(), std::sync::mpsc::channel());
        drop(second.transact(Access::Read, move |_| Ok((entered.send(()), released.recv()))));
        inside.await.unwrap();
        let mut repeat = Box::pin(second.begin(intent("a"), None));
        assert!((&mut repeat).now_or_never().is_none());

        first.settle(&id, success(), false).await.unwrap();
        first.heard(&id);
        first.flush().await;
        release.send(()).unwrap();
        assert!(matches!(repeat.await, Ok(Admission::Hold(told)) if told.operation == Some(id)));
    }
}

#[tokio::test]
async fn a_long_query_holds_up_no_write() {
    for state in State::shared() {
        let ledger = state.open();
        let ((entered, inside), (release, released)) = (oneshot::channel(), std::sync::mpsc::channel());
        let query = ledger.query(move |tx| {
            let before = stored::open(tx)?;
            entered.send(()).unwrap();
            released.recv().unwrap();
            Ok((before.len(), stored::open(tx)?.len()))
        });
        let write = async {
            inside.await.unwrap();
            start(&ledger, intent("a")).await;
            release.send(()).unwrap();
        };
        assert_eq!(tokio::join!(query, write).0.unwrap(), (0, 0), "a query sees one snapshot");
    }
}

#[tokio::test]
async fn a_heard_success_holds_only_a_repeat_that_was_asked_before_it_came() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        ledger.settle(&id, success(), false).await.unwrap();
        ledger.heard(&id);

        let early = |what| Intent { waited: Duration::from_secs(600), ..intent(what) };
        let Ok(Admission::Hold(told)) = ledger.begin(early("a"), None).await else { panic!("not held") };
        assert_eq!(told.operation, Some(id));
        start(&ledger, early("b")).await;
        start(&ledger, intent("a")).await;
    }
}

#[tokio::test]
async fn an_operation_that_a_later_one_followed_never_decides_again() {
    let failed = Verdict::not_sent(Code::Unavailable, "it is down");
    for state in State::all() {
        let ledger = state.open();
        for (row, end) in [("failed", failed.clone()), ("succeeded", success())] {
            let first = start(&ledger, intent(row)).await;
            ledger.settle(&first, end, false).await.unwrap();
            ledger.heard(&first);
            let second = start(&ledger, intent(row)).await;
            ledger.settle(&second, success(), false).await.unwrap();
            ledger.heard(&second);

            ledger.unheard(&first);
            ledger.settle_late(&first, success()).await.unwrap();
            let third = start(&ledger, intent(row)).await;

            ledger.settle(&third, success(), false).await.unwrap();
            ledger.heard(&third);
            ledger.unheard(&third);
            let repeat = ledger.begin(intent(row), None).await.unwrap();
            assert!(matches!(repeat, Admission::Hold(told) if told.operation == Some(third)), "{row}");
        }
    }
}
