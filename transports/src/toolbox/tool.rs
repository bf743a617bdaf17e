//! A tool's name and definition, and the check of its arguments.

use std::{collections::BTreeSet, sync::Arc};

use jsonschema::Validator;
use serde_json::{Map, Value, json};
use surecall_health_core::{
    Attempt, Call, Code, EffectClass, Fault, Json, Object, Pointer, RenderError, text::one_line,
};
use url::Url;

use super::{Command, Function, Rest};
use crate::{SetupError, mcp::Scope};

/// One tool of a [`Toolbox`](super::Toolbox): a [`Rest`] endpoint, a [`Command`] or a [`Function`].
///
/// ```
/// # use surecall_health_core::EffectClass;
/// # use surecall_transports::{Command, LocalTool};
/// let log = LocalTool::new("git_log", Command::new(["git", "log", "--", "{/arguments/path}"])?)
///     .description("Lists the commits that changed a path.")
///     .effect(EffectClass::Read);
/// assert!(log.definition().to_json().raw().contains(r#""required":["path"]"#));
/// # Ok::<(), surecall_transports::SetupError>(())
/// ```
#[derive(Clone, Debug)]
pub struct LocalTool {
    name: String,
    pub(super) action: Action,
    class: EffectClass,
    description: Option<String>,
    input: Option<(Json, Arc<Validator>)>,
    output: Option<Json>,
    key: Option<Pointer>,
}

/// What a [`LocalTool`] does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Sends an HTTP request.
    Rest(Box<Rest>),
    /// Runs a program.
    Command(Command),
    /// Calls an async function.
    Function(Function),
}

impl LocalTool {
    /// A tool that sends a [`Rest`] request, runs a [`Command`] or calls a [`Function`].
    pub fn new(name: impl Into<String>, action: impl Into<Action>) -> Self {
        let action = action.into();
        let class = if let Action::Rest(rest) = &action { rest.class() } else { EffectClass::Write };
        Self { name: name.into(), action, class, description: None, input: None, output: None, key: None }
    }

    /// Tells the model what the tool is for.
    #[must_use]
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets what running the tool twice would do. By default a REST tool's method decides, and any other
    /// tool is a write.
    #[must_use]
    pub fn effect(self, class: EffectClass) -> Self {
        Self { class, ..self }
    }

    /// Describes the arguments, and refuses a call that does not fit. Without it, the schema names the
    /// arguments that the tool's templates use.
    pub fn input_schema(self, schema: Value) -> Result<Self, SetupError> {
        Ok(Self { input: Some(compile(schema)?), ..self })
    }

    /// Describes the `structuredContent` of a success.
    pub fn output_schema(self, schema: Value) -> Result<Self, SetupError> {
        Ok(Self { output: Some(compile(schema)?.0), ..self })
    }

    /// Says where in a call's params its idempotency key is. A REST tool sends it as the `Idempotency-Key`
    /// header. It is an error if the key could not reach the tool, since a write with a key is retried.
    pub fn idempotency_key(mut self, key: Pointer) -> Result<Self, SetupError> {
        let holds_key = |outer: &str| {
            key.as_str().strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let is_passed_on = match &mut self.action {
            Action::Rest(rest) => {
                rest.key = Some(key.clone());
                true
            }
            Action::Command(command) => command.pointers().any(|used| holds_key(used.as_str())),
            Action::Function(_) => holds_key("/arguments"),
        };
        if is_passed_on { Ok(Self { key: Some(key), ..self }) } else { Err(SetupError::UnusedKey(key)) }
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tool as `tools/list` shows it.
    pub fn definition(&self) -> Object {
        let mut definition = Object::new().with("name", self.name());
        if let Some(description) = &self.description {
            definition.set("description", description.as_str());
        }
        let input = self.input.as_ref().map(|(schema, _)| schema.clone());
        definition.set("inputSchema", input.unwrap_or_else(|| self.implied_schema()));
        if let Some(schema) = &self.output {
            definition.set("outputSchema", schema.clone());
        }
        if let Some(recipe) = self.recipe() {
            // An approval is bound to the definition, and must not outlive a change in what the tool does.
            let digest = blake3::hash(json!(recipe).to_string().as_bytes()).to_hex();
            definition.set("_meta", json!({"surecall/recipe": &digest[..32]}));
        }
        let (reads, writes) = (self.class == EffectClass::Read, self.class == EffectClass::Write);
        definition.with("annotations", json!({"readOnlyHint": reads, "idempotentHint": !writes}))
    }

    pub(super) fn origin(&self) -> Option<&Url> {
        let Action::Rest(rest) = &self.action else { return None };
        Some(&rest.origin.home.url)
    }

    pub(super) async fn run(&self, call: &Call, scope: &Scope) -> Attempt {
        if let Err(fault) = self.check(&call.arguments()) {
            return Attempt::refused(fault);
        }
        // Templates see missing arguments as an empty object.
        let params = call.params().clone().with("arguments", call.arguments());
        let ran = match &self.action {
            Action::Rest(rest) => rest.run(&params, call).await,
            Action::Command(command) => scope.track(command.run(&params, call, &scope.closed)).await,
            Action::Function(function) => Ok(function.run(&call.arguments()).await),
        };
        ran.unwrap_or_else(|error| Attempt::refused(Fault::new(Code::InvalidParams, error.to_string())))
    }

    fn check(&self, arguments: &Json) -> Result<(), Fault> {
        let Some((_, validator)) = &self.input else { return Ok(()) };
        let misfit = |detail: String| {
            Fault::new(Code::InvalidParams, "the arguments do not fit the tool's schema")
                .saying(one_line(&detail))
        };
        let arguments = arguments.decode().map_err(|error| misfit(error.to_string()))?;
        validator
            .validate(&arguments)
            .map_err(|error| misfit(format!("/arguments{}: {error}", error.instance_path())))
    }

    fn implied_schema(&self) -> Json {
        let pointers: Vec<&Pointer> = match &self.action {
            Action::Rest(rest) => rest.pointers().collect(),
            Action::Command(command) => command.pointers().collect(),
            Action::Function(_) => Vec::new(),
        };
        let properties: Map<_, _> =
            pointers.into_iter().filter_map(argument).map(|name| (name, json!({}))).collect();
        // An argument is required if the templates cannot be filled without it.
        let (mut required, mut sample) =
            (BTreeSet::new(), Object::new().with("arguments", Json::EMPTY_OBJECT));
        for _ in 0..=properties.len() {
            let Some(RenderError::Missing(pointer)) = self.render_error(&sample) else { break };
            // The layers above fill in a missing key.
            required.extend(argument(&pointer).filter(|_| self.key.as_ref() != Some(&pointer)));
            _ = pointer.insert(&mut sample, "sample".into());
        }
        json!({"type": "object", "properties": properties, "required": required}).into()
    }

    fn recipe(&self) -> Option<&[String]> {
        match &self.action {
            Action::Rest(rest) => Some(&rest.recipe),
            Action::Command(command) => Some(&command.recipe),
            Action::Function(_) => None,
        }
    }

    fn render_error(&self, params: &Object) -> Option<RenderError> {
        match &self.action {
            Action::Rest(rest) => rest.render(params).err(),
            Action::Command(command) => command.render(params).err(),
            Action::Function(_) => None,
        }
    }
}

/// The argument that `pointer` is in.
fn argument(pointer: &Pointer) -> Option<String> {
    let mut steps = pointer.steps();
    steps.next().filter(|root| root == "arguments").and(steps.next()).map(Into::into)
}

fn compile(mut schema: Value) -> Result<(Json, Arc<Validator>), SetupError> {
    // MCP clients insist on the type.
    let kind = schema.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into()));
    if kind.is_none_or(|kind| kind != "object") {
        return Err(SetupError::Schema(r#"its type must be "object""#.into()));
    }
    let validator = jsonschema::validator_for(&schema)
        .map_err(|error| SetupError::Schema(one_line(&error.to_string())))?;
    Ok((schema.into(), Arc::new(validator)))
}

impl From<Rest> for Action {
    fn from(rest: Rest) -> Self {
        Self::Rest(rest.into())
    }
}

impl From<Command> for Action {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

impl From<Function> for Action {
    fn from(function: Function) -> Self {
        Self::Function(function)
    }
}
