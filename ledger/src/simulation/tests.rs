use std::time::Duration;

use surecall_health_core::{Code, operation::Admission};
use surecall_oauth_refresh::CredentialStore;

use super::*;
use crate::journal::tests::{intent, start, success};

fn once(state: &Simulated, fault: StoreFault) {
    let mut fault = Some(fault);
    state.set_faults(move || fault.take());
}

#[tokio::test(start_paused = true)]
async fn a_killed_process_loses_its_locks_and_its_say() {
    let state = Simulated::new();
    let (first, second) = (state.open(), state.open());
    let id = start(&first, intent("a")).await;
    let _lock = first.try_lock("desk").await.unwrap().unwrap();
    assert!(matches!(second.begin(intent("a"), None).await, Ok(Admission::Join(_))));
    assert!(second.try_lock("desk").await.unwrap().is_none());

    state.kill(&first);
    assert!(first.settle(&id, success(), false).await.is_err());
    assert!(first.save("desk", "late".into()).await.is_err());
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert!(second.operation(&id).await.unwrap().unwrap().is_in_doubt());
    assert!(second.load("desk").await.unwrap().is_none());
    assert!(second.try_lock("desk").await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_failed_begin_leaves_nothing_in_flight_whether_or_not_it_was_committed() {
    for (fault, code) in
        [(StoreFault::Refused, None), (StoreFault::Unconfirmed, Some(Code::LedgerUnavailable))]
    {
        let state = Simulated::new();
        let (first, second, write) = (state.open(), state.open(), intent("a"));
        once(&state, fault);
        assert!(first.begin(write.clone(), None).await.is_err());
        tokio::time::sleep(Duration::from_secs(1)).await;
        let stored = second.operation(&write.id).await.unwrap();
        assert_eq!(stored.map(|operation| operation.verdict.unwrap().code.unwrap()), code);
        start(&second, intent("a")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_simulation_starts_empty_at_the_same_time() {
    for _ in 0..2 {
        let state = Simulated::new();
        let ledger = state.open();
        tokio::time::sleep(Duration::from_secs(7)).await;
        state.jump_clock(SignedDuration::from_secs(-2));
        let id = start(&ledger, intent("a")).await;
        assert_eq!(ledger.operation(&id).await.unwrap().unwrap().started_at, EPOCH + Duration::from_secs(5));
    }
}

#[tokio::test(start_paused = true)]
async fn paced_work_waits_and_then_shares_one_commit() {
    let state = Simulated::new();
    let (ledger, began) = (state.open_paced(|| Duration::from_secs(1)), Instant::now());
    once(&state, StoreFault::Refused);
    let (first, second) = tokio::join!(ledger.check(), ledger.check());
    assert!(first.is_err() && second.is_err());
    assert_eq!(began.elapsed(), Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_state_out_of_reach_fails_reads_until_it_is_back() {
    let state = Simulated::new();
    let ledger = state.open();
    for is_reachable in [false, true] {
        state.set_reachable(is_reachable);
        assert_eq!(ledger.operations_in_doubt().await.is_ok(), is_reachable);
        assert_eq!(ledger.load("desk").await.is_ok(), is_reachable);
    }
}
