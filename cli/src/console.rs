//! `surecall console`: the web pages for reviewers and operators.

mod chart;
mod door;
mod oidc;
mod pages;
mod routes;
mod session;
mod view;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use surecall::{Ledger, config::Config, health::is_loopback};
use tokio::net::TcpListener;
use url::Url;

use self::{door::Door, session::Cookies};
use crate::{
    exit::{Exit, Failure},
    options::{ConfigFile, Format},
    output,
};

const USUAL_PORT: u16 = 7878;

/// Open the web console: approvals, incidents, writes in doubt, charts and the audit
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  surecall console --config surecall.toml")]
pub(crate) struct Args {
    /// The address to serve on [default: `console.listen`, else 127.0.0.1:7878]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    format: Format,
}

/// What every request shares.
struct Console {
    config: Config,
    ledger: Ledger,
    /// Where people open it, up to a final slash. A request for any other host is refused.
    url: Url,
    door: Door,
    cookies: Cookies,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let config = self.file.load()?;
        // While the console runs, a wait that sticks is told even if no agent does.
        let notifier =
            config.notifier().inspect_err(|error| tracing::warn!("nobody is notified from here: {error}"));
        serve(config.ledger()?, config, self.listen, self.format).await?;
        if let Ok(notifier) = notifier {
            notifier.flush().await;
        }
        Ok(Exit::Success)
    }
}

/// Serves `ledger` to this machine's user, on any free port, until they press Ctrl-C.
pub(crate) async fn show(ledger: Ledger) -> Result<(), Failure> {
    serve(ledger, Config::parse("", ".")?, Some((Ipv4Addr::LOCALHOST, 0).into()), Format { json: false })
        .await
}

async fn serve(
    ledger: Ledger,
    config: Config,
    listen: Option<SocketAddr>,
    format: Format,
) -> Result<(), Failure> {
    let settings = config.console()?;
    let local_url = settings.url.as_ref().filter(|url| url.host().is_some_and(is_loopback));
    let usual = (Ipv4Addr::LOCALHOST, local_url.and_then(Url::port).unwrap_or(USUAL_PORT)).into();
    let address = listen.or(settings.listen).unwrap_or(usual);
    if settings.oidc.is_none() && !address.ip().is_loopback() {
        return Err(Failure::usage("to serve beyond this machine, set up sign-in in [console.oidc]"));
    }
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|error| {
        Failure::failed(format!("cannot serve on {address}: {error}; try another --listen"))
    })?;

    let bound = listener.local_addr()?;
    let url = match &settings.oidc {
        Some(_) => settings.url.as_ref(),
        None => local_url.filter(|url| url.port() == Some(bound.port())),
    };
    let mut url: Url =
        url.cloned().map_or_else(|| format!("http://{bound}").parse(), Ok).map_err(Failure::failed)?;
    if settings.oidc.is_none() {
        // A browser sends a cookie to every port of this host, but only under its path. Keeping that a secret
        // keeps the session from the other servers here, such as one that an agent has started.
        url.set_path(&format!("{}/", session::random()));
    }
    let (door, secret) = Door::new(settings.oidc.as_ref(), &url, format)?;
    let console = Arc::new(Console {
        cookies: Cookies::new(&secret, &url).map_err(Failure::usage)?,
        config,
        ledger,
        url,
        door,
    });

    let stopped = stop_signal()?;
    console.door.announce(&console.url)?;
    axum::serve(listener, routes::all(console)).with_graceful_shutdown(stopped).await?;
    if !format.json {
        output::line("The console is closed.")?;
    }
    Ok(())
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
    })
}
