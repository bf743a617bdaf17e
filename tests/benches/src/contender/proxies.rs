//! How each proxy is started.

use std::{
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::{Caller, Contender, Wire, fronts, guarded};
use crate::{Result, trial::Trial};

pub(super) async fn start(trial: &Trial, program: &Path) -> Result<(Arc<dyn Caller>, Option<Child>)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new(program);
    let (path, namespace) = match trial.contender {
        Contender::McpProxy => {
            command.arg("--config").arg(mcp_proxy_config(trial, address)?);
            (Some("/"), "canned/")
        }
        Contender::McpRemote => {
            command.args([&trial.url(), "--allow-http", "--silent", "--transport", "http-only"]);
            command.env("MCP_REMOTE_CONFIG_DIR", &trial.folder);
            (None, "")
        }
        Contender::ProxyHttp => {
            command
                .args(["proxy", "--listen", &address.to_string(), "--config"])
                .arg(guarded::config(trial)?);
            (Some("/mcp"), "")
        }
        _ => {
            command.args(["proxy", "--config"]).arg(guarded::config(trial)?);
            (None, "")
        }
    };
    let stdout = if path.is_some() { Stdio::null() } else { Stdio::piped() };
    let mut proxy = command.stdin(Stdio::piped()).stdout(stdout).kill_on_drop(true).spawn()?;
    let wire = Wire::new(trial.workload.tool, namespace);
    let Some(path) = path else {
        return Ok((Arc::new(fronts::Stdio::connect(&mut proxy, wire).await?), Some(proxy)));
    };
    while TcpStream::connect(address).await.is_err() {
        if let Some(status) = proxy.try_wait()? {
            return Err(format!("the proxy ended with {status}").into());
        }
        tokio::time::sleep(Duration::from_micros(200)).await;
    }
    let front = fronts::Http::connect(format!("http://{address}{path}").parse()?, wire).await?;
    Ok((Arc::new(front), Some(proxy)))
}

fn mcp_proxy_config(trial: &Trial, address: SocketAddr) -> Result<PathBuf> {
    let (host, port, url) = (address.ip(), address.port(), trial.url());
    let config = format!(
        r#"proxy = {{ name = "bench", separator = "/", listen = {{ host = "{host}", port = {port} }} }}
        observability = {{ log_level = "error" }}
        backends = [{{ name = "canned", transport = "http", url = "{url}" }}]"#
    );
    let path = trial.folder.join("mcp-proxy.toml");
    std::fs::write(&path, config)?;
    Ok(path)
}
