//! This process's view of one server's grant, which calls read without a lock.

use std::{
    sync::{
        Arc, Once, Weak,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use surecall_health_core::{Code, Token};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use url::Url;

use crate::{
    CredentialStore, Denial, Error, Flow, Lease, OAuth,
    denial::Remedy,
    grant::Grant,
    turn::{OUTAGE_PAUSE, State, Turn},
    vault::Vault,
};

/// How often the store is read for what other processes did.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a call that could go ahead waits for the store, or for an early refresh.
const SHORT_WAIT: Duration = Duration::from_secs(2);
/// How long a call waits for a refresh, which carries on regardless.
const LONG_WAIT: Duration = Duration::from_secs(10);
/// How long an exit waits for a refresh, whose new token would otherwise be lost.
const LAST_WAIT: Duration = Duration::from_secs(45);
/// How long after a missing scope each call looks for the sign-in that grants it.
const ALERT_SECONDS: i64 = 600;

pub(crate) struct Keeper {
    pub(crate) server: Url,
    pub(crate) settings: OAuth,
    pub(crate) vault: Vault,
    pub(crate) remedy: Remedy,
    /// Whether a renewal is under way, or its result is not saved yet.
    pub(crate) is_unsettled: AtomicBool,
    /// Empty until the store was first asked.
    held: ArcSwapOption<Held>,
    state: Arc<Mutex<State>>,
    /// A Unix time, or 0 for not at all.
    alert_until: AtomicI64,
    watching: Once,
}

struct Held {
    grant: Grant,
    token: Option<Token>,
}

impl Held {
    fn new(grant: Grant) -> Arc<Self> {
        Arc::new(Self { token: grant.access.as_ref().and_then(|it| Token::bearer(it.secret())), grant })
    }

    fn lease(&self) -> Lease {
        Lease::new(self.token.clone(), self.grant.id)
    }
}

impl Keeper {
    pub(crate) fn new(server: Url, settings: OAuth, store: Arc<dyn CredentialStore>) -> Self {
        Self {
            vault: Vault::new(store, settings.key(&server)),
            remedy: Remedy::of(&server, &settings),
            server,
            settings,
            is_unsettled: AtomicBool::new(false),
            held: ArcSwapOption::empty(),
            state: Arc::default(),
            alert_until: AtomicI64::new(0),
            watching: Once::new(),
        }
    }

    /// The lease, if nothing must be done first.
    pub(crate) fn ready(&self) -> Option<Lease> {
        let held = self.held.load();
        let held = held.as_deref().filter(|held| !self.wants_renewal(&held.grant) && !self.is_alert())?;
        Some(held.lease())
    }

    pub(crate) async fn lease(self: &Arc<Self>) -> Result<Lease, Denial> {
        if self.held.load().is_none() || self.is_alert() {
            // A store that fails or hangs must not stop a call whose token may work.
            let _ = timeout(SHORT_WAIT, self.in_turn(async |mut turn| turn.sync().await)).await;
        }
        let held = self.held();
        if !self.wants_renewal(&held.grant) {
            return Ok(held.lease());
        }
        if !held.grant.is_expired(&self.settings) {
            let early = timeout(SHORT_WAIT, self.renew(held.grant.id)).await;
            return Ok(early.ok().and_then(Result::ok).unwrap_or_else(|| held.lease()));
        }
        match self.renew(held.grant.id).await {
            // The clock may be wrong, or the server lenient: it has the last word on a token.
            Err(denial) if denial.code == Code::InvalidToken && held.token.is_some() => Ok(held.lease()),
            renewed => renewed,
        }
    }

    /// A token newer than that of the grant `spent`.
    pub(crate) async fn renew(self: &Arc<Self>, spent: u64) -> Result<Lease, Denial> {
        let renewal = self.in_turn(|mut turn| {
            self.is_unsettled.store(true, Relaxed);
            async move { turn.renew(spent).await }
        });
        match timeout(LONG_WAIT, renewal).await {
            Ok(Ok(())) => {
                let held = self.held();
                Ok(held.lease().renewed_at(held.grant.issued_at))
            }
            Ok(Err(denial)) => Err(self.unless_signing_in(denial).await),
            Err(_) => Err(Denial::outage("the refresh is still under way", OUTAGE_PAUSE)),
        }
    }

    pub(crate) async fn settle(self: &Arc<Self>) -> Result<(), Error> {
        // Otherwise a store that hangs would hold up an exit that has nothing to lose.
        if !self.is_unsettled.load(Relaxed) {
            return Ok(());
        }
        let flushed = timeout(LAST_WAIT, self.in_turn(async |mut turn| turn.flush().await)).await;
        Ok(flushed.map_err(|_| Error::unavailable("the refresh is still under way"))??)
    }

    /// Stops refreshes for a while, since the token of the new grant `rejected` did no better.
    pub(crate) async fn distrust(self: &Arc<Self>, rejected: u64, problem: &'static str) {
        let _ = timeout(SHORT_WAIT, self.in_turn(async move |mut turn| turn.pause(rejected, problem).await))
            .await;
    }

    pub(crate) async fn unless_signing_in(&self, denial: Denial) -> Denial {
        match timeout(SHORT_WAIT, self.vault.is_signing_in()).await {
            Ok(Ok(true)) => Denial::signing_in(),
            _ => denial,
        }
    }

    /// Has calls read the store first, so that the very next one after a sign-in gains from it.
    pub(crate) fn expect_sign_in(&self) {
        self.alert_until.store(self.settings.now().as_second() + ALERT_SECONDS, Relaxed);
    }

    fn is_alert(&self) -> bool {
        let until = self.alert_until.load(Relaxed);
        until != 0 && self.settings.now().as_second() < until
    }

    pub(crate) fn can_renew(&self, grant: &Grant) -> bool {
        grant.refresh.is_some() || self.settings.flow == Flow::ClientCredentials
    }

    pub(crate) fn wants_renewal(&self, grant: &Grant) -> bool {
        self.can_renew(grant) && grant.is_due(&self.settings)
    }

    pub(crate) fn grant(&self) -> Grant {
        self.held().grant.clone()
    }

    fn held(&self) -> Arc<Held> {
        self.held.load_full().unwrap_or_else(|| {
            let first = Held::new(Grant::first(&self.settings));
            let raced = self.held.compare_and_swap(&None::<Arc<Held>>, Some(first.clone()));
            (*raced).clone().unwrap_or(first)
        })
    }

    pub(crate) fn hold(&self, grant: Grant) {
        self.held.store(Some(Held::new(grant)));
    }

    /// Runs `work` when no other is running, in a task that finishes even if the caller goes away.
    pub(crate) async fn in_turn<F>(self: &Arc<Self>, work: impl FnOnce(Turn) -> F) -> F::Output
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        self.watching.call_once(|| drop(tokio::spawn(watch(Arc::downgrade(self)))));
        let turn = Turn::new(self.clone(), self.state.clone().lock_owned().await);
        match tokio::spawn(work(turn)).await.map_err(|error| error.try_into_panic()) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is ending, and this task with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// Picks up other processes' sign-ins, sign-outs and refreshes, and retries a save that failed.
async fn watch(keeper: Weak<Keeper>) {
    loop {
        sleep(WATCH_INTERVAL).await;
        let Some(keeper) = keeper.upgrade() else { return };
        if let Ok(state) = keeper.state.clone().try_lock_owned() {
            // A store that fails now is reported to the first call that needs it.
            let _ = Turn::new(keeper, state).sync().await;
        }
    }
}
