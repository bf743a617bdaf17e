//! The clients that guard nothing.

use futures_util::future::BoxFuture;
use http::header;
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Caller, Contender, Wire};
use crate::{
    Result,
    trial::Trial,
    workload::{Feature, Tool},
};

/// Posts a request, and keeps the result raw.
pub(super) struct Reqwest {
    client: reqwest::Client,
    url: reqwest::Url,
    wire: Wire,
}

impl Reqwest {
    pub(super) fn new(trial: &Trial) -> Result<Self> {
        Ok(Self {
            client: reqwest::Client::new(),
            url: trial.url().parse()?,
            wire: Wire::new(trial.workload.tool, ""),
        })
    }
}

impl Caller for Reqwest {
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>> {
        #[derive(Deserialize)]
        struct Response<'a> {
            #[serde(borrow)]
            result: &'a RawValue,
        }
        Box::pin(async move {
            let request = self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/json");
            let body = request.body(self.wire.request(sequence)).send().await?.bytes().await?;
            self.wire.check(serde_json::from_slice::<Response>(&body)?.result.get().as_bytes(), sequence)
        })
    }
}

pub(super) struct Rmcp {
    client: RunningService<RoleClient, ()>,
    tool: Tool,
}

impl Rmcp {
    pub(super) async fn connect(trial: &Trial) -> Result<Self> {
        let config = StreamableHttpClientTransportConfig::with_uri(trial.url());
        let client = if trial.workload.feature == Feature::Stdio {
            ().serve(TokioChildProcess::new(crate::role("serve-stdio")?)?).await?
        } else if trial.contender == Contender::RmcpPooled {
            let config = config.max_concurrent_requests(trial.workload.in_flight);
            ().serve(StreamableHttpClientTransport::with_client(reqwest::Client::new(), config)).await?
        } else {
            ().serve(StreamableHttpClientTransport::from_config(config)).await?
        };
        Ok(Self { client, tool: trial.workload.tool })
    }
}

impl Caller for Rmcp {
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let Value::Object(arguments) = self.tool.arguments(sequence) else {
                unreachable!("they are an object")
            };
            let call = CallToolRequestParams::new(self.tool.name()).with_arguments(arguments);
            let result = self.client.call_tool(call).await?;
            match result.structured_content {
                Some(output) if output["sequence"] == sequence && result.is_error != Some(true) => Ok(()),
                _ => Err("rmcp returned a wrong result".into()),
            }
        })
    }
}
