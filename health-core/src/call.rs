//! The request type of every layer and transport.

use std::{any::Any, borrow::Cow, fmt, sync::Arc};

use http::HeaderValue;

use crate::{Answer, Json, Object, Signals, mcp::method::TOOLS_CALL, names::names};

names! {
    /// What running a tool twice would do.
    EffectClass {
        /// Nothing: it changes nothing.
        Read = "read",
        /// No more than running it once. A write with an idempotency key is sent as this.
        Idempotent = "idempotent",
        /// It would happen twice.
        Write = "write",
    }
}

/// Something to send to a server: most often a tool call. Cloning is cheap.
///
/// ```
/// # use surecall_health_core::{Call, EffectClass};
/// let call = Call::tool("lookup", serde_json::json!({"id": 7})).with_class(EffectClass::Read);
/// assert_eq!(call.tool_name().as_deref(), Some("lookup"));
/// assert_eq!(call.arguments().raw(), r#"{"id":7}"#);
/// ```
#[derive(Clone)]
pub struct Call {
    shared: Arc<Shared>,
    class: EffectClass,
    token: Option<Token>,
}

#[derive(Clone)]
struct Shared {
    kind: Kind,
    params: Object,
    caller: Caller,
    signals: Signals,
    /// One of each type, and few enough to search.
    extensions: Vec<Arc<dyn Any + Send + Sync>>,
}

/// What a [`Call`] sends. All kinds go through the same layers, so all share one token refresh.
#[derive(Clone, Debug)]
pub enum Kind {
    /// A request with this method. The transport gives it an id.
    Request(Cow<'static, str>),
    /// A notification with this method.
    Notification(Cow<'static, str>),
    /// The answer to the server's request with this id.
    Response(Json, Answer),
    /// Stays open, and hands the call's [`Peer`](crate::Peer) the messages that belong to no request.
    Listen,
    /// Ends the session, or the child process.
    Close,
}

/// Who makes a call. Repeats and grants belong to the agent and the user together.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Caller {
    /// The agent. If it is not set here, the stack's own is used.
    pub agent: Option<Arc<str>>,
    /// The end user whom it acts for.
    pub user: Option<Arc<str>>,
    /// The run that the call belongs to.
    pub run: Option<Arc<str>>,
}

/// The value of an `Authorization` header. It never shows in `Debug`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(HeaderValue);

impl Token {
    /// A bearer token, or `None` if it has characters that a header cannot carry.
    pub fn bearer(secret: &str) -> Option<Self> {
        let mut header = HeaderValue::try_from(format!("Bearer {secret}")).ok()?;
        header.set_sensitive(true);
        Some(Self(header))
    }

    /// The header's value.
    pub fn header(&self) -> &HeaderValue {
        &self.0
    }
}

impl Call {
    /// Calls a tool. It counts as a write until [`with_class`](Self::with_class) says otherwise.
    pub fn tool(name: &str, arguments: impl Into<Json>) -> Self {
        Self::request(TOOLS_CALL, Object::of([("name", name.into()), ("arguments", arguments.into())]))
    }

    /// Any request. It counts as a write until [`with_class`](Self::with_class) says otherwise.
    pub fn request(method: impl Into<Cow<'static, str>>, params: Object) -> Self {
        Self::new(Kind::Request(method.into()), params, EffectClass::Write)
    }

    /// A notification.
    pub fn notification(method: impl Into<Cow<'static, str>>, params: Object) -> Self {
        Self::new(Kind::Notification(method.into()), params, EffectClass::Write)
    }

    /// Answers the server's request with this `id`.
    pub fn response(id: Json, answer: Answer) -> Self {
        Self::new(Kind::Response(id, answer), Object::new(), EffectClass::Write)
    }

    /// See [`Kind::Listen`].
    pub fn listen() -> Self {
        Self::new(Kind::Listen, Object::new(), EffectClass::Read)
    }

    /// See [`Kind::Close`].
    pub fn close() -> Self {
        Self::new(Kind::Close, Object::new(), EffectClass::Read)
    }

    fn new(kind: Kind, params: Object, class: EffectClass) -> Self {
        let (caller, signals, extensions) = Default::default();
        Self { shared: Arc::new(Shared { kind, params, caller, signals, extensions }), class, token: None }
    }

    /// What is sent.
    pub fn kind(&self) -> &Kind {
        &self.shared.kind
    }

    /// The method of a request or notification.
    pub fn method(&self) -> Option<&str> {
        match self.kind() {
            Kind::Request(method) | Kind::Notification(method) => Some(method),
            _ => None,
        }
    }

    /// Whether the method is `tools/call`.
    pub fn is_tool_call(&self) -> bool {
        self.method() == Some(TOOLS_CALL)
    }

    /// The tool that a `tools/call` names.
    pub fn tool_name(&self) -> Option<Cow<'_, str>> {
        self.is_tool_call().then(|| self.params().text("name"))?
    }

    /// The tool's arguments. Missing or `null` ones are an empty object.
    pub fn arguments(&self) -> Json {
        self.params().get("arguments").filter(|it| !it.is_null()).cloned().unwrap_or(Json::EMPTY_OBJECT)
    }

    /// The params, as they will be sent.
    pub fn params(&self) -> &Object {
        &self.shared.params
    }

    /// Changes the params of this call, and of no clone.
    pub fn params_mut(&mut self) -> &mut Object {
        &mut Arc::make_mut(&mut self.shared).params
    }

    /// One member of the params' `_meta`.
    pub fn meta(&self, key: &str) -> Option<Json> {
        self.params().get("_meta")?.get(key)
    }

    /// Sets one member of the params' `_meta`.
    #[must_use]
    pub fn with_meta(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.params_mut().update("_meta", |meta| meta.set(key, value));
        self
    }

    /// Names the operation. A name that succeeded never runs again.
    #[must_use]
    pub fn named(self, operation: &str) -> Self {
        self.with_meta(crate::meta::OPERATION, operation)
    }

    /// What sending it twice would do.
    pub fn class(&self) -> EffectClass {
        self.class
    }

    /// Sets what sending it twice would do.
    #[must_use]
    pub fn with_class(self, class: EffectClass) -> Self {
        Self { class, ..self }
    }

    /// The token to send it with.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    /// Sets the token to send it with.
    #[must_use]
    pub fn with_token(self, token: Option<Token>) -> Self {
        Self { token, ..self }
    }

    /// Who makes the call.
    pub fn caller(&self) -> &Caller {
        &self.shared.caller
    }

    /// Changes who makes the call.
    pub fn caller_mut(&mut self) -> &mut Caller {
        &mut Arc::make_mut(&mut self.shared).caller
    }

    /// Cancellation and progress.
    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }

    /// Ties the call to `signals`, which no other call may share.
    #[must_use]
    pub fn with_signals(mut self, signals: Signals) -> Self {
        Arc::make_mut(&mut self.shared).signals = signals;
        self
    }

    /// What an outer layer left for an inner one.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.shared.extensions.iter().find_map(|it| it.downcast_ref())
    }

    /// Leaves `value` for an inner layer.
    #[must_use]
    pub fn with_extension<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        let extensions = &mut Arc::make_mut(&mut self.shared).extensions;
        extensions.retain(|it| !it.is::<T>());
        extensions.push(Arc::new(value));
        self
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_struct("Call");
        call.field("kind", self.kind()).field("tool", &self.tool_name()).field("class", &self.class);
        call.finish_non_exhaustive()
    }
}

/// Leaves out the user, who is a person.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("agent", &self.agent).field("run", &self.run).finish_non_exhaustive()
    }
}
