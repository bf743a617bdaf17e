use std::time::Duration;

use futures_util::future::join_all;
use surecall_health_core::{
    Json, Verdict,
    operation::{Admission, Intent, Mode},
};

use super::*;
use crate::{
    Ledger, Retention,
    journal::tests::{intent, start, success},
    new_id,
    sql::Access,
    testing::State,
};

async fn number(ledger: &Ledger, sql: &'static str) -> i64 {
    ledger.transact(Access::Read, |tx| tx.one(sql, &[], |row| row.get(0))).await.unwrap().unwrap_or(0)
}

async fn lap(ledger: &Ledger) -> i64 {
    number(ledger, "SELECT lap FROM journal_lap").await
}

/// A write whose record takes about so many blocks.
fn large(what: &str, blocks: usize) -> Intent {
    Intent { shown: Some(Json::from(&*"x".repeat(blocks * BLOCK))), ..intent(what) }
}

/// Makes other writes until the log has been folded.
async fn run_a_lap(ledger: &Ledger) {
    let before = lap(ledger).await;
    while lap(ledger).await == before {
        start(ledger, large(&new_id(), 20)).await;
    }
}

async fn held_by(ledger: &Ledger, intent: Intent) -> Option<String> {
    match ledger.begin(intent, None).await.unwrap() {
        Admission::Join(first) => Some(first.id().into()),
        Admission::Hold(told) => told.operation,
        Admission::Run(..) => None,
    }
}

#[tokio::test]
async fn a_fold_between_any_two_steps_of_a_write_changes_nothing() {
    for state in State::all() {
        let (writer, other) = (state.open(), state.open());
        for fold_at in 0..4 {
            let what = fold_at.to_string();
            let repeat_after = async |step, waited| {
                if step == fold_at {
                    run_a_lap(&other).await;
                }
                held_by(&other, Intent { waited: Duration::from_secs(waited), ..intent(&what) }).await
            };
            let id = start(&writer, intent(&what)).await;
            assert_eq!(repeat_after(0, 0).await.as_ref(), Some(&id), "in flight");

            writer.settle(&id, success(), false).await.unwrap();
            assert_eq!(repeat_after(1, 0).await.as_ref(), Some(&id), "not heard");

            writer.heard(&id);
            writer.flush().await;
            assert_eq!(repeat_after(2, 600).await.as_ref(), Some(&id), "asked before it was heard");

            writer.unheard(&id);
            writer.flush().await;
            assert_eq!(repeat_after(3, 0).await.as_ref(), Some(&id), "taken back");

            writer.heard(&id);
            writer.flush().await;
            assert_eq!(repeat_after(4, 0).await, None, "heard");
        }
    }
}

#[tokio::test]
async fn a_process_that_slept_through_several_laps_misses_nothing() {
    for state in State::shared() {
        let (sleeper, busy) = (state.open(), state.open());
        let id = start(&sleeper, intent("a")).await;
        sleeper.settle(&id, Verdict::interrupted(), false).await.unwrap();
        assert_eq!(sleeper.operations_in_doubt().await.unwrap().len(), 1);

        let mut ids = Vec::new();
        for what in ["first lap", "second lap"] {
            ids.push((what, start(&busy, intent(what)).await));
            run_a_lap(&busy).await;
        }
        ids.push(("in the log", start(&busy, intent("in the log")).await));
        busy.settle_late(&id, success()).await.unwrap();
        ids.push(("a", id));

        for (what, id) in ids {
            assert_eq!(held_by(&sleeper, intent(what)).await, Some(id), "{what}");
        }
        assert_eq!(sleeper.operations_in_doubt().await.unwrap(), []);
    }
}

#[tokio::test]
async fn of_identical_writes_in_several_processes_one_runs_through_many_folds() {
    for state in State::shared() {
        let ledgers = [state.open(), state.open(), state.open()];
        let each = async |ledger| {
            let mut ran = Vec::new();
            for n in 0..60 {
                if held_by(ledger, large(&n.to_string(), n % 12)).await.is_none() {
                    ran.push(n);
                }
            }
            ran
        };
        let mut ran = join_all(ledgers.iter().map(each)).await.concat();
        ran.sort_unstable();
        assert_eq!(ran, Vec::from_iter(0..60));
        assert_ne!(lap(&ledgers[0]).await, 0);
    }
}

#[tokio::test]
async fn repeats_are_held_however_many_operations_stand_in_the_table() {
    for state in State::all() {
        let ledger = state.open();
        for names in [0..1000, 1000..1100] {
            let all = names.map(|n| intent(&n.to_string()));
            let ids = join_all(all.clone().map(|intent| start(&ledger, intent))).await;
            ledger.transact(Access::Write, empty).await.unwrap();
            let holders = join_all(all.map(|intent| held_by(&ledger, intent))).await;
            assert_eq!(holders, Vec::from_iter(ids.into_iter().map(Some)));
        }
    }
}

#[tokio::test]
async fn a_record_larger_than_the_log_goes_straight_to_the_table() {
    for state in State::shared() {
        let (huge, first) = (large("a", 200), state.open());
        let id = start(&first, huge.clone()).await;
        assert_eq!(number(&first, "SELECT COUNT(*) FROM journal_log").await, 0);
        assert_eq!(state.open().operation(&id).await.unwrap().unwrap().intent, huge);
    }
}

#[tokio::test]
async fn a_write_with_an_id_that_is_taken_is_refused_and_changes_nothing() {
    for state in State::all() {
        let ledger = state.open();
        let failed = start(&ledger, intent("a")).await;
        let verdict = Verdict::not_sent(surecall_health_core::Code::Unavailable, "it is down");
        ledger.settle(&failed, verdict, false).await.unwrap();
        let id = start(&ledger, intent("b")).await;
        for _in_the_log_and_then_in_the_table in 0..2 {
            let twin = ledger.begin(Intent { id: id.clone(), ..intent("a") }, None).await;
            assert!(matches!(twin, Err(LedgerError::Statement(_))));
            let last = ledger.query(|tx| crate::journal::newest(tx, intent("a").identity)).await.unwrap();
            assert_eq!(last.unwrap().id(), failed);
            run_a_lap(&ledger).await;
        }
    }
}

#[tokio::test]
async fn an_id_in_the_table_is_taken_whatever_its_characters() {
    for state in State::all() {
        let (ledger, ids) = (state.open(), ["Z", "b", "~a"]);
        for id in ids {
            start(&ledger, Intent { id: id.into(), ..intent(id) }).await;
        }
        ledger.transact(Access::Write, empty).await.unwrap();
        for id in ids {
            let twin = ledger.begin(Intent { id: id.into(), ..intent("other") }, None).await;
            assert!(matches!(twin, Err(LedgerError::Statement(_))), "{id}");
        }
    }
}

#[tokio::test]
async fn a_fold_that_is_undone_loses_nothing() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, intent("a")).await;
        let fails = |tx: &mut Tx<'_>| empty(tx).and_then(|()| tx.script("NOT SQL"));
        assert!(ledger.transact(Access::Write, fails).await.is_err());
        ledger.settle(&id, success(), false).await.unwrap();
        for ledger in [ledger, state.open()] {
            assert_eq!(held_by(&ledger, intent("a")).await.as_ref(), Some(&id));
        }
    }
}

#[tokio::test]
async fn what_ages_out_leaves_no_copy_in_the_log() {
    for state in State::all() {
        let ledger = state.open();
        let id = start(&ledger, Intent { repeat_window: Duration::ZERO, ..intent("a") }).await;
        ledger.settle(&id, success(), false).await.unwrap();
        ledger.retain(Retention { age: Duration::ZERO, max_events: 0 });
        ledger.check().await.unwrap();
        assert_eq!(ledger.operation(&id).await.unwrap(), None);
        assert_eq!(number(&ledger, "SELECT COUNT(*) FROM journal_log").await, 0);
    }
}

#[tokio::test]
async fn processes_hold_each_others_repeats_after_the_state_is_set_back() {
    for refills in [0, 5] {
        for state in State::shared() {
            let (ahead, other) = (state.open(), state.open());
            for what in ["kept", "lost", "lost too"] {
                start(&ahead, intent(what)).await;
            }
            let restore = |tx: &mut Tx<'_>| tx.execute("DELETE FROM journal_log WHERE block > 1", &[]);
            state.open().transact(Access::Write, restore).await.unwrap();
            for n in 0..refills {
                start(&other, intent(&n.to_string())).await;
            }
            for (what, first, second) in [("a", &other, &ahead), ("b", &ahead, &other)] {
                let id = start(first, intent(what)).await;
                assert_eq!(held_by(second, intent(what)).await, Some(id), "{what} after {refills}");
            }
            assert!(held_by(&ahead, intent("kept")).await.is_some());
        }
    }
}

#[tokio::test]
async fn a_damaged_log_is_a_corrupt_state() {
    for state in State::shared() {
        let ledger = state.open();
        start(&ledger, intent("a")).await;
        let damage = |tx: &mut Tx<'_>| tx.execute("UPDATE journal_log SET changes = ?1", &[&vec![1_u8, 9]]);
        ledger.transact(Access::Write, damage).await.unwrap();
        assert!(matches!(state.open().begin(intent("a"), None).await, Err(LedgerError::Corrupt(_))));
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_record_that_the_database_cannot_hold_is_refused_and_stops_no_other() {
    let Some(url) = crate::testing::postgres_url() else { return };
    let name = format!("latin_{}", new_id());
    let create = format!("CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    let (client, connection) =
        tokio_postgres::connect(url.split('?').next().unwrap(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(&create).await.unwrap();

    let ledger = State::Postgres(format!("{url}&dbname={name}")).open();
    let showing = |text: &str| Intent { shown: Some(text.into()), ..intent(text) };
    for refused in [showing("5 €"), Intent { id: "x".repeat(5000), ..intent("long") }] {
        assert!(matches!(ledger.begin(refused, None).await, Err(LedgerError::Statement(_))));
    }
    let id = start(&ledger, showing("café")).await;
    run_a_lap(&ledger).await;
    assert_eq!(held_by(&ledger, showing("café")).await, Some(id));
}

/// The bytes are spelt out, so that a change to the types that make them cannot go unnoticed.
#[tokio::test]
async fn a_log_in_the_third_format_is_read() {
    let identity = intent("a").identity;
    let body = format!(
        r#"{{"intent":{{"id":"op","agent":"bot","server":"desk","tool":"t","identity":"{identity}",
        "arguments":"{identity}","class":"write","repeat_window":{{"secs":3600,"nanos":0}}}},"runner":"gone",
        "started_at":"2027-01-02T10:00:00Z","updated_at":"2027-01-02T10:00:00Z","baseline":"unknown"}}"#
    );
    let length = [body.len() as u8 | 0x80, (body.len() >> 7) as u8];
    // Number 7, past, not heard, ended at 1 and idle from 2. Then padding, and a mark: open, and heard.
    let saved = [&[1, 0, 14], &identity.0[..], &[0, 0, 1, 2, 1, 4, 2], b"op", &length, body.as_bytes()];
    let bytes = [&saved.concat()[..], &[0, 0, 0], &[1, 1, 14, 1, 1]].concat();
    for state in State::shared() {
        let (writer, bytes) = (state.open(), bytes.clone());
        let insert = move |tx: &mut Tx<'_>| {
            tx.execute(
                "INSERT INTO journal_log VALUES (1, 0, 5, ?1), (2, 0, 5, ?2)",
                &[&&bytes[..9], &&bytes[9..]],
            )
        };
        writer.transact(Access::Write, insert).await.unwrap();
        let repeat = state.open().begin(intent("a"), None).await.unwrap();
        assert!(
            matches!(repeat, Admission::Run(first, Mode::Reconcile) if first.id() == "op" && first.heard)
        );
    }
}

/// Like the log's bytes, the text is spelt out.
#[tokio::test]
async fn a_brief_in_the_third_format_is_read() {
    let key = Some(Json::from("k"));
    let expected = Intent { id: "op".into(), key, verifiable: true, ..intent("a") };
    let (identity, times) = (expected.identity, "[1798884000000000000,1798884001000000000]");
    let body = format!(
        r#"[["bot","desk","create_ticket"],"{identity}","write",[false,true],["k",null],3600,{times},null]"#
    );
    for state in State::all() {
        let (ledger, body) = (state.open(), body.clone());
        let sql = "INSERT INTO operations (id, identity, standing, heard, body) VALUES ('op', ?1, 0, 1, ?2)";
        ledger.transact(Access::Write, move |tx| tx.execute(sql, &[&identity.0, &body])).await.unwrap();
        let found = ledger.operation("op").await.unwrap().unwrap();
        assert_eq!((&found.intent, found.heard), (&expected, true));
        assert_eq!(found.updated_at.to_string(), "2027-01-02T10:00:01Z");
        assert_eq!(found.verdict, Some(found.label(success())));
    }
}
