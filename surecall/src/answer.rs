//! A reply as the answer to a `tools/call`, which no MCP client can mistake.

use surecall_health_core::{
    Answer, Body, Code, Effect, Json, Layer, Object, Receipt, Reply, RpcError, Status, Verdict, meta,
};

use crate::{
    Surecall,
    outcome::{blocks, said, text_block},
};

impl Surecall {
    /// The answer that an MCP client gets for `reply` to a call of `tool`, with the verdict in `_meta`.
    ///
    /// The receipt is there if the answer tells of a write's success, and the call was sent with
    /// [`DeferReceipt`](crate::layers::DeferReceipt). Sign it once the client has the answer.
    pub fn answer(&self, tool: &str, mut reply: Reply) -> (Answer, Option<Receipt>) {
        let mut receipt = reply.receipt.take();
        let mut note = note(&reply);
        let Reply { verdict, body, .. } = reply;
        let mut is_error = !verdict.is_success();
        let mut result = match body {
            Body::Error(error) => return (Err(annotated(error, &verdict)), None),
            // These are MCP's own ways to say "not yet". The verdict comes with the final result.
            Body::Result(result) if matches!(verdict.code, Some(Code::InputRequired | Code::TaskRunning)) => {
                return (Ok(result), None);
            }
            Body::Result(result) => result,
            other => {
                // A strict client rejects a success that lacks the structured content which was promised.
                let catalog = self.session.router.catalog().unwrap_or_default();
                if !is_error && catalog.get(tool).is_some_and(|tool| tool.output_schema().is_some()) {
                    (is_error, receipt) = (true, None);
                    note = note
                        .map(|note| note + " This is marked as an error only because the result is lost.");
                }
                let said = Some(said(&other)).filter(|said| !said.is_empty());
                Object::new().with("content", said.as_deref().map(text_block).into_iter().collect::<Json>())
            }
        };
        if let Some(note) = note {
            let mut content = blocks(&result);
            // Some clients check this against the schema even on an error, and then show nothing else.
            if verdict.code == Some(Code::InvalidOutput) {
                content.extend(result.remove("structuredContent").map(|broken| text_block(broken.raw())));
            }
            // The tool's words lead only where they are what the verdict says. A client may show just one block.
            let agrees = verdict.is_success()
                || (verdict.code == Some(Code::ToolError) && verdict.effect != Effect::Applied);
            content.insert(if agrees { content.len() } else { 0 }, text_block(&note));
            result.set("content", content.into_iter().collect::<Json>());
        }
        if is_error {
            result.set("isError", Json::TRUE);
        }
        result.update("_meta", |meta| meta.set(meta::VERDICT, verdict.to_json()));
        (Ok(result), receipt)
    }
}

/// What surecall adds to the tool's words. A success that came the usual way needs nothing.
pub(crate) fn note(reply: &Reply) -> Option<String> {
    let verdict = &reply.verdict;
    match reply.result() {
        Some(_) if verdict.is_success() && verdict.repeat.is_none() => None,
        None if verdict.is_success() => Some(format!("[surecall] {verdict} The tool's own result is lost.")),
        _ => Some(format!("[surecall] {verdict}")),
    }
}

fn annotated(RpcError(mut error): RpcError, verdict: &Verdict) -> RpcError {
    // The server's own refusal says it all. Past that, the message is all that a model gets to see.
    let plain = matches!(verdict.layer, None | Some(Layer::Protocol | Layer::Execution))
        && verdict.status != Status::Uncertain
        && matches!(verdict.effect, Effect::None | Effect::Unknown);
    if !plain {
        let message = format!("{} [surecall] {verdict}", error.text("message").unwrap_or_default());
        error.set("message", message.as_str());
    }
    if let Some(data) = error.get("data").filter(|data| !data.is_object() && !data.is_null()).cloned() {
        error.set("data", Object::new().with("value", data));
    }
    error.update("data", |data| data.set(meta::VERDICT, verdict.to_json()));
    RpcError(error)
}
