//! Verifying through another tool.

use futures_util::future::BoxFuture;
use surecall_health_core::{
    Call, Code, EffectClass, Finding, JsonTemplate, Object, Pointer, Reply, TemplateError, meta,
};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use crate::{
    Anchor, Expect, Probe, Source, Verifier,
    verifier::{Doubt, finding},
};

const METHOD: &str = "read_back";

/// The service that a [`ReadBack`] calls. A stack leaves one on each call, as an extension.
#[derive(Clone, Debug)]
pub struct Lookup(BoxCloneSyncService<Call, Reply, ()>);

impl Lookup {
    /// Wraps `service`. Its errors make a verifier unable to tell.
    pub fn new<S>(service: S) -> Self
    where
        S: Service<Call, Response = Reply, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(BoxCloneSyncService::new(service.map_err(drop)))
    }
}

/// Looks the outcome up with a tool that only reads.
///
/// ```
/// # use surecall_verifiers::{Expect, ReadBack};
/// let ticket_exists = ReadBack::new("find_ticket", serde_json::json!({"title": "{/arguments/title}"}))?
///     .expect(Expect::new().equals("/structuredContent/found", true)?.fresh("/structuredContent/created_at")?);
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ReadBack {
    tool: String,
    arguments: JsonTemplate,
    expect: Expect,
    not_found: Vec<String>,
    through: Option<Lookup>,
}

impl ReadBack {
    /// Calls `tool` on the same server, for the same caller. It needs [`expect`](Self::expect) or
    /// [`not_found`](Self::not_found): that a lookup answered does not say that it found anything.
    pub fn new(tool: impl Into<String>, arguments: impl Source<JsonTemplate>) -> Result<Self, TemplateError> {
        let (expect, not_found, through) = Default::default();
        Ok(Self { tool: tool.into(), arguments: arguments.checked()?, expect, not_found, through })
    }

    /// What the tool's result must hold.
    #[must_use]
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }

    /// A tool error that contains `text` means that there is no such record. Any other cannot tell.
    #[must_use]
    pub fn not_found(mut self, text: impl Into<String>) -> Self {
        self.not_found.push(text.into());
        self
    }

    /// Calls the tool through `lookup`, which may lead to another server.
    #[must_use]
    pub fn through(self, lookup: Lookup) -> Self {
        Self { through: Some(lookup), ..self }
    }

    async fn ask(&self, probe: &Probe, scope: &Object) -> Result<Reply, Doubt> {
        let mut call = Call::tool(&self.tool, self.arguments.render(scope)?).with_class(EffectClass::Read);
        *call.caller_mut() = probe.call.caller().clone();
        for key in [meta::USER, meta::RUN] {
            if let Some(value) = probe.call.meta(key) {
                call = call.with_meta(key, value);
            }
        }
        let lookup = match &self.through {
            Some(lookup) => lookup,
            None => {
                // Only the write's own server may see the write's token.
                call = call.with_token(probe.call.token().cloned());
                probe
                    .call
                    .extension()
                    .ok_or(Doubt::new("it was given no service to call its tool through"))?
            }
        };
        lookup.0.clone().oneshot(call).await.map_err(|()| Doubt(format!("{} could not be called", self.tool)))
    }

    fn says_not_found(&self, reply: &Reply) -> bool {
        let content = reply.result().and_then(|result| result.get("content")?.as_array()).unwrap_or_default();
        let mut said = content.iter().filter_map(|item| Some(item.get("text")?.as_text()?.into_owned()));
        said.any(|said| self.not_found.iter().any(|text| said.contains(text)))
    }
}

impl Verifier for ReadBack {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(async {
            if self.expect.is_empty() && self.not_found.is_empty() {
                return Err(Doubt(format!("it was not told what to expect from {}", self.tool)));
            }
            let scope = probe.scope_for(self.arguments.pointers().chain(self.expect.pointers()))?;
            let reply = self.ask(probe, &scope).await?;
            match reply.result() {
                // The text may be the tool's way to say so, or be part of the record.
                Some(_)
                    if reply.verdict.is_success()
                        && self.expect.is_empty()
                        && self.says_not_found(&reply) =>
                {
                    Err(Doubt(format!("{} gave the text of `not_found`, but not as an error", self.tool)))
                }
                Some(result) if reply.verdict.is_success() => {
                    self.expect.judge(METHOD, result.to_json(), scope, probe.since)
                }
                _ if reply.verdict.code == Some(Code::ToolError) && self.says_not_found(&reply) => {
                    Ok(self.expect.not_found(METHOD))
                }
                _ => {
                    let code = reply.verdict.code.unwrap_or(Code::NoAnswer);
                    Err(Doubt(format!("{} failed with {code}", self.tool)))
                }
            }
        })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.expect.anchor(self.arguments.pointers(), key)
    }

    fn tools(&self) -> Vec<&str> {
        if self.through.is_some() { Vec::new() } else { vec![&self.tool] }
    }
}
