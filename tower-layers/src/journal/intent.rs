//! What makes two writes the same, and what the journal keeps of one.

use std::time::Duration;

use surecall_health_core::{
    Call, Code, DigestKey, EffectClass, Json, JsonError, Object, Pointer, Verdict, meta, operation::Intent,
};

use crate::TimeoutLayer;

/// How the journal treats the writes of a tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Writes {
    /// Who asks, unless the call says.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// The server's URL or command. Only its digest is kept.
    pub address: String,
    /// Where in the params the idempotency key goes. It is filled in if the caller left it out.
    pub idempotency_key: Option<Pointer>,
    /// The arguments that decide whether two writes are the same. If there are none, all do.
    pub identity: Vec<Pointer>,
    /// The arguments that are kept, so that a person can recognise the write.
    pub show: Vec<Pointer>,
    /// Whether a [`VerifyLayer`](crate::VerifyLayer) lies beneath.
    pub verifiable: bool,
    /// How long a success that nobody heard, or a failure with an effect, holds its repeats.
    pub repeat_window: Duration,
    /// How long a repeat waits for another process to finish the first.
    pub patience: Duration,
}

impl Writes {
    /// The defaults, for `agent` on the server of this name.
    pub fn new(agent: impl Into<String>, server: impl Into<String>) -> Self {
        Self {
            agent: agent.into(),
            server: server.into(),
            address: String::new(),
            idempotency_key: None,
            identity: Vec::new(),
            show: Vec::new(),
            verifiable: false,
            repeat_window: Duration::from_secs(60 * 60),
            patience: TimeoutLayer::TIMEOUT,
        }
    }

    pub(super) fn intent(&self, call: &Call, digests: &DigestKey) -> Result<Intent, Box<Verdict>> {
        let arguments = call.arguments().canonical().map_err(unreadable)?;
        let name = call.meta(meta::OPERATION).filter(|name| !name.is_null());
        let name = name.map(|name| name.canonical()).transpose().map_err(unreadable)?;
        let tool = call.tool_name().or(call.method().map(Into::into)).unwrap_or_default();
        let agent = call.caller().agent.as_deref().unwrap_or(&self.agent);
        let user = call.caller().user.as_deref().unwrap_or_default();

        let whole = digests.digest([&*tool, arguments.raw()]);
        // A repeat that spells 20 as 20.0 is held too, as a reworded one.
        let values = arguments.by_value().map_err(unreadable)?;
        let alike = if values == arguments { whole } else { digests.digest([&*tool, values.raw()]) };
        let material: Vec<_> = self.identity.iter().map(|pointer| pointer.find(&values)).collect();
        let mut parts = Vec::with_capacity(6 + material.len());
        parts.extend([agent, user, &self.server, &self.address].map(str::as_bytes));
        match &name {
            Some(name) => parts.extend([b"name", name.raw().as_bytes()]),
            None if material.is_empty() => parts.extend([&b"arguments"[..], &alike.0]),
            None => {
                parts.extend([b"identity", tool.as_bytes()]);
                parts.extend(material.iter().map(|value| value.as_ref().map_or("", Json::raw).as_bytes()));
            }
        }

        let key =
            self.idempotency_key.as_ref().filter(|_| call.class() != EffectClass::Read).map(|pointer| {
                let given =
                    pointer.find_in(call.params()).filter(|key| !matches!(key.raw(), "null" | r#""""#));
                given.unwrap_or_else(|| uuid::Uuid::new_v4().to_string().as_str().into())
            });
        let shown = self.show.iter().filter_map(|pointer| Some((pointer, pointer.find(&arguments)?)));
        let shown = shown.fold(Object::new(), |shown, (pointer, value)| shown.with(pointer.as_str(), value));
        Ok(Intent {
            id: surecall_ledger::new_id(),
            agent: agent.into(),
            server: self.server.clone(),
            tool: tool.to_string(),
            identity: digests.digest(parts),
            arguments: whole,
            named: name.is_some(),
            class: if key.is_some() { EffectClass::Idempotent } else { call.class() },
            key,
            shown: (!shown.is_empty()).then(|| shown.into()),
            verifiable: self.verifiable,
            repeat_window: self.repeat_window,
            waited: Duration::ZERO,
        })
    }

    /// `call` as the operation that was `first` asked for is sent: under that one's key, and as the less
    /// repeatable of the two, since the tool's settings may have changed in between.
    pub(super) fn prepare(&self, mut call: Call, first: &Intent, now: &Intent) -> Result<Call, Box<Verdict>> {
        if let Some((pointer, key)) = self.idempotency_key.as_ref().zip(first.key.as_ref())
            && pointer.find_in(call.params()).as_ref() != Some(key)
            && !pointer.insert(call.params_mut(), key.clone())
        {
            let cause =
                format!("the idempotency key cannot be put at {pointer}, which is not inside an object");
            return Err(Verdict::not_sent(Code::InvalidRequest, cause).into());
        }
        Ok(call.with_class(first.class.max(now.class)))
    }
}

fn unreadable(error: JsonError) -> Box<Verdict> {
    let code = if error == JsonError::TooDeep { Code::TooLarge } else { Code::InvalidRequest };
    Verdict::not_sent(code, format!("the arguments were refused: {error}")).into()
}
