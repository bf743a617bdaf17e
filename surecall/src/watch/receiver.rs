//! Where notices go: a webhook or a command.

use std::{
    fmt, io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::OnceLock,
    time::Duration,
};

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect};
use surecall_health_core::{DigestKey, Timestamp};
use surecall_ledger::events::Notice;
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};
use url::Url;

/// How long a receiver has to take one notice.
const PATIENCE: Duration = Duration::from_secs(10);

/// Someone who is told of incidents and of requests for approval.
///
/// ```
/// # use surecall::watch::Receiver;
/// let chat = Receiver::signed_webhook("https://ops.example/hook", "a long random secret")?;
/// let pager = Receiver::command(["page-oncall", "--team", "agents"])?;
/// # Ok::<_, surecall::watch::ReceiverError>(())
/// ```
#[derive(Clone)]
pub struct Receiver(Kind);

#[derive(Clone)]
enum Kind {
    Webhook { url: Url, key: Option<Box<hmac::Key>>, client: OnceLock<Client> },
    Command { program: PathBuf, arguments: Vec<String>, folder: Option<PathBuf>, hidden: Vec<String> },
}

/// Why a [`Receiver`] cannot be made. The text never quotes the URL, which is often a secret itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiverError {
    /// The URL is not one of HTTP.
    #[error("the webhook must be a whole http:// or https:// URL")]
    Url,
    /// The secret cannot be a key.
    #[error("the webhook's secret is empty, or is not base64 after `whsec_`")]
    Secret,
    /// There is nothing to run.
    #[error("the command is empty; give the program and then its arguments")]
    Command,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Undelivered {
    #[error("it did not take the notice within {PATIENCE:?}")]
    Slow,
    #[error("the webhook cannot be reached")]
    Unreachable(#[source] reqwest::Error),
    #[error("the webhook answered {0}")]
    Refused(StatusCode),
    #[error("the command cannot be run: {0}")]
    Spawn(#[from] io::Error),
    #[error("the command ended with {0}")]
    Exit(ExitStatus),
    #[error("the notice cannot be written as JSON")]
    Json(#[from] serde_json::Error),
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(error.without_url())
    }
}

impl Receiver {
    /// Posts each notice to `url` as JSON, unsigned. It has the `text` that Slack's incoming webhooks show.
    pub fn webhook(url: &str) -> Result<Self, ReceiverError> {
        Self::posting(url, None)
    }

    /// The same, signed with `secret` as the Standard Webhooks specification says.
    pub fn signed_webhook(url: &str, secret: &str) -> Result<Self, ReceiverError> {
        let key = match secret.trim().strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok(),
            None => Some(secret.trim().into()),
        };
        let key: Vec<u8> = key.filter(|key| !key.is_empty()).ok_or(ReceiverError::Secret)?;
        Self::posting(url, Some(hmac::Key::new(hmac::HMAC_SHA256, &key).into()))
    }

    fn posting(url: &str, key: Option<Box<hmac::Key>>) -> Result<Self, ReceiverError> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self(Kind::Webhook { url: url.ok_or(ReceiverError::Url)?, key, client: OnceLock::new() }))
    }

    /// Runs a program, never a shell, with each notice as a line of JSON on its standard input.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, ReceiverError> {
        let mut words = command.into_iter().map(Into::into);
        let program = words.next().filter(|program| !program.is_empty()).ok_or(ReceiverError::Command)?;
        Ok(Self(Kind::Command {
            program: program.into(),
            arguments: words.collect(),
            folder: None,
            hidden: Vec::new(),
        }))
    }

    /// Makes the relative paths of a command start at `start`.
    #[must_use]
    pub fn in_folder(mut self, start: impl Into<PathBuf>) -> Self {
        if let Kind::Command { program, folder, .. } = &mut self.0 {
            let start = folder.insert(start.into());
            if program.components().count() > 1 {
                *program = start.join(&program);
            }
        }
        self
    }

    /// Keeps these environment variables from a command.
    #[must_use]
    pub fn without_variables(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Kind::Command { hidden, .. } = &mut self.0 {
            hidden.extend(names.into_iter().map(Into::into));
        }
        self
    }

    /// What the outbox calls it: the same in every process, and no clue to the URL.
    pub(super) fn name(&self) -> String {
        let identity = match &self.0 {
            Kind::Webhook { url, .. } => url.to_string(),
            Kind::Command { program, arguments, .. } => format!("{program:?} {arguments:?}"),
        };
        format!("{:.16}", DigestKey::new([0; 32]).digest([identity]).to_string())
    }

    pub(super) async fn deliver(&self, notice: &Notice) -> Result<(), Undelivered> {
        timeout(PATIENCE, self.hand_over(notice)).await.map_err(|_| Undelivered::Slow)?
    }

    async fn hand_over(&self, notice: &Notice) -> Result<(), Undelivered> {
        match &self.0 {
            Kind::Webhook { url, key, client } => {
                // Loading the system's certificates takes time that most processes never need to spend.
                let client = match client.get() {
                    Some(client) => client,
                    None => new_client().map(|new| client.get_or_init(|| new))?,
                };
                post(client, url, key.as_deref(), notice).await
            }
            Kind::Command { program, arguments, folder, hidden } => {
                let mut command = Command::new(program);
                if let Some(folder) = folder {
                    command.current_dir(folder);
                }
                for name in hidden {
                    command.env_remove(name);
                }
                run(command.args(arguments), notice).await
            }
        }
    }
}

fn new_client() -> reqwest::Result<Client> {
    let agent = concat!("surecall/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).redirect(redirect::Policy::none()).build()
}

async fn post(
    client: &Client,
    url: &Url,
    key: Option<&hmac::Key>,
    notice: &Notice,
) -> Result<(), Undelivered> {
    // In Slack these three make mentions and links, and a model chooses the names of tools.
    let mut escaped = notice.clone();
    escaped.text = notice.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let (body, now) = (serde_json::to_string(&escaped)?, Timestamp::now().as_second());

    let mut request = client.post(url.clone()).header(CONTENT_TYPE, "application/json");
    request = request.header("webhook-id", &notice.id).header("webhook-timestamp", now);
    if let Some(key) = key {
        let signature = hmac::sign(key, format!("{}.{now}.{body}", notice.id).as_bytes());
        request = request.header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    }
    let status = request.body(body).send().await?.status();
    if status.is_success() { Ok(()) } else { Err(Undelivered::Refused(status)) }
}

async fn run(command: &mut Command, notice: &Notice) -> Result<(), Undelivered> {
    let line = serde_json::to_string(notice)? + "\n";
    // A proxy's own standard output carries MCP.
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A command need not read its input. Its exit status says whether it is content.
        let _ = input.write_all(line.as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(Undelivered::Exit(status)) }
}

/// Names a webhook by its host and a command by its program's file name, as the rest may be secret.
impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Webhook { url, .. } => write!(f, "Webhook({})", url.host_str().unwrap_or_default()),
            Kind::Command { program, .. } => {
                write!(f, "Command({})", program.file_name().unwrap_or_default().display())
            }
        }
    }
}
