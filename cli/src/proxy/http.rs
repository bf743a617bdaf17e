//! The front on Streamable HTTP: many agents, each with its own sessions, in both eras of MCP.

mod connection;
mod endpoint;
mod events;
mod headers;
mod identity;
pub(crate) mod jwt;
mod metrics;
mod response;
mod sessions;

use std::{sync::Arc, time::Duration};

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    connection::Unflushed,
    identity::Policy,
    response::{Refusal, Response},
    sessions::Sessions,
};
pub(super) use self::{identity::print_new_token, metrics::Metrics};
use super::{
    outlet::whole,
    session::Load,
    settings::{GLANCE, Scope, Settings},
};
use crate::{exit::Failure, options::Target};

/// How long the calls that were cut off get to say so.
const LAST_WORDS: Duration = Duration::from_secs(1);
const READY_PATIENCE: Duration = Duration::from_secs(2);
const OPEN_FILES: u64 = 65_536;
const ACCEPT_QUEUE: u32 = 4096;

struct Front {
    settings: Settings,
    policy: Mutex<Arc<Policy>>,
    sessions: Sessions,
    load: Load,
    metrics: Arc<Metrics>,
    connections: TaskTracker,
    draining: CancellationToken,
}

pub(super) async fn serve(address: &str, target: Target) -> Result<(), Failure> {
    let (termination, metrics) = (super::termination()?, Arc::new(Metrics::new()));
    // Each open call holds two sockets, and many systems start a process with room for 1,024 files.
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        tracing::warn!(%error, "the limit on open files could not be raised");
    }
    let settings = Settings::load(target, Scope::All(metrics.clone()))?;
    let policy = Policy::new(settings.current(), None);
    let listener = bind(address, &policy).await?;
    let (load, local) = (Load::new(policy.listen().max_calls()), listener.local_addr()?);
    for name in policy.loaded.servers.keys() {
        let path = if policy.loaded.only().is_some() { String::new() } else { format!("/{name}") };
        eprintln!("surecall: listening on http://{local}{path}/mcp");
    }
    let (sessions, connections, draining) = Default::default();
    let policy = Mutex::new(Arc::new(policy));
    let front = Arc::new(Front { settings, policy, sessions, load, metrics, connections, draining });

    tokio::select! {
        () = termination => {}
        () = front.accept(listener) => {}
        () = front.keep_house() => {}
    }
    front.draining.cancel();
    front.connections.close();
    front.sessions.wind_down();
    let drained = async {
        front.connections.wait().await;
        front.load.finished().await;
    };
    _ = timeout(front.policy().listen().drain(), drained).await;
    front.settings.close().await;
    front.load.cut_off.cancel();
    _ = timeout(LAST_WORDS, front.connections.wait()).await;
    Ok(())
}

async fn bind(address: &str, policy: &Policy) -> Result<TcpListener, Failure> {
    let found = match address.parse::<u16>() {
        Ok(port) => Some(([127, 0, 0, 1], port).into()),
        Err(_) => tokio::net::lookup_host(address).await.ok().and_then(|mut found| found.next()),
    };
    let Some(found) = found else {
        return Err(Failure::usage(format!("`{address}` is not an address such as 127.0.0.1:8080")));
    };
    if !found.ip().is_loopback() && !policy.listen().authenticates() {
        return Err(Failure::usage(format!(
            "anyone who can reach {found} could call the tools. Listen on 127.0.0.1, or give each agent a \
             token: `surecall proxy --new-token AGENT`"
        )));
    }
    let listen = || {
        let socket = if found.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(found)?;
        socket.listen(ACCEPT_QUEUE)
    };
    listen().map_err(|error| Failure::failed(format!("cannot listen on {found}: {error}")))
}

impl Front {
    /// Who may do what, by the config as it is now.
    fn policy(&self) -> Arc<Policy> {
        let (loaded, mut policy) = (self.settings.current(), self.policy.lock());
        if !Arc::ptr_eq(&policy.loaded, &loaded) {
            *policy = Arc::new(Policy::new(loaded, Some(&policy)));
            self.sessions.apply(&policy);
        }
        policy.clone()
    }

    async fn keep_house(&self) {
        loop {
            sleep(GLANCE).await;
            self.sessions.expire(self.policy().listen().session_idle());
        }
    }

    async fn route(&self, request: Request<Incoming>, unflushed: Unflushed) -> Result<Response, Refusal> {
        let policy = self.policy();
        policy.check_site(request.headers())?;
        let path = request.uri().path().trim_end_matches('/');
        if let Some(server) = path.strip_suffix("/mcp").filter(|_| !path.starts_with("/.well-known/")) {
            let server = server.trim_start_matches('/').to_owned();
            return self.endpoint(&policy, &server, request, unflushed).await;
        }
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match path {
            "/healthz" if is_read => Ok(response::text("ok\n")),
            "/readyz" if is_read => self.readiness(&policy).await,
            "/metrics" if is_read => Ok(self.metrics.page(self, &policy)),
            _ if is_read && let Some(metadata) = policy.metadata_at(path) => {
                Ok(response::json(StatusCode::OK, whole(metadata.to_string())))
            }
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "there is nothing here; a server is at /NAME/mcp")),
        }
    }

    /// A server that is down is no reason to take the proxy out of service, because the verdict says so.
    async fn readiness(&self, policy: &Policy) -> Result<Response, Refusal> {
        let records = async { policy.loaded.config.ledger().ok()?.check().await.ok() };
        match timeout(READY_PATIENCE, records).await {
            Ok(Some(())) => Ok(response::text("ready\n")),
            _ => Err(Refusal::busy("the state cannot record writes now")),
        }
    }
}
