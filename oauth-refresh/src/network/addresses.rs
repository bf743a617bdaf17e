//! Name resolution for the requests of one sign-in or refresh.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Looks each name up once, so that the address that was checked is the one that is connected to.
#[derive(Clone, Default)]
pub(super) struct Addresses(pub(super) Arc<Mutex<HashMap<String, Vec<IpAddr>>>>);

impl Addresses {
    pub(super) async fn of(&self, url: &Url) -> Vec<IpAddr> {
        match url.host() {
            Some(Host::Domain(name)) => self.named(name).await,
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            None => Vec::new(),
        }
    }

    /// A name that does not resolve has no addresses: only a proxy can then reach it.
    async fn named(&self, name: &str) -> Vec<IpAddr> {
        if let Some(known) = self.0.lock().get(name) {
            return known.clone();
        }
        let found =
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|it| it.ip()).collect();
        self.0.lock().entry(name.to_owned()).or_insert(found).clone()
    }
}

impl Resolve for Addresses {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.clone();
        Box::pin(async move {
            let found = addresses.named(name.as_str()).await;
            if found.is_empty() {
                return Err(io::Error::other("the name does not resolve").into());
            }
            Ok(Box::new(found.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}
