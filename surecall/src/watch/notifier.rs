//! Delivers the ledger's notices, apart from every call.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::join_all;
use surecall_ledger::{Ledger, LedgerError, events::Notice};
use tokio::{
    runtime::Handle,
    sync::Mutex,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::Receiver;

/// How often the state is asked for what other processes, or the passing of time, have made due.
const POLL: Duration = Duration::from_secs(1);
/// How long a process that is about to exit goes on delivering.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// Tells [`Receiver`]s of incidents and of requests for approval.
///
/// A notice is stored before it is delivered, and stays until each receiver has taken it. So one that
/// this process cannot deliver is left to the next that has the same receiver.
#[derive(Clone, Debug)]
pub struct Notifier {
    routes: Arc<[Arc<Route>]>,
    /// The deliveries stop with the last clone.
    tasks: Arc<OnceLock<JoinSet<()>>>,
}

/// The way to one receiver, which a slow neighbour does not hold up.
#[derive(Debug)]
struct Route {
    ledger: Ledger,
    receiver: Receiver,
    name: String,
    /// The names of all receivers: news is posted to all of them at once.
    everyone: Vec<String>,
    /// Held while delivering, so that a flush waits for a delivery that is under way.
    busy: Mutex<()>,
}

impl Notifier {
    /// A notifier that delivers in the background, on the tokio runtime that it is made or first used in.
    pub fn new(ledger: &Ledger, receivers: Vec<Receiver>) -> Self {
        let everyone: Vec<_> = receivers.iter().map(Receiver::name).collect();
        let route = |receiver: Receiver| {
            let (ledger, name, everyone) = (ledger.clone(), receiver.name(), everyone.clone());
            Arc::new(Route { ledger, receiver, name, everyone, busy: Mutex::new(()) })
        };
        let notifier = Self { routes: receivers.into_iter().map(route).collect(), tasks: Arc::default() };
        notifier.start();
        notifier
    }

    pub(super) fn start(&self) {
        if Handle::try_current().is_ok() {
            self.tasks.get_or_init(|| self.routes.iter().map(|route| route.clone().serve()).collect());
        }
    }

    /// Whether there is anyone to tell.
    pub(crate) fn has_receivers(&self) -> bool {
        !self.routes.is_empty()
    }

    /// Stores `notice` for every receiver, and does not wait for them. Sending it again changes nothing.
    pub(crate) async fn send(&self, notice: Notice) -> Result<(), LedgerError> {
        let Some(route) = self.routes.first() else { return Ok(()) };
        self.start();
        route.ledger.post_notice(notice, route.everyone.clone()).await
    }

    /// Delivers what is due, for three seconds at most. Call it before the process exits.
    pub async fn flush(&self) {
        let deliveries = self.routes.iter().map(|route| async {
            route.ledger.flush().await;
            route.deliver().await
        });
        // What is left stays in the outbox.
        let _ = timeout(LAST_CHANCE, join_all(deliveries)).await;
    }
}

impl Route {
    async fn serve(self: Arc<Self>) {
        loop {
            let news = self.ledger.news_may_be_due();
            if self.deliver().await {
                let _ = timeout(POLL, news).await;
            } else {
                sleep(POLL).await;
            }
        }
    }

    /// Delivers until nothing is due, which it returns `true` for, or until something fails.
    async fn deliver(&self) -> bool {
        let _busy = self.busy.lock().await;
        let emptied = self.empty_outbox().await;
        emptied.inspect_err(|error| tracing::debug!(%error, "the outbox cannot be read")).unwrap_or(false)
    }

    async fn empty_outbox(&self) -> Result<bool, LedgerError> {
        self.ledger.post_news(self.everyone.clone()).await?;
        while let Some(delivery) = self.ledger.take_delivery(&self.name).await? {
            if let Err(error) = self.receiver.deliver(&delivery.notice).await {
                tracing::warn!(receiver = ?self.receiver, %error, "a notice was not delivered, and will be tried again");
                return self.ledger.undelivered(delivery).await.map(|()| false);
            }
            self.ledger.delivered(delivery).await?;
        }
        Ok(true)
    }
}
