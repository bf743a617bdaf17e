//! `surecall call`: one guarded call.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use surecall::{
    Call, Code, Json, Object, Outcome, Reply, Surecall,
    config::{text_of, typing_hint},
    health::{Body, JsonError, Message, RpcError, Signals, mcp, meta, text},
    layers::DeferReceipt,
};

use crate::{
    exit::{Exit, Failure},
    ladder::ladder,
    options::{Format, Target},
    output,
};

/// Make one guarded call
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit codes: 0 verified or unverified, 1 failed, 2 usage or config, 3 uncertain, 4 waiting

Examples:
  surecall call echo '{\"message\": \"hi\"}' -- npx -y @modelcontextprotocol/server-everything
  surecall call create_ticket @ticket.json --operation ticket-17 --config surecall.toml"
)]
pub(crate) struct Args {
    /// The tool's name
    tool: String,
    /// Its arguments: a JSON object, @FILE, or - for standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// Name the operation: a name that succeeded never runs again
    #[arg(long, value_name = "NAME")]
    operation: Option<String>,
    /// The end user whom the call is made for
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit, Failure> {
        let server = self.target.builder(&self.target.load()?)?.build()?;
        let arguments = self.arguments(server.max_message_size())?;
        let mut call = Call::tool(&self.tool, arguments.clone().unwrap_or(Json::EMPTY_OBJECT));
        for (key, value) in [(meta::OPERATION, &self.operation), (meta::USER, &self.user)] {
            call = value.iter().fold(call, |call, value| call.with_meta(key, value.as_str()));
        }
        let mut reply = match arguments {
            Ok(_) => watch(&server, &self.tool, call.clone()).await,
            Err(error) => Reply::not_sent(Code::TooLarge, format!("the arguments were refused: {error}")),
        };

        let (receipt, exit) = (reply.receipt.take(), Exit::from(&reply.verdict));
        let cause = reply.verdict.cause.clone().unwrap_or_default();
        let told = output::try_line(if self.format.json { document(&reply) } else { report(call, reply) });
        if let Some(receipt) = receipt.filter(|_| told.is_ok()) {
            receipt.heard();
        }
        server.close().await;
        if exit == Exit::Usage { Err(Failure::usage(cause)) } else { Ok(exit) }
    }

    /// The inner error is for input that is over a limit.
    fn arguments(&self, limit: usize) -> Result<Result<Json, String>, Failure> {
        let text = match (self.arguments.as_str(), self.arguments.strip_prefix('@')) {
            (_, Some(file)) => read(file, File::open(file), limit)?,
            ("-", _) => read("standard input", Ok(io::stdin()), limit)?,
            (text, _) => Some(text.to_owned()),
        };
        let Some(text) = text else { return Ok(Err(format!("they are over the limit of {limit} bytes"))) };
        let problem = match Json::parse(text.clone()) {
            Ok(json) if json.is_object() => return Ok(Ok(json)),
            Err(error @ JsonError::TooDeep) => return Ok(Err(error.to_string())),
            Ok(_) => "not a JSON object".into(),
            Err(_) if text.trim().is_empty() => "empty".into(),
            Err(error @ JsonError::Syntax { line, .. }) => {
                format!(
                    "not JSON: {error}{}",
                    typing_hint(text.lines().nth(line.saturating_sub(1)).unwrap_or_default())
                )
            }
            Err(error) => format!("not JSON: {error}"),
        };
        Err(Failure::usage(format!(
            r#"the arguments are {problem}. Write them as in '{{"title": "Printer jams"}}', or give @FILE."#
        )))
    }
}

/// The text of `input`, or `None` once it has shown itself to be over `limit` in any encoding.
fn read(name: &str, input: io::Result<impl Read>, limit: usize) -> Result<Option<String>, Failure> {
    let unreadable = |error: &dyn Display| Failure::usage(format!("cannot read {name}: {error}"));
    // UTF-16 takes up to twice the bytes of UTF-8, and two for its mark.
    let (most, mut bytes) = (limit.saturating_add(2).saturating_mul(2), Vec::new());
    input.and_then(|input| input.take(most as u64).read_to_end(&mut bytes)).map_err(|it| unreadable(&it))?;
    (bytes.len() < most).then(|| text_of(&bytes)).transpose().map_err(|it| unreadable(&it))
}

/// Makes the call, with progress on a terminal. Ctrl-C cancels it, and its verdict is still told.
async fn watch(server: &Surecall, tool: &str, call: Call) -> Reply {
    let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style).with_prefix(text::one_line(tool));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let (shown, responder) = (bar.clone(), server.clone());
    let signals = Signals::to(Arc::new(move |message| match message {
        Message::Notification { method, params } if method == mcp::method::PROGRESS => {
            shown.set_message(progress(&params));
        }
        Message::Request { id, method, .. } => {
            let refusal = RpcError::new(RpcError::METHOD_NOT_FOUND, "surecall call takes no requests");
            let (server, answer) = (
                responder.clone(),
                if method == mcp::method::PING { Ok(Object::new()) } else { Err(refusal) },
            );
            tokio::spawn(async move { server.send(Call::response(id, answer)).await });
        }
        _ => {}
    }));
    let call =
        call.with_meta("progressToken", "call").with_signals(signals.clone()).with_extension(DeferReceipt);

    let mut sent = std::pin::pin!(server.complete(call));
    let reply = tokio::select! {
        reply = &mut sent => reply,
        _ = tokio::signal::ctrl_c() => {
            signals.cancel();
            bar.set_message("cancelling; press Ctrl-C again to leave at once");
            tokio::select! {
                reply = sent => reply,
                _ = tokio::signal::ctrl_c() => surecall::Verdict::interrupted().into(),
            }
        }
    };
    bar.finish_and_clear();
    reply
}

fn progress(params: &Object) -> String {
    let number = |key| params.get(key).filter(|it| it.is_number()).map(Json::raw);
    let total = number("total").map(|total| format!("/{total}")).unwrap_or_default();
    text::one_line(&format!(
        "{}{total} {}",
        number("progress").unwrap_or_default(),
        params.text("message").unwrap_or_default()
    ))
}

fn report(call: Call, reply: Reply) -> String {
    let ladder = ladder(&reply.verdict);
    let said = Outcome::new(call, reply)
        .into_result()
        .map_or_else(|setback| setback.said(), |success| success.text());
    match text::visible(said.replace("\r\n", "\n").trim_end()) {
        said if said.is_empty() => ladder,
        said => format!("{ladder}\n\n{said}"),
    }
}

/// The verdict's fields, with what the server said beside them.
fn document(reply: &Reply) -> String {
    let verdict = reply.verdict.to_json().as_object().unwrap_or_default();
    let document = match &reply.body {
        Body::Result(result) => verdict.with("result", result.clone()),
        Body::Error(error) => verdict.with("error", error.0.clone()),
        Body::Fault(fault) => fault.said.iter().fold(verdict, |it, said| it.with("said", said.as_str())),
        _ => verdict,
    };
    document.to_json().to_string()
}
