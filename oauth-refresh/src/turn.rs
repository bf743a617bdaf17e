//! Changes to a grant, one at a time: lock, read again, refresh, save, and only then use.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use surecall_health_core::Code;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    Denial, Error, Flow, StoreError, StoreLock,
    discovery::Discovered,
    exchange::TokenEndpoint,
    grant::{Grant, Issuer},
    keeper::Keeper,
    network::Network,
    registration::Client,
};

/// How long the token endpoint is left alone after a failure that says nothing about the grant.
pub(crate) const OUTAGE_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_OUTAGE_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct State {
    unsaved: Option<Unsaved>,
    outage: Option<(Instant, Denial)>,
}

/// The held grant is newer than the stored one.
struct Unsaved {
    replaces: u64,
    /// Kept, so that no other process sends the spent refresh token that is still in the store.
    lock: Option<StoreLock>,
}

/// The right, within this process, to change a grant.
pub(crate) struct Turn {
    keeper: Arc<Keeper>,
    state: OwnedMutexGuard<State>,
}

impl Turn {
    pub(crate) fn new(keeper: Arc<Keeper>, state: OwnedMutexGuard<State>) -> Self {
        Self { keeper, state }
    }

    /// Brings the store and this process into agreement, on whichever is newer.
    pub(crate) async fn sync(&mut self) -> Result<(), StoreError> {
        let keeper = &self.keeper;
        let needs_lock = self.state.unsaved.as_ref().is_some_and(|unsaved| unsaved.lock.is_none());
        let _lock = if needs_lock { Some(keeper.vault.lock().await?) } else { None };
        let stored = keeper.vault.load().await?.unwrap_or_else(|| Grant::first(&keeper.settings));
        match &self.state.unsaved {
            Some(unsaved) if unsaved.replaces == stored.id => keeper.vault.save(&keeper.grant()).await?,
            _ => keeper.hold(stored),
        }
        self.state.unsaved = None;
        Ok(())
    }

    pub(crate) async fn flush(&mut self) -> Result<(), StoreError> {
        if self.state.unsaved.is_some() { self.sync().await } else { Ok(()) }
    }

    /// Ends with a token newer than that of the grant `spent`, or with the reason why not.
    pub(crate) async fn renew(&mut self, spent: u64) -> Result<(), Denial> {
        if self.is_renewed(spent) {
            return Ok(());
        }
        // What needs no refresh needs no lock. A store that fails here fails again below.
        let synced = self.sync().await;
        if !self.keeper.can_renew(&self.keeper.grant()) {
            synced.map_err(|error| {
                self.keeper.remedy.for_token(Code::InvalidToken, &Error::from(error).to_string())
            })?;
        }
        if let Some(outcome) = self.without_refresh(spent) {
            return outcome;
        }
        let lock = match self.lock_to_spend().await {
            Ok(lock) => Some(lock),
            // These spend nothing, so they can do without the store.
            Err(_) if self.keeper.settings.flow == Flow::ClientCredentials => None,
            Err(error) => return Err(self.outage(&error.into())),
        };
        if let Some(outcome) = self.without_refresh(spent) {
            return outcome;
        }
        match obtain(&self.keeper, self.keeper.grant()).await {
            Ok(renewed) => {
                tracing::debug!("the token was refreshed");
                self.commit(renewed, lock).await;
                Ok(())
            }
            Err(error @ Error::Unavailable { .. }) => Err(self.outage(&error)),
            Err(error) => {
                let problem = format!("the token cannot be refreshed: {error}");
                self.commit(self.keeper.grant().paused(problem.clone(), &self.keeper.settings), lock).await;
                Err(self.keeper.remedy.for_token(Code::InvalidToken, &problem))
            }
        }
    }

    /// Pauses refreshes, unless the grant `rejected` has been replaced meanwhile.
    pub(crate) async fn pause(&mut self, rejected: u64, problem: &str) {
        let applies = |keeper: &Keeper| {
            let grant = keeper.grant();
            grant.id == rejected && grant.pause(&keeper.settings).is_none()
        };
        if !applies(&self.keeper) {
            return;
        }
        let lock = self.lock().await.ok();
        if applies(&self.keeper) {
            self.commit(self.keeper.grant().paused(problem.to_owned(), &self.keeper.settings), lock).await;
        }
    }

    /// Stores the grant of a sign-in, or none after a sign-out, and returns the one before.
    pub(crate) async fn replace(&mut self, grant: Option<Grant>) -> Result<Grant, StoreError> {
        self.flush().await?;
        let _lock = self.keeper.vault.lock().await?;
        // A damaged record is no reason to keep it.
        let _ = self.sync().await;
        match &grant {
            Some(grant) => self.keeper.vault.save(grant).await?,
            None => self.keeper.vault.remove().await?,
        }
        let before = self.keeper.grant();
        self.keeper.hold(grant.unwrap_or_default());
        self.state.outage = None;
        Ok(before)
    }

    fn is_renewed(&self, spent: u64) -> bool {
        let grant = self.keeper.grant();
        grant.id != spent && grant.access.is_some() && !self.keeper.wants_renewal(&grant)
    }

    /// How a renewal ends if the token endpoint is not to be asked.
    fn without_refresh(&self, spent: u64) -> Option<Result<(), Denial>> {
        if self.is_renewed(spent) {
            return Some(Ok(()));
        }
        let grant = self.keeper.grant();
        let problem = match grant.pause(&self.keeper.settings) {
            _ if !self.keeper.can_renew(&grant) && grant.access.is_none() => "the server wants a sign-in",
            _ if !self.keeper.can_renew(&grant) => {
                "the server rejects the token, and there is no refresh token"
            }
            Some(pause) => &pause.cause,
            None => {
                let (_, denial) = self.state.outage.as_ref().filter(|(until, _)| Instant::now() < *until)?;
                return Some(Err(denial.clone()));
            }
        };
        Some(Err(self.keeper.remedy.for_token(Code::InvalidToken, problem)))
    }

    async fn lock(&mut self) -> Result<StoreLock, StoreError> {
        self.flush().await?;
        let lock = self.keeper.vault.lock().await?;
        self.sync().await?;
        Ok(lock)
    }

    /// A refresh token is spent only once the store has shown that it can take the next.
    async fn lock_to_spend(&mut self) -> Result<StoreLock, StoreError> {
        let lock = self.lock().await?;
        self.keeper.vault.save(&self.keeper.grant()).await?;
        Ok(lock)
    }

    /// Saves, then uses. If the save fails, the grant is used all the same, and saved as soon as can be.
    async fn commit(&mut self, grant: Grant, lock: Option<StoreLock>) {
        let saved = match (&lock, &self.state.unsaved) {
            (Some(_), None) => self.keeper.vault.save(&grant).await,
            _ => Err(StoreError::new("the store is failing")),
        };
        if let Err(error) = saved {
            tracing::warn!(%error, "the credentials are in memory only, until the store works again");
            let replaces = self.keeper.grant().id;
            self.state.unsaved.get_or_insert(Unsaved { replaces, lock });
        }
        self.keeper.hold(grant);
    }

    fn outage(&mut self, error: &Error) -> Denial {
        let wait = match error {
            Error::Unavailable { retry_after: Some(asked), .. } => {
                (*asked).clamp(OUTAGE_PAUSE, LONGEST_OUTAGE_PAUSE)
            }
            _ => OUTAGE_PAUSE,
        };
        let denial = Denial::outage(error, wait);
        self.state.outage = Some((Instant::now() + wait, denial.clone()));
        denial
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.keeper.is_unsettled.store(self.state.unsaved.is_some(), Relaxed);
    }
}

/// Asks for the next tokens of `grant`.
async fn obtain(keeper: &Keeper, mut grant: Grant) -> Result<Grant, Error> {
    let Keeper { server, settings, .. } = keeper;
    let network = &Network::new(server, settings);
    let issuer = match grant.issuer.take() {
        Some(issuer) => issuer,
        None => {
            let discovered = match Discovered::configured(server, settings) {
                Some(configured) => configured,
                None => Discovered::fetch(network, server, settings, None).await?,
            };
            if settings.flow == Flow::ClientCredentials {
                grant.asked.clone_from(&discovered.scope);
            }
            let client = Client::configured(settings, &discovered.metadata);
            Issuer::new(discovered, client.ok_or_else(|| Error::settings("there is no `client_id`"))?)
        }
    };
    let endpoint = TokenEndpoint { network, issuer: &issuer, settings };
    let configured = settings.scope.as_deref();
    let reply = match (settings.flow, &grant.refresh) {
        (Flow::AuthorizationCode, Some(token)) => {
            endpoint.refresh(token, grant.scope.as_deref().or(configured)).await?
        }
        _ => endpoint.client_credentials(configured.or(grant.asked.as_deref())).await?,
    };
    Ok(Grant { issuer: Some(issuer), ..grant }.renewed(&reply, settings.now()))
}
