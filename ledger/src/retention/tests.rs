use surecall_health_core::{Verdict, operation::Intent};

use super::*;
use crate::{
    Ledger,
    journal::tests::{intent, start, success},
    testing::State,
};

const NOTHING: Retention = Retention { age: Duration::ZERO, max_events: 0 };

fn brief(what: &str) -> Intent {
    Intent { repeat_window: Duration::ZERO, ..intent(what) }
}

async fn count(ledger: &Ledger) -> u64 {
    let count = |tx: &mut Tx<'_>| {
        journal::empty_log(tx)?;
        tx.one("SELECT COUNT(*) FROM operations", &[], |row| row.get(0))
    };
    ledger.transact(Access::Write, count).await.unwrap().unwrap()
}

#[tokio::test]
async fn only_what_nothing_depends_on_ages_out() {
    for state in State::all() {
        let ledger = state.open();
        let mut rows = Vec::new();
        for (row, intent, verdict, kept) in [
            ("ended", brief("a"), Some(success()), false),
            ("in flight", brief("b"), None, true),
            ("in doubt", brief("c"), Some(Verdict::interrupted()), true),
            ("named", Intent { named: true, ..brief("d") }, Some(success()), true),
            ("holding its repeat", intent("e"), Some(success()), true),
        ] {
            let id = start(&ledger, intent).await;
            if let Some(verdict) = verdict {
                ledger.settle(&id, verdict, false).await.unwrap();
            }
            rows.push((row, id, kept));
        }

        ledger.retain(Retention::default());
        ledger.check().await.unwrap();
        assert_eq!(count(&ledger).await, 5, "all are young");

        ledger.retain(NOTHING);
        ledger.retain_by_default();
        ledger.check().await.unwrap();
        for (row, id, kept) in rows {
            assert_eq!(ledger.operation(&id).await.unwrap().is_some(), kept, "{row}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_goes_one_batch_a_commit_after_thirty_days() {
    let ledger = Ledger::memory();
    for n in 0..2 * BATCH + 1 {
        let id = start(&ledger, brief(&n.to_string())).await;
        ledger.settle(&id, success(), false).await.unwrap();
    }
    tokio::time::advance(Duration::from_secs(31 * 24 * 3600)).await;
    let counts = [count(&ledger).await, count(&ledger).await, count(&ledger).await];
    assert_eq!(counts, [2 * BATCH + 1, 1, 0]);
}

#[tokio::test]
async fn a_process_that_chooses_no_retention_follows_the_last_that_did() {
    for state in State::shared() {
        let (chooser, other) = (state.open(), state.open());
        chooser.retain(NOTHING);
        chooser.check().await.unwrap();
        chooser.flush().await;

        let id = start(&other, brief("a")).await;
        other.settle(&id, success(), false).await.unwrap();
        other.retain_by_default();
        other.check().await.unwrap();
        assert_eq!(count(&other).await, 0);
    }
}
