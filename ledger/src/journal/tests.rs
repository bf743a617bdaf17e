use std::time::Duration;

use surecall_health_core::{Digest, Effect, EffectClass, Json, Status};

use super::*;
use crate::{new_id, testing::State};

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
