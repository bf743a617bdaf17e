//! Credentials against mock authorization servers. Two `Credentials` on one store stand for two processes.

mod discovery;
mod refresh;
mod replies;
mod sign_in;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use surecall_oauth_refresh::{
    CredentialStore, Credentials, Denial, Error, ExposeSecret, Lease, MemoryStore, OAuth, SecretString,
    SignIn, SignedIn, StoreError, StoreFuture, StoreLock,
};

/// Never connected to: these tests play the server's part themselves.
const SERVER: &str = "http://127.0.0.1:1/mcp";

/// A store that can be looked into and broken.
#[derive(Debug, Default)]
struct Store {
    inner: MemoryStore,
    last_saved: Mutex<String>,
    /// How many more saves work, if they are limited.
    saves_left: Mutex<Option<usize>>,
    is_unreadable: Mutex<bool>,
    hangs: Mutex<bool>,
    loads: AtomicUsize,
}

impl Store {
    fn new() -> Arc<Self> {
        Arc::default()
    }

    fn process(self: &Arc<Self>, server: &str, settings: &OAuth) -> Credentials {
        Credentials::oauth(server.parse().unwrap(), settings.clone(), self.clone()).unwrap()
    }

    async fn record(&self) -> Value {
        let key = self.last_saved.lock().clone();
        serde_json::from_str(self.inner.load(&key).await.unwrap().unwrap().expose_secret()).unwrap()
    }

    /// Moves these times in the stored record into the past.
    async fn age(&self, pointers: &[&str]) {
        let mut record = self.record().await;
        for pointer in pointers {
            *record.pointer_mut(pointer).unwrap() = "2001-01-01T00:00:00Z".into();
        }
        let key = self.last_saved.lock().clone();
        self.inner.save(&key, record.to_string().into()).await.unwrap();
    }
}

impl CredentialStore for Store {
    fn load<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<SecretString>> {
        self.loads.fetch_add(1, SeqCst);
        if *self.hangs.lock() {
            return Box::pin(std::future::pending());
        }
        if *self.is_unreadable.lock() {
            return Box::pin(async { Err(StoreError::new("the disk is gone")) });
        }
        self.inner.load(key)
    }

    fn save<'a>(&'a self, key: &'a str, value: SecretString) -> StoreFuture<'a, ()> {
        match &mut *self.saves_left.lock() {
            Some(0) => return Box::pin(async { Err(StoreError::new("the disk is full")) }),
            Some(left) => *left -= 1,
            None => {}
        }
        *self.last_saved.lock() = key.to_owned();
        self.inner.save(key, value)
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.inner.remove(key)
    }

    fn try_lock<'a>(&'a self, key: &'a str) -> StoreFuture<'a, Option<StoreLock>> {
        self.inner.try_lock(key)
    }
}

fn first_tokens(token_url: &str, access: &str, refresh: &str) -> OAuth {
    OAuth::new()
        .token_url(token_url.parse().unwrap())
        .client_id("agent")
        .access_token(access)
        .refresh_token(refresh)
}

fn secret(lease: &Lease) -> Option<&str> {
    lease.token()?.header().to_str().unwrap().strip_prefix("Bearer ")
}

/// What a call does when the server answers 401.
async fn meet_401(credentials: &Credentials) -> Result<Lease, Denial> {
    credentials.renew(&credentials.lease().await?).await
}

async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Waits until the process has noticed what another one stored.
async fn until_token(credentials: &Credentials, expected: Option<&str>) {
    for _ in 0..100 {
        if secret(&credentials.lease().await.unwrap()) == expected {
            return;
        }
        skip(Duration::from_secs(1)).await;
    }
    panic!("the token never became {expected:?}");
}

fn browser() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// Signs in with a browser on this machine.
async fn sign_in(credentials: &Credentials, request: SignIn) -> Result<SignedIn, Error> {
    let pending = credentials.sign_in(request).await?;
    let (page, redirect) =
        tokio::join!(browser().build().unwrap().get(pending.url().clone()).send(), pending.redirected());
    assert_eq!(page.unwrap().status(), 200);
    pending.finish(&redirect).await
}
