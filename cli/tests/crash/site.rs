//! A config, a state, and the mock servers behind them.

use std::{env, fs, process::Output};

use serde_json::Value;
use surecall_testkit::{Client, MockOAuth, MockServer, MockTool};
use tempfile::TempDir;
use tokio::process::Command;

/// `create_ticket` has a verifier, `order` has an idempotency key, and `refund` has neither.
const TOOLS: &str = r#"
[servers.desk.tools.create_ticket.verify]
tool = "find_ticket"
arguments = { title = "{/arguments/title}" }
expect = { "/structuredContent/found" = true }
settle = "20ms"

[servers.desk.tools.order]
idempotency_key = "/arguments/request_id"

[servers.desk.tools.refund]
show = ["/order"]
"#;

/// The URL of a new, empty state on the test server, if there is one.
pub(crate) fn postgres() -> Option<String> {
    let server = env::var("SURECALL_TEST_POSTGRES").ok()?;
    Some(format!("{server}?schema=test_{}", surecall::ledger::new_id()))
}

pub(crate) struct Site {
    pub(crate) desk: MockServer,
    pub(crate) oauth: MockOAuth,
    pub(crate) folder: TempDir,
    /// A folder or a URL.
    pub(crate) state: String,
    /// The access token and the refresh token of the last sign-in.
    tokens: [String; 2],
}

impl Site {
    /// One on each store.
    pub(crate) async fn all(more_config: &str) -> Vec<Self> {
        let mut sites = Vec::new();
        for state in std::iter::once("state".to_owned()).chain(postgres()) {
            sites.push(Self::new(state, more_config).await);
        }
        sites
    }

    pub(crate) async fn new(state: String, more_config: &str) -> Self {
        let oauth = MockOAuth::start().await;
        let order = MockTool::write("order").key("request_id");
        let desk = MockServer::help_desk()
            .with_tool(order)
            .with_tool(MockTool::write("payout"))
            .protected_by(&oauth);
        let config = format!(
            r#"
            agent = "bot"

            [servers.desk]
            url = "{}"

            [servers.desk.oauth]
            token_url = "{}"
            client_id = "agent"
            access_token_env = "DESK_ACCESS"
            refresh_token_env = "DESK_REFRESH"
            {TOOLS}
            {more_config}"#,
            desk.listen().await,
            oauth.token_url(),
        );
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("surecall.toml"), config).unwrap();
        let mut site = Self { desk, oauth, folder, state, tokens: Default::default() };
        site.sign_in();
        site
    }

    /// Gives the processes that start from now on a new pair of tokens.
    pub(crate) fn sign_in(&mut self) {
        let tokens = self.oauth.issue("");
        self.tokens = [tokens.access, tokens.refresh];
    }

    /// Makes the processes that start from now on call as `agent`.
    pub(crate) fn call_as(&self, agent: &str) {
        let file = self.folder.path().join("surecall.toml");
        let config = fs::read_to_string(&file).unwrap();
        let (_, rest) = config.trim_start().split_once('\n').unwrap();
        fs::write(file, format!("agent = '{agent}'\n{rest}")).unwrap();
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(args).current_dir(&self.folder).kill_on_drop(true).env_remove("SURECALL_CONFIG");
        command.env("SURECALL_STATE", &self.state).env("SURECALL_STATE_KEY", "5f".repeat(32));
        command.envs(["DESK_ACCESS", "DESK_REFRESH"].into_iter().zip(&self.tokens));
        command
    }

    pub(crate) async fn proxy(&self) -> Client {
        Client::connect(&mut self.command(&["proxy"])).await
    }

    pub(crate) async fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().await.unwrap()
    }

    /// What a command that must succeed prints.
    pub(crate) async fn text(&self, args: &[&str]) -> String {
        let output = self.run(args).await;
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) async fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[args, &["--json"]].concat()).await).unwrap()
    }
}
