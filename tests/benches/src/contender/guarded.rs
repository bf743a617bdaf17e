//! surecall as a library, and the config file that it shares with the proxy.

use std::{fmt::Write, path::PathBuf};

use futures_util::future::BoxFuture;
use serde_json::json;
use surecall::{Status, Surecall, config::Config, ledger::new_id};

use super::{Caller, Wire};
use crate::{
    Result,
    trial::Trial,
    workload::{Feature, MANY},
};

/// The variable that holds the access token. The canned server takes any.
pub(crate) const TOKEN: &str = "BENCH_TOKEN";

const VERIFIER: &str = r#"
[servers.canned.tools.write.verify]
tool = "small"
arguments = { sequence = "{/result/structuredContent/sequence}" }
expect = { "/structuredContent/sequence" = "{/arguments/sequence}" }
"#;

/// Writes the config for a trial. All that it does not mention keeps its default.
pub(crate) fn config(trial: &Trial) -> Result<PathBuf> {
    let feature = trial.workload.feature;
    let state = if feature == Feature::Postgres {
        let url = std::env::var("BENCH_POSTGRES_URL")
            .map_err(|_| "set BENCH_POSTGRES_URL to a scratch database")?;
        format!("{url}?schema=bench_{}", new_id())
    } else {
        "state".into()
    };
    let mut text = format!("state = {}\n[servers.canned]\n", json!(state));
    match feature {
        Feature::Stdio => writeln!(text, "command = {}", json!([std::env::current_exe()?, "serve-stdio"]))?,
        _ => writeln!(text, "url = {}", json!(trial.url()))?,
    }
    match feature {
        Feature::Verifier => text += VERIFIER,
        Feature::OAuth => writeln!(
            text,
            "oauth = {{ token_url = '{}/token', client_id = 'bench', access_token_env = '{TOKEN}' }}",
            trial.origin
        )?,
        Feature::Gate => (0..MANY).try_for_each(|number| {
            writeln!(text, "[[approvals]]\nserver = 'canned'\ntools = ['other-{number}']\nvalid = 'once'")
        })?,
        _ => {}
    }
    let path = trial.folder.join("surecall.toml");
    std::fs::write(&path, text)?;
    Ok(path)
}

pub(super) struct Guarded {
    server: Surecall,
    wire: Wire,
    expected: Status,
}

impl Guarded {
    pub(super) async fn connect(trial: &Trial) -> Result<Self> {
        let server = Config::load(config(trial)?)?.builder(None)?.connect().await?;
        let verified = trial.workload.feature == Feature::Verifier;
        let expected = if verified { Status::Verified } else { Status::Unverified };
        Ok(Self { server, wire: Wire::new(trial.workload.tool, ""), expected })
    }
}

impl Caller for Guarded {
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let done =
                self.server.call(&self.wire.name, self.wire.tool.arguments(sequence)).await.into_result()?;
            let output = done.structured().filter(|_| done.verdict().status == self.expected);
            self.wire.check(output.ok_or("the verdict or the result is wrong")?.raw().as_bytes(), sequence)
        })
    }

    fn events_dropped(&self) -> u64 {
        self.server.ledger().events_dropped_here()
    }
}
