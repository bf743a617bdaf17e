//! The closed set of reasons that a verdict can give. No text from a server ever becomes one.

use crate::{Layer, names::names};

names! {
    /// Why a call did not simply succeed.
    #[non_exhaustive]
    Code {
        /// DNS, the connection or TLS failed.
        Unreachable = "unreachable",
        /// The server's command could not be started.
        SpawnFailed = "spawn_failed",
        /// The connection, stream or child ended before the answer.
        ConnectionLost = "connection_lost",
        /// HTTP 429.
        RateLimited = "rate_limited",
        /// HTTP 408, or 503 with `Retry-After`; or a local service that takes no more calls.
        Unavailable = "unavailable",
        /// Any other HTTP 5xx.
        ServerError = "server_error",
        /// The server's transport keeps failing, so the call was not sent.
        CircuitOpen = "circuit_open",
        /// The ledger could not record the write, so it was not sent.
        LedgerUnavailable = "ledger_unavailable",
        /// The process that sent the write ended before its answer.
        Interrupted = "interrupted",

        /// The server no longer knows the session.
        SessionExpired = "session_expired",
        /// No MCP revision or session could be agreed.
        HandshakeFailed = "handshake_failed",
        /// JSON-RPC -32601.
        MethodNotFound = "method_not_found",
        /// JSON-RPC -32602.
        InvalidParams = "invalid_params",
        /// The request was malformed, or was refused with another HTTP 4xx.
        InvalidRequest = "invalid_request",
        /// A reply came, and holds no answer to this request.
        NoAnswer = "no_answer",
        /// A message is over the limit of size or nesting.
        TooLarge = "too_large",
        /// A known operation name came with other arguments.
        OperationConflict = "operation_conflict",

        /// The token is missing or was rejected.
        InvalidToken = "invalid_token",
        /// The token endpoint could not be asked. The credentials are kept.
        RefreshUnavailable = "refresh_unavailable",
        /// The token lacks a scope.
        InsufficientScope = "insufficient_scope",
        /// Any other HTTP 403.
        Forbidden = "forbidden",
        /// The server pointed elsewhere, as gateways do for a sign-in.
        Redirected = "redirected",
        /// The config does not allow this tool.
        ToolDisabled = "tool_disabled",
        /// The gate could not tell whether the call needs approval, so it was not sent.
        GateUnavailable = "gate_unavailable",
        /// The settings do not fit the server's tools, so the call was not sent.
        InvalidConfig = "invalid_config",

        /// No answer came in time.
        Timeout = "timeout",
        /// The caller cancelled.
        Cancelled = "cancelled",
        /// The tool reported an error.
        ToolError = "tool_error",
        /// The result breaks the tool's `outputSchema`.
        InvalidOutput = "invalid_output",
        /// Only part of the work was done.
        Partial = "partial",

        /// The tool reported success, and the destination has no sign of it.
        Missing = "missing",
        /// The verifier could not tell.
        Inconclusive = "inconclusive",

        /// A person has yet to approve the call.
        ApprovalPending = "approval_pending",
        /// A person said no.
        ApprovalDenied = "approval_denied",
        /// The agent has too many requests pending to make another.
        TooManyPending = "too_many_pending",
        /// A person is signing in.
        SignInPending = "sign_in_pending",
        /// The server asks the client for input.
        InputRequired = "input_required",
        /// The server runs the call as a task.
        TaskRunning = "task_running",
        /// The call repeats, in other words, one that took effect, so it was not sent.
        RepeatHeld = "repeat_held",
        /// A person said that the write did not happen.
        NotApplied = "not_applied",
    }
}

impl Code {
    /// The layer that fails with this code. Waiting and a person's word fail none.
    pub const fn layer(self) -> Option<Layer> {
        use Code::*;
        match self {
            Unreachable | SpawnFailed | ConnectionLost | RateLimited | Unavailable | ServerError
            | CircuitOpen | LedgerUnavailable | Interrupted => Some(Layer::Transport),
            SessionExpired | HandshakeFailed | MethodNotFound | InvalidParams | InvalidRequest | NoAnswer
            | TooLarge | OperationConflict => Some(Layer::Protocol),
            InvalidToken | RefreshUnavailable | InsufficientScope | Forbidden | Redirected | ToolDisabled
            | GateUnavailable | InvalidConfig => Some(Layer::Authorization),
            Timeout | Cancelled | ToolError | InvalidOutput | Partial => Some(Layer::Execution),
            Missing | Inconclusive => Some(Layer::Outcome),
            ApprovalPending | ApprovalDenied | TooManyPending | SignInPending | InputRequired
            | TaskRunning | RepeatHeld | NotApplied => None,
        }
    }

    /// Whether the call has yet to run or finish.
    pub(crate) const fn is_waiting(self) -> bool {
        matches!(self, Self::ApprovalPending | Self::SignInPending | Self::InputRequired | Self::TaskRunning)
    }
}
