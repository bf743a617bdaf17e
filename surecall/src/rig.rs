//! A server's tools as guarded [rig](https://docs.rs/rig-core) tools.
//!
//! ```
//! use surecall::{Ledger, Surecall};
//! # use surecall_testkit::MockServer;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = MockServer::help_desk();
//! # let url = server.listen().await;
//! let desk = Surecall::http(&url, Ledger::memory()).build()?;
//! let tools = desk.rig_tools().await?; // For `AgentBuilder::dynamic_tools`.
//! assert!(tools.iter().any(|tool| tool.definition().name.as_str() == "create_ticket"));
//! # Ok(()) }
//! ```

use rig_core::{
    message::{ImageMediaType, MimeType, ToolName, ToolResultContent},
    tool::{DynamicTool, ToolErrorKind, ToolExecutionError, ToolOutput},
};
use serde_json::{Value, json};
use surecall_health_core::{Code, Json, Layer, Next, Status, Verdict};

use crate::{Definition, Error, Outcome, Surecall};

impl Surecall {
    /// The server's tools, less those that are disabled, each calling through the whole stack.
    ///
    /// Whatever is not a success becomes a tool error that tells the model what happened and what to do.
    /// It is retryable only if nothing changed and the same call may work later: never when it is
    /// uncertain or waiting. Its source is the [`Setback`](crate::Setback), which has the verdict.
    pub async fn rig_tools(&self) -> Result<Vec<DynamicTool>, Error> {
        let (catalog, policy) = (self.check().await?, self.session.server.policy.load());
        let enabled = catalog.iter().filter(|definition| !policy.tool(definition.name()).disabled);
        Ok(enabled.filter_map(|definition| self.rig_tool(definition)).collect())
    }

    fn rig_tool(&self, definition: &Definition) -> Option<DynamicTool> {
        let name = ToolName::new(definition.name()).ok()?;
        let member = |key| definition.json().get(key);
        let description = member("description").and_then(|it| it.as_text().map(String::from));
        let schema =
            member("inputSchema").and_then(|it| serde_json::from_str(&it.without_lone_surrogates()).ok());
        let schema = schema.unwrap_or_else(|| json!({"type": "object"}));

        let (server, tool) = (self.clone(), definition.name().to_owned());
        Some(DynamicTool::new(name, description.unwrap_or_default(), schema, move |arguments: Value| {
            let (server, tool) = (server.clone(), tool.clone());
            Box::pin(async move { result(server.call(&tool, arguments).await) })
        }))
    }
}

fn result(outcome: Outcome) -> Result<ToolOutput, ToolExecutionError> {
    let output = output(&outcome)?;
    let Err(setback) = outcome.into_result() else { return Ok(output) };
    let verdict = setback.verdict();
    // rig logs the message, so the tool's own words go to the model alone.
    let error = match verdict.code {
        Some(Code::ApprovalDenied | Code::ToolDisabled) => ToolExecutionError::refused(verdict.to_string()),
        _ => ToolExecutionError::new(kind(verdict), verdict.to_string()),
    };
    let error = verdict.code.iter().fold(error, |error, code| error.with_code(code.as_str()));
    let error = verdict.http_status.into_iter().fold(error, ToolExecutionError::with_http_status);
    let retryable = verdict.status == Status::Failed && verdict.next() == Next::RetryLater;
    Err(error.with_retryable(retryable).with_model_output(output).with_source(setback))
}

/// The words for the model, and then the result's images.
fn output(outcome: &Outcome) -> Result<ToolOutput, ToolExecutionError> {
    let blocks =
        outcome.reply().result().and_then(|result| result.get("content")?.as_array()).unwrap_or_default();
    let images = blocks.iter().filter_map(Json::as_object).filter_map(|block| {
        let media_type = ImageMediaType::from_mime_type(&block.text("mimeType")?)?;
        Some(ToolResultContent::image_base64(block.text("data")?, Some(media_type), None))
    });
    ToolOutput::content([ToolResultContent::text(outcome.for_model())].into_iter().chain(images).collect())
}

fn kind(verdict: &Verdict) -> ToolErrorKind {
    match (verdict.code, verdict.layer) {
        // A hook may retry a timeout or a network error by its kind alone.
        _ if verdict.status != Status::Failed => ToolErrorKind::Other,
        (Some(Code::Timeout), _) => ToolErrorKind::Timeout,
        (Some(Code::Cancelled), _) => ToolErrorKind::Cancelled,
        (Some(Code::RateLimited), _) => ToolErrorKind::RateLimited,
        (Some(Code::MethodNotFound), _) => ToolErrorKind::NotFound,
        (Some(Code::InvalidParams | Code::InvalidRequest | Code::TooLarge), _) => ToolErrorKind::InvalidArgs,
        (_, Some(Layer::Transport)) => ToolErrorKind::Network,
        (_, Some(Layer::Authorization)) => ToolErrorKind::PermissionDenied,
        _ => ToolErrorKind::Provider,
    }
}
