//! What an operator sees through the real binary, and what nobody may see.

mod commands;
mod secrets;
mod telemetry;

use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// A folder with a config, and the state beside it.
struct Site {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Site {
    fn new(config: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("PLANTED-folder").tempdir().unwrap();
        std::fs::write(
            folder.path().join("surecall.toml"),
            format!("agent = 'bot'\nstate = 'state'\n{config}"),
        )
        .unwrap();
        Self { folder, variables: Vec::new() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        let path = std::env::var_os("PATH").map(|path| ("PATH", path));
        command.env_clear().envs(path).envs(self.variables.clone());
        command.current_dir(&self.folder).args(arguments).kill_on_drop(true);
        command
    }

    async fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().await.unwrap()
    }

    async fn text(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).await;
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--json"]].concat()).await).unwrap()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap()
    }
}

/// A receiver that adds each notice to `notices.jsonl`.
const KEEP_NOTICES: &str = "[[notify]]\ncommand = ['tee', '-a', 'notices.jsonl']";
