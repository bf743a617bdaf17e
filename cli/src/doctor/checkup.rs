//! What is found out about one server.

use std::{collections::BTreeMap, fmt, path::Path, process::Stdio, time::Duration};

use ::console::style;
use serde::{Deserialize, Serialize};
use surecall::{
    Builder, Code, EffectClass, Layer, Reply, RetryPolicy,
    config::inspect::Inspection,
    health::{Body, LayerState, text},
};

use super::fix;
use crate::{exit::Failure, init::Launch, ladder};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Checkup {
    /// The server's name.
    id: String,
    layers: BTreeMap<Layer, LayerState>,
    pub(crate) fault: Option<Fault>,
    #[serde(flatten)]
    pub(crate) found: Inspection,
    /// The writes that have neither a verifier nor a key.
    blind_writes: Vec<String>,
}

/// Why the tools could not be listed.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    layer: Option<Layer>,
    pub(crate) code: Option<Code>,
    cause: String,
    /// The last line that the server itself had to say.
    said: Option<String>,
    fix: String,
}

impl Checkup {
    /// Connects once, lists the tools and disconnects.
    pub(super) async fn of(name: &str, builder: Result<Builder, Failure>, timeout: Duration) -> Self {
        let once = RetryPolicy { attempts: 1, ..RetryPolicy::default() };
        let server =
            match builder.and_then(|it| Ok(it.timeout(timeout).max_time(timeout).retry(once).build()?)) {
                Ok(server) => server,
                Err(problem) => return Self::unchecked(name, problem),
            };
        let inspected = server.inspect().await;
        // Every write is recorded before it is sent, so state that cannot be opened stops them all.
        let state = server.ledger().check().await.err();
        server.close().await;

        let mut checkup = match inspected {
            // A listing goes through the first three layers. Only a call could show the others.
            Ok(found) => {
                let state = |layer| {
                    if layer <= Layer::Authorization { LayerState::Passed } else { LayerState::Unobserved }
                };
                Self::new(name, state, found)
            }
            Err(reply) => {
                let fault = Some(Fault::of(&reply));
                Self {
                    fault,
                    ..Self::new(name, |layer| reply.verdict.layers.get(layer), Inspection::default())
                }
            }
        };
        checkup.found.problems.extend(state.map(|error| error.to_string()));
        checkup
    }

    /// The same in another process, which gets the environment and folder that a client gives the proxy.
    pub(crate) async fn launched(config: &Path, name: &str, launch: &Launch, timeout: Duration) -> Self {
        let ask = async {
            let mut command = tokio::process::Command::new(std::env::current_exe()?);
            command.args(["doctor", "--own-env", "--json", &format!("--server={name}")]);
            command
                .arg(format!("--timeout={}", humantime::format_duration(timeout)))
                .arg("--config")
                .arg(config);
            command.envs(&launch.env).current_dir(&launch.folder).stdin(Stdio::null());
            command.output().await
        };
        match ask.await {
            Ok(output) => match serde_json::from_slice::<[Self; 1]>(&output.stdout) {
                Ok([checkup]) => checkup,
                Err(_) => Self::unchecked(name, String::from_utf8_lossy(&output.stderr).trim()),
            },
            Err(error) => {
                Self::unchecked(name, format!("it cannot be started in {}: {error}", launch.folder.display()))
            }
        }
    }

    fn new(name: &str, state: impl Fn(Layer) -> LayerState, found: Inspection) -> Self {
        let layers = Layer::ALL.iter().map(|&layer| (layer, state(layer))).collect();
        let blind_writes =
            found.tools.iter().filter(|it| it.is_blind_write()).map(|it| it.name.clone()).collect();
        Self { id: name.into(), layers, fault: None, found, blind_writes }
    }

    fn unchecked(name: &str, problem: impl ToString) -> Self {
        let mut found = Inspection::default();
        found.problems.push(problem.to_string());
        Self::new(name, |_| LayerState::Unobserved, found)
    }

    /// Has a command in the cause name the config `file`, where it was checked through a `draft` beside that.
    pub(crate) fn renamed(mut self, draft: &Path, file: &Path) -> Self {
        let [draft, file] = [draft, file].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        if let Some(Fault { cause, .. }) = &mut self.fault {
            *cause = cause.replace(&*draft, &file);
        }
        self
    }

    /// Whether the server listed its tools.
    pub(crate) fn is_listed(&self) -> bool {
        self.fault.is_none() && self.layers.get(&Layer::Authorization) == Some(&LayerState::Passed)
    }

    /// The tools by class, or what stands in the way, as one line.
    pub(crate) fn summary(&self) -> String {
        let tools = &self.found.tools;
        match &self.fault {
            Some(Fault { cause, said: Some(said), fix, .. }) => format!("{cause} ({said}). {fix}"),
            Some(Fault { cause, fix, .. }) => format!("{cause}. {fix}"),
            None if !self.is_listed() => self.found.problems.join("; "),
            None => {
                let count = |class: &EffectClass| {
                    format!("{} {class}", tools.iter().filter(|tool| tool.effect == *class).count())
                };
                EffectClass::ALL.iter().map(count).collect::<Vec<_>>().join(", ")
            }
        }
    }
}

impl Fault {
    fn of(reply: &Reply) -> Self {
        let said = match &reply.body {
            Body::Fault(fault) => fault.said.as_deref().map(text::one_line),
            Body::Error(error) => Some(text::one_line(&error.message())),
            _ => None,
        };
        let verdict = &reply.verdict;
        let cause = verdict.cause.clone().unwrap_or_default();
        Self { layer: verdict.layer, code: verdict.code, cause, said, fix: fix::of(verdict) }
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", style(text::one_line(&self.id)).bold())?;
        for (layer, &state) in &self.layers {
            write!(f, "\n  {} {layer:13}  {state}", ladder::mark(state))?;
        }

        let mut details = Vec::new();
        if let Some(Fault { cause, said, fix, .. }) = &self.fault {
            details.push(("cause", cause.clone()));
            details.extend(said.clone().map(|said| ("it said", said)));
            details.push(("fix", fix.clone()));
        } else if self.is_listed() {
            let tools = &self.found.tools;
            let (verified, gated) =
                (tools.iter().filter(|it| it.verifier), tools.iter().filter(|it| it.gated));
            let guards = format!("{} with a verifier, {} behind approval", verified.count(), gated.count());
            details.push(("tools", format!("{}; {guards}", self.summary())));
        }
        details.extend(self.found.problems.iter().map(|problem| ("problem", problem.clone())));
        details.extend(self.found.warnings.iter().map(|warning| ("warning", warning.clone())));
        if !self.blind_writes.is_empty() {
            let writes = self.blind_writes.join(", ");
            details.push(("note", format!("these writes have neither a verifier nor a key: {writes}")));
            details
                .push(("", "if the reply to one is lost, only a person can say whether it happened".into()));
        }
        details.iter().try_for_each(|(label, detail)| {
            write!(
                f,
                "\n  {}  {}",
                style(format!("{label:7}")).dim(),
                text::visible(detail).replace('\n', " ")
            )
        })
    }
}
