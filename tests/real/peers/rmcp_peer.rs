//! rmcp at either end: a server on stdio, or with `TOOL ARGUMENTS (URL | COMMAND...)` a client.

use std::error::Error;

use rmcp::{
    ErrorData, Json, ServiceExt,
    handler::server::wrapper::Parameters,
    model::CallToolRequestParams,
    tool, tool_router,
    transport::{StreamableHttpClientTransport, TokioChildProcess, stdio},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone)]
struct Calculator;

#[derive(Deserialize, JsonSchema)]
struct Operands {
    a: i64,
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

#[tool_router(server_handler)]
impl Calculator {
    #[tool(description = "Adds two integers", annotations(read_only_hint = true))]
    fn add(&self, Parameters(Operands { a, b }): Parameters<Operands>) -> Json<Sum> {
        Json(Sum { sum: a.saturating_add(b) })
    }

    #[tool(description = "Divides two integers")]
    fn divide(&self, Parameters(Operands { a, b }): Parameters<Operands>) -> Result<String, String> {
        a.checked_div(b).map(|quotient| quotient.to_string()).ok_or_else(|| "division by zero".into())
    }

    #[tool(description = "Fails with a JSON-RPC error")]
    fn crash(&self) -> Result<String, ErrorData> {
        Err(ErrorData::internal_error("out of order", Some(json!({"since": "noon"}))))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [tool, arguments, target, rest @ ..] = args.as_slice() else {
        Calculator.serve(stdio()).await?.waiting().await?;
        return Ok(());
    };
    let client = if target.starts_with("http://") {
        ().serve(StreamableHttpClientTransport::from_uri(target.as_str())).await?
    } else {
        let mut command = tokio::process::Command::new(target);
        command.args(rest);
        ().serve(TokioChildProcess::new(command)?).await?
    };
    let tools: Vec<_> = client.list_all_tools().await?.into_iter().map(|tool| tool.name).collect();
    let call = CallToolRequestParams::new(tool.clone()).with_arguments(serde_json::from_str(arguments)?);
    println!("{}", json!({"tools": tools, "result": client.call_tool(call).await?}));
    client.cancel().await?;
    Ok(())
}
