//! Tools that are not MCP: `http = { … }` and `command = [ … ]`.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{
        MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use super::{expand, headers, variables::expand_template, with_home};
use crate::{
    Error,
    config::{
        Config,
        server::{Server, Tool},
        values::Value,
    },
    endpoint::{Command, LocalTool, Rest},
};

/// A REST endpoint.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { method = \"GET\", url = \"https://…\" }")]
pub(in crate::config) struct HttpTool {
    /// GET and HEAD are reads, PUT and DELETE are idempotent, POST and PATCH are writes.
    method: String,
    /// The URL, with placeholders such as {/arguments/id} in its path and query.
    url: String,
    /// The JSON body, with placeholders in its strings. "{/arguments}" is all the arguments.
    body: Option<Value>,
    /// Headers to send, besides the server's.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Headers whose values are secret, each with the name of the variable that holds it.
    #[serde(default)]
    headers_env: BTreeMap<String, String>,
}

/// A local command: a program and its arguments, or a table that has them as `run`.
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(untagged))]
pub(in crate::config) enum CommandTool {
    Words(Vec<String>),
    Table(CommandTable),
}

/// A local command with its surroundings.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct CommandTable {
    /// The program and its arguments, with placeholders such as {/arguments/id}. No shell is involved.
    run: Vec<String>,
    /// Its standard input, with placeholders.
    stdin: Option<String>,
    /// Variables for it, besides the server's.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The folder that it runs in. The default is the server's.
    cwd: Option<String>,
}

/// The server's tools that have `http` or `command`.
pub(super) fn tools(config: &Config, server: &Server) -> Result<Vec<LocalTool>, Error> {
    let is_local = server.url.is_none() && server.command.is_none();
    let tools = server.tools.iter().filter_map(|(name, settings)| {
        let tool = tool(config, name, settings, is_local);
        tool.map_err(|error| Error::config(format!("tool `{name}`: {error}"))).transpose()
    });
    tools.collect()
}

fn tool(config: &Config, name: &str, settings: &Tool, is_local: bool) -> Result<Option<LocalTool>, Error> {
    let is_described = settings.description.is_some() || settings.input_schema.is_some();
    let tool = match (&settings.http, &settings.command) {
        (Some(http), None) => LocalTool::new(name, http.build()?),
        (None, Some(CommandTool::Words(words))) => {
            LocalTool::new(name, CommandTable { run: words.clone(), ..Default::default() }.build(config)?)
        }
        (None, Some(CommandTool::Table(table))) => LocalTool::new(name, table.build(config)?),
        (Some(_), Some(_)) => return Err(Error::config("give it either `http` or `command`, not both")),
        (None, None) if is_local => {
            return Err(Error::config(
                "give it `http` or `command`, or give its server a `url` or a `command`",
            ));
        }
        (None, None) if is_described => {
            return Err(Error::config(
                "an MCP server describes its own tools: remove `description` and `input_schema`",
            ));
        }
        (None, None) => return Ok(None),
    };
    let tool = settings.description.iter().fold(tool, LocalTool::description);
    Ok(Some(settings.input_schema.iter().try_fold(tool, |tool, schema| tool.input_schema(schema.0.clone()))?))
}

impl HttpTool {
    fn build(&self) -> Result<Rest, Error> {
        let rest = Rest::new(&self.method, &expand_template("url", &self.url)?)?;
        let rest = self.body.iter().try_fold(rest, |rest, body| rest.body(body.0.clone()))?;
        let headers = headers(&self.headers, &self.headers_env)?;
        Ok(headers.iter().try_fold(rest, |rest, (name, value)| rest.header(name, value))?)
    }
}

impl CommandTable {
    fn build(&self, config: &Config) -> Result<Command, Error> {
        let words = self.run.iter().map(|word| expand_template("command", word)).collect::<Result<_, _>>()?;
        let command = Command::new(with_home(config, words))?;
        let mut command = self.stdin.as_deref().into_iter().try_fold(command, Command::stdin)?;
        for (name, value) in &self.env {
            command = command.env(name, expand("env", value)?);
        }
        if let Some(dir) = &self.cwd {
            command = command.current_dir(config.resolve(&expand("cwd", dir)?));
        }
        Ok(command)
    }
}

/// By hand, because an untagged enum would hide which key of the table is misspelt.
impl<'de> Deserialize<'de> for CommandTool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = CommandTool;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a program and its arguments, such as ["git", "show", "{/arguments/id}"]"#)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, words: A) -> Result<CommandTool, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(words)).map(CommandTool::Words)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<CommandTool, A::Error> {
                CommandTable::deserialize(MapAccessDeserializer::new(table)).map(CommandTool::Table)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
