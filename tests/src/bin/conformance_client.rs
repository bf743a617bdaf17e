//! The client that `tests/conformance/run` hands to the official suite.
//!
//! It is an agent's host on the public API. It also plays the person: it signs in, grants a missing scope,
//! and accepts each form with its defaults.

use std::{env, sync::Arc, time::Duration};

use serde_json::{Map, Value, json};
use surecall::{
    Call, Code, Json, Ledger, Object, Reply, Surecall,
    auth::{Flow, OAuth, PrivateKey, SignIn},
    health::{Message, Signals},
};
use tower::BoxError;

/// The suite expects this very URL, and nobody fetches it.
const CLIENT_METADATA_URL: &str = "https://conformance-test.local/client-metadata.json";
const STATELESS: &str = "2026-07-28";
/// How often the person consents, or fills in a form, for one request.
const PATIENCE: usize = 3;

struct Host {
    server: Surecall,
    revision: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let url = env::args().nth(1).ok_or("give the server's URL")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO")?;
    let mut context =
        env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |it| serde_json::from_str(&it))?;
    if context.get("client_secret").is_some() && context.get("issuer").is_none() {
        context["issuer"] = issuer_of(&url).await?;
    }
    let server = Surecall::http(url, Ledger::memory()).oauth(oauth(&scenario, &context)?).build()?;
    let host = Host { server, revision: env::var("MCP_CONFORMANCE_PROTOCOL_VERSION")? };

    host.greet().await?;
    if scenario.starts_with("elicitation") {
        host.listen().await;
    }
    let listing = host.ask("tools/list", json!({})).await?;
    let tools = listing["tools"].as_array().map_or(&[][..], Vec::as_slice);
    for call in calls(&context, tools) {
        let called = host.ask("tools/call", call).await;
        // That server lists a tool, and has no handler for it.
        if scenario != "json-schema-ref-no-deref" {
            called?;
        }
    }
    if scenario == "http-standard-headers" {
        for (kind, method, key) in
            [("resources", "resources/read", "uri"), ("prompts", "prompts/get", "name")]
        {
            let listing = host.ask(&format!("{kind}/list"), json!({})).await?;
            host.ask(method, json!({key: listing[kind][0][key]})).await?;
        }
    }
    host.server.close().await;
    Ok(())
}

fn oauth(scenario: &str, context: &Value) -> Result<OAuth, BoxError> {
    let mut oauth = OAuth::new().client_metadata_url(CLIENT_METADATA_URL.parse()?);
    if scenario.starts_with("auth/client-credentials") {
        oauth = oauth.flow(Flow::ClientCredentials);
    }
    let given = |key: &str| context[key].as_str().into_iter();
    oauth = given("client_id").fold(oauth, OAuth::client_id);
    oauth = given("client_secret").fold(oauth, OAuth::client_secret);
    oauth = given("issuer").fold(oauth, OAuth::issuer);
    Ok(given("private_key_pem")
        .try_fold(oauth, |it, pem| PrivateKey::from_pem(pem).map(|key| it.private_key(key)))?)
}

/// A secret comes with its issuer's name. One scenario leaves that out, so the person looks it up.
async fn issuer_of(server: &str) -> Result<Value, BoxError> {
    let url = reqwest::Url::parse(server)?.join("/.well-known/oauth-protected-resource/mcp")?;
    let metadata: Value =
        reqwest::Client::builder().no_proxy().build()?.get(url).send().await?.json().await?;
    Ok(metadata["authorization_servers"][0].clone())
}

/// The calls that the scenario dictates, or else one to each listed tool.
fn calls(context: &Value, tools: &[Value]) -> Vec<Value> {
    let arguments = |tool: &Value| match tool["name"].as_str() {
        Some("add_numbers") => json!({"a": 2, "b": 3}),
        Some("json_schema_echo") => json!({"schema": tools[0]["inputSchema"]}),
        _ => json!({}),
    };
    let wanted = |tool: &&Value| tool["name"] != "json_schema_2020_12_tool";
    context["toolCalls"].as_array().cloned().unwrap_or_else(|| {
        tools
            .iter()
            .filter(wanted)
            .map(|tool| json!({"name": tool["name"], "arguments": arguments(tool)}))
            .collect()
    })
}

impl Host {
    async fn greet(&self) -> Result<Value, BoxError> {
        if self.revision == STATELESS {
            return self.ask("server/discover", json!({})).await;
        }
        let hello = json!({"protocolVersion": self.revision, "capabilities": capabilities(), "clientInfo": identity()});
        self.ask("initialize", hello).await
    }

    /// Answers the forms that come outside any request.
    async fn listen(&self) {
        let server = self.server.clone();
        let peer = Arc::new(move |message| {
            if let Message::Request { id, params, .. } = message {
                let (server, answer) = (server.clone(), object(fill_in(&value(&params))));
                tokio::spawn(async move { server.send(Call::response(id, Ok(answer))).await });
            }
        });
        let server = self.server.clone();
        tokio::spawn(async move { server.send(Call::listen().with_signals(Signals::to(peer))).await });
        // MCP has no sign that the stream is open, and the server drops what it sends before then.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    async fn ask(&self, method: &str, mut params: Value) -> Result<Value, BoxError> {
        if self.revision == STATELESS {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientInfo": identity(),
                "io.modelcontextprotocol/clientCapabilities": capabilities(),
            });
        }
        for _ in 0..PATIENCE {
            let reply = self.server.send(Call::request(method.to_owned(), object(params.clone()))).await;
            let result = reply.result().map(value).unwrap_or_default();
            match reply.verdict.code {
                None => return Ok(result),
                Some(Code::InvalidToken | Code::InsufficientScope) => self.sign_in(reply).await?,
                Some(Code::InputRequired) => {
                    let forms = result["inputRequests"].as_object().into_iter().flatten();
                    params["inputResponses"] =
                        forms.map(|(key, form)| (key, fill_in(&form["params"]))).collect();
                    if let Some(state) = result.get("requestState") {
                        params["requestState"] = state.clone();
                    }
                }
                Some(_) => return Err(format!("{method}: {}", reply.verdict).into()),
            }
        }
        Err(format!("{method}: the person gave up").into())
    }

    async fn sign_in(&self, refused: Reply) -> Result<(), BoxError> {
        let request = refused.verdict.required_scope.into_iter().fold(SignIn::new(), SignIn::scope);
        let pending = self.server.sign_in(request.challenge(refused.challenge)).await?;
        let browser = reqwest::Client::builder().no_proxy().build()?;
        let visit = async { browser.get(pending.url().clone()).send().await?.error_for_status() };
        let (_, redirect) = tokio::try_join!(visit, async { Ok(pending.redirected().await) })?;
        pending.finish(&redirect).await?;
        Ok(())
    }
}

fn fill_in(form: &Value) -> Value {
    let fields = form["requestedSchema"]["properties"].as_object().into_iter().flatten();
    let defaults: Map<_, _> =
        fields.filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone()))).collect();
    json!({"action": "accept", "content": defaults})
}

fn identity() -> Value {
    json!({"name": "surecall-conformance", "version": env!("CARGO_PKG_VERSION")})
}

fn capabilities() -> Value {
    json!({"elicitation": {"form": {}}})
}

fn object(value: Value) -> Object {
    Json::from(value).as_object().unwrap_or_default()
}

fn value(object: &Object) -> Value {
    serde_json::from_str(object.to_json().raw()).unwrap_or_default()
}
