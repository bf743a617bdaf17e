//! An async function as a tool.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use surecall_health_core::{Attempt, Code, Fault, Json, text::one_line};
use tower::BoxError;

use super::output;

/// An async function from a call's arguments to its result.
///
/// Arguments that do not decode are refused, and the function does not run. A string that it returns is the
/// result's text, and any other value is its JSON. An error is the tool's own, unless it is [`Interrupted`].
/// After a panic, the delivery is unknown.
///
/// ```
/// # use surecall_transports::Function;
/// #[derive(serde::Deserialize)]
/// struct Note {
///     text: String,
/// }
/// let count = Function::new(|note: Note| async move {
///     if note.text.is_empty() { Err("the note is empty") } else { Ok(note.text.len()) }
/// });
/// ```
#[derive(Clone)]
pub struct Function(Arc<Run>);

type Run = dyn Fn(&Json) -> BoxFuture<'static, Attempt> + Send + Sync;

/// An error by which a [`Function`] says how far its own request to some other system got.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Interrupted {
    /// Nothing has changed, so the call may be retried, even if it is a write.
    #[error("the tool could not reach its destination")]
    BeforeSending(#[source] BoxError),
    /// The request left and no answer came, so a write is uncertain.
    #[error("the tool got no answer from its destination")]
    AfterSending(#[source] BoxError),
}

impl Function {
    /// The tool that `function` implements.
    pub fn new<Arguments, Running, Output, Error>(
        function: impl Fn(Arguments) -> Running + Send + Sync + 'static,
    ) -> Self
    where
        Arguments: DeserializeOwned,
        Running: Future<Output = Result<Output, Error>> + Send + 'static,
        Output: Serialize + 'static,
        Error: Into<BoxError> + 'static,
    {
        Self(Arc::new(move |arguments| match arguments.decode() {
            Ok(arguments) => {
                function(arguments).map(|ran| ran.map_or_else(|error| failed(error.into()), returned)).boxed()
            }
            Err(error) => {
                let fault = Fault::new(Code::InvalidParams, "the arguments do not fit the tool");
                std::future::ready(Attempt::refused(fault.saying(one_line(&error.to_string())))).boxed()
            }
        }))
    }

    pub(super) async fn run(&self, arguments: &Json) -> Attempt {
        let ran = AssertUnwindSafe(async { self.0(arguments).await }).catch_unwind().await;
        ran.unwrap_or_else(|_| Attempt::lost(Fault::new(Code::ToolError, "the tool panicked")))
    }
}

fn returned(value: impl Serialize) -> Attempt {
    match Json::encode(&value) {
        Ok(json) => {
            let text = json.as_text().map(|text| text.into_owned().into());
            Attempt::answered(Ok(output::success(text.unwrap_or_else(|| json.into_bytes()), None)))
        }
        Err(error) => {
            Attempt::lost(Fault::new(Code::InvalidOutput, "the tool's result is not JSON").because(error))
        }
    }
}

fn failed(error: BoxError) -> Attempt {
    let interrupted = match error.downcast::<Interrupted>() {
        Ok(interrupted) => *interrupted,
        Err(error) => return output::tool_error(&error.to_string()),
    };
    let cause = interrupted.to_string();
    let fault = |code, source: BoxError| {
        Fault::new(code, cause).saying(one_line(&source.to_string())).because(source)
    };
    match interrupted {
        Interrupted::BeforeSending(source) => Attempt::not_sent(fault(Code::Unreachable, source)),
        Interrupted::AfterSending(source) => Attempt::lost(fault(Code::ConnectionLost, source)),
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Function")
    }
}
