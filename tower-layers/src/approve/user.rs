//! Asks the client's own user.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::json;
use surecall_approvals::{Request, State};
use surecall_health_core::Object;
use surecall_ledger::approvals::Approvals;
use tokio::time::timeout;

/// After this a question counts as dismissed, and the next call may put it again.
const LONGEST: Duration = Duration::from_secs(15 * 60);

/// Puts a request to the client's own user, for rules that [ask](surecall_approvals::Rule::ask) them.
///
/// The callback gives `Some(true)` for yes, `Some(false)` for no, and `None` if the user could not be asked
/// or did not answer, which leaves the request pending. An answer that outlasts its call is still kept.
///
/// ```
/// let ask = surecall_tower_layers::AskUser::new(|request| async move {
///     println!("{request}\nAllow this?");
///     None
/// });
/// ```
#[derive(Clone)]
pub struct AskUser(Arc<dyn Fn(Request) -> BoxFuture<'static, Option<bool>> + Send + Sync>);

impl AskUser {
    /// Asks with `callback`.
    pub fn new<F>(callback: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<bool>> + Send + 'static,
    {
        Self(Arc::new(move |request| callback(request).boxed()))
    }

    /// The params of the MCP `elicitation/create` that puts `request` to a user.
    pub fn elicitation(request: &Request) -> Object {
        // A form with no field is one that some clients accept by themselves.
        let approve = json!({"type": "boolean", "title": "Allow this call", "default": false});
        let form = json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
        Object::new()
            .with("message", format!("Allow this call?\n\n{request}").as_str())
            .with("requestedSchema", form)
    }

    /// What the result of that elicitation says.
    pub fn elicited(result: &Object) -> Option<bool> {
        match &*result.text("action")? {
            "accept" => result.get("content")?.get("approve")?.as_bool(),
            "decline" => Some(false),
            _ => None,
        }
    }

    /// Asks, unless the question is on their screen already, and gives the request's state after an answer.
    pub(super) fn ask(
        &self,
        approvals: Approvals,
        request: Request,
    ) -> impl Future<Output = Option<State>> + use<> {
        let callback = self.0.clone();
        let asking = tokio::spawn(async move {
            let open = OpenQuestion::new(&request.id)?;
            let agrees = timeout(LONGEST, callback(request)).await.ok()??;
            let answered = approvals.answer(&open.0, agrees).await;
            Some(
                answered
                    .inspect_err(|error| tracing::warn!(%error, "a user's answer was not taken"))
                    .ok()?
                    .state,
            )
        });
        asking.map(|state| state.ok().flatten())
    }
}

impl fmt::Debug for AskUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AskUser(..)")
    }
}

/// The ids of the requests that this process has on someone's screen. It outlives any one call or stack.
static OPEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

struct OpenQuestion(String);

impl OpenQuestion {
    fn new(id: &str) -> Option<Self> {
        OPEN.lock().insert(id.into()).then(|| Self(id.into()))
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        OPEN.lock().remove(&self.0);
    }
}
