//! How a call ended, in a type that cannot be mistaken for success.

use std::fmt;

use surecall_health_core::{Body, Call, Json, Object, Reply, Status, Verdict};

/// How a call ended. Only [`Outcome::Success`] has a result.
///
/// ```
/// # use surecall::{Ledger, Outcome, Surecall};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), surecall::Error> {
/// # let desk = Surecall::service(surecall_testkit::MockServer::help_desk(), Ledger::memory()).build()?;
/// match desk.call("refund", serde_json::json!({"order": 7})).await {
///     Outcome::Success(done) => println!("done; verified: {}", done.is_verified()),
///     Outcome::Failed(why) => println!("it did not work: {why}"),
///     Outcome::Uncertain(why) => println!("do not redo it: {why}"),
///     Outcome::Waiting(why) => println!("ask again later: {why}"),
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "the call may have failed, or may not have run yet"]
pub enum Outcome {
    /// The status is `verified` or `unverified`.
    Success(Success),
    /// A layer failed, or a reviewer said no. The verdict's `effect` says whether anything changed.
    Failed(Setback),
    /// A write may or may not have happened.
    Uncertain(Setback),
    /// An approval, a sign-in or requested input is outstanding.
    Waiting(Setback),
}

/// A call that succeeded.
#[derive(Clone, Debug)]
pub struct Success(Box<Reply>);

/// A call that has not succeeded. Its `Display` is the verdict in words, with nothing that the tool said.
#[derive(Clone, Debug)]
pub struct Setback {
    call: Call,
    reply: Box<Reply>,
}

impl Outcome {
    /// The outcome of `call`, given the stack's `reply` to it.
    pub fn new(call: Call, reply: Reply) -> Self {
        let setback = match reply.verdict.status {
            Status::Verified | Status::Unverified => return Self::Success(Success(reply.into())),
            Status::Failed => Self::Failed,
            Status::Uncertain => Self::Uncertain,
            Status::Waiting => Self::Waiting,
        };
        setback(Setback { call, reply: reply.into() })
    }

    /// How the call ended, layer by layer.
    pub fn verdict(&self) -> &Verdict {
        &self.reply().verdict
    }

    /// The verdict with all that the server said.
    pub fn reply(&self) -> &Reply {
        match self {
            Self::Success(success) => &success.0,
            Self::Failed(setback) | Self::Uncertain(setback) | Self::Waiting(setback) => &setback.reply,
        }
    }

    /// What to put in the model's context: the tool's own words and, unless it simply worked, what
    /// happened, whether anything changed and what to do next.
    pub fn for_model(&self) -> String {
        let reply = self.reply();
        let parts = [crate::answer::note(reply), Some(said(&reply.body)).filter(|said| !said.is_empty())];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// For `?`. All three ways of not succeeding become the error.
    pub fn into_result(self) -> Result<Success, Setback> {
        match self {
            Self::Success(success) => Ok(success),
            Self::Failed(setback) | Self::Uncertain(setback) | Self::Waiting(setback) => Err(setback),
        }
    }
}

impl Success {
    /// Whether a verifier or a person saw the outcome. If not, there is only the tool's word.
    pub fn is_verified(&self) -> bool {
        self.0.verdict.status == Status::Verified
    }

    /// How the call ended, layer by layer.
    pub fn verdict(&self) -> &Verdict {
        &self.0.verdict
    }

    /// The tool's result. There is none if the reply was lost and the write was found at its destination.
    pub fn result(&self) -> Option<&Object> {
        self.0.result()
    }

    /// The result's `structuredContent`. [`Json::decode`] makes your own type of it.
    pub fn structured(&self) -> Option<&Json> {
        self.result()?.get("structuredContent")
    }

    /// The text of the result.
    pub fn text(&self) -> String {
        said(&self.0.body)
    }
}

impl Setback {
    /// How the call ended, layer by layer.
    pub fn verdict(&self) -> &Verdict {
        &self.reply.verdict
    }

    /// What the tool, the server or a gateway said, if anything.
    pub fn said(&self) -> String {
        said(&self.reply.body)
    }

    /// The call that was made.
    pub fn call(&self) -> &Call {
        &self.call
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict().fmt(f)
    }
}

impl std::error::Error for Setback {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.reply.body {
            Body::Fault(fault) => Some(&**fault),
            _ => None,
        }
    }
}

/// The other side's words as text. Content that is not text is named, not spelt out.
pub(crate) fn said(body: &Body) -> String {
    match body {
        Body::Result(result) => {
            let texts: Vec<_> =
                blocks(result).iter().filter_map(Json::as_object).map(|block| block_text(&block)).collect();
            match result.get("structuredContent") {
                Some(structured) if texts.is_empty() => structured.to_string(),
                _ => texts.join("\n"),
            }
        }
        Body::Error(error) => error.message().into_owned(),
        Body::Fault(fault) => fault.said.clone().unwrap_or_default(),
        _ => String::new(),
    }
}

/// The `content` of a result. One that is no list breaks the protocol, but is still what the tool said.
pub(crate) fn blocks(result: &Object) -> Vec<Json> {
    let Some(content) = result.get("content").filter(|content| !content.is_null()) else { return Vec::new() };
    content.as_array().unwrap_or_else(|| vec![text_block(&content.as_text().unwrap_or(content.raw().into()))])
}

pub(crate) fn text_block(text: &str) -> Json {
    Object::new().with("type", "text").with("text", text).into()
}

fn block_text(block: &Object) -> String {
    let holder = block.object("resource");
    let holder = holder.as_ref().unwrap_or(block);
    holder.text("text").map(String::from).unwrap_or_else(|| {
        let detail = holder.text("uri").or(holder.text("mimeType")).unwrap_or_default();
        format!("[{}: {detail}]", block.text("type").unwrap_or_default())
    })
}
