//! Lets an agent end its turn while a person decides.

use std::fmt;

use serde::{Deserialize, Serialize};
use surecall_health_core::{Call, Code, Delivery, Json, Object, Reply, mcp::method::TOOLS_CALL, meta};

use crate::{Outcome, Surecall};

/// A call that waits for approval, in a form that any serde format can store.
///
/// It holds the call's arguments, and grants nothing: one that was altered asks for a new approval.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    approval: String,
    server: String,
    agent: Option<String>,
    user: Option<String>,
    /// JSON text, so that no format rounds a number in it.
    params: String,
}

impl Checkpoint {
    /// The id of the request that it waits for.
    pub fn approval(&self) -> &str {
        &self.approval
    }
}

/// Leaves out the user and the arguments.
impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("approval", &self.approval).finish_non_exhaustive()
    }
}

impl Surecall {
    /// The checkpoint of a call that waits at this gate.
    pub fn checkpoint(&self, outcome: &Outcome) -> Option<Checkpoint> {
        let Outcome::Waiting(pending) = outcome else { return None };
        let (verdict, mut call) = (pending.verdict(), pending.call().clone());
        let at_the_gate =
            verdict.code == Some(Code::ApprovalPending) && verdict.delivery == Delivery::NotSent;
        let approval = verdict.approval.clone().filter(|_| at_the_gate)?.id;
        // A name that succeeded never runs again, so neither does a checkpoint that is resumed twice.
        if call.meta(meta::OPERATION).is_none_or(|name| name.is_null()) {
            call = call.named(&format!("approval-{approval}"));
        }
        call.params_mut().update("_meta", |meta| drop(meta.remove("progressToken")));
        Some(Checkpoint {
            approval,
            server: self.name().into(),
            agent: call.caller().agent.as_deref().map(Into::into),
            user: call.caller().user.as_deref().map(Into::into),
            params: call.params().to_json().to_string(),
        })
    }

    /// Makes exactly the call of `checkpoint`, in this or any process on the same state. If it is still
    /// pending, so is the outcome. However often it is resumed, it succeeds at most once.
    pub async fn resume(&self, checkpoint: &Checkpoint) -> Outcome {
        let params =
            Object::parse(checkpoint.params.clone()).ok().filter(|_| checkpoint.server == self.name());
        let Some(params) = params else {
            let refused =
                Reply::not_sent(Code::InvalidRequest, "the checkpoint is damaged, or is for another server");
            return Outcome::new(Call::tool("", Json::EMPTY_OBJECT), refused);
        };
        let mut call = Call::request(TOOLS_CALL, params);
        let caller = call.caller_mut();
        caller.agent = checkpoint.agent.as_deref().map(Into::into);
        caller.user = checkpoint.user.as_deref().map(Into::into);
        self.run(call).await
    }
}
