//! Where a server is: its URL, its command, or the tools that it is made of.

mod local;
mod variables;

use std::collections::BTreeMap;

pub(super) use self::{
    local::{CommandTool, HttpTool},
    variables::expand,
};
use super::{Config, server::Server, values::variable};
use crate::{Builder, Error, Surecall};

pub(super) fn builder(config: &Config, server: &Server) -> Result<Builder, Error> {
    // An address from the command line has been through a shell, and means the caller's own folder.
    let is_in_file = config.file.servers.values().any(|known| std::ptr::eq(known, server));
    let read = |key, text: &String| if is_in_file { expand(key, text) } else { Ok(text.clone()) };

    let (tools, ledger) = (local::tools(config, server)?, config.ledger()?);
    let mut builder = match (&server.url, &server.command, tools.first()) {
        (Some(url), None, None) => Surecall::http(read("url", url)?, ledger),
        (None, Some(words), None) => {
            let words = words.iter().map(|word| read("command", word)).collect::<Result<_, _>>()?;
            Surecall::stdio(with_home(config, words), ledger)
        }
        (None, None, Some(_)) => Surecall::local(tools, ledger),
        (None, None, None) => {
            return Err(Error::config(
                "give it a `url`, a `command`, or tools that have `http` or `command`",
            ));
        }
        (_, _, None) => return Err(Error::config("give it either `url` or `command`, not both")),
        (_, _, Some(tool)) => {
            return Err(Error::config(format!(
                "tool `{}` is not MCP, so it needs a server of its own, with no `url` or `command`",
                tool.name()
            )));
        }
    };
    for (name, value) in headers(&server.headers, &server.headers_env)? {
        builder = builder.header(name, value);
    }
    for (name, value) in &server.env {
        builder = builder.env(name, expand("env", value)?);
    }
    if is_in_file {
        builder = builder.current_dir(config.resolve(&expand("cwd", server.cwd.as_deref().unwrap_or("."))?));
    }
    Ok(builder.without_env(withheld(config)))
}

/// The headers that are written out, and those whose values are in variables.
pub(super) fn headers<'a>(
    written: &'a BTreeMap<String, String>,
    in_variables: &'a BTreeMap<String, String>,
) -> Result<Vec<(&'a str, String)>, Error> {
    let written = written.iter().map(|(name, value)| Ok((&**name, expand("headers", value)?)));
    let in_variables =
        in_variables.iter().map(|(name, held_in)| Ok((&**name, variable("headers_env", held_in)?)));
    written.chain(in_variables).collect()
}

/// The variables that no child may inherit: those that hold any server's credentials.
pub(super) fn withheld(config: &Config) -> Vec<String> {
    /// The URLs and headers, be they of a server, a tool, a verifier or a receiver.
    fn collect<'a>(value: &'a toml::Value, is_sent: bool, texts: &mut Vec<&'a str>) {
        texts.extend(value.as_str().filter(|_| is_sent));
        value.as_array().into_iter().flatten().for_each(|item| collect(item, is_sent, texts));
        for (key, member) in value.as_table().into_iter().flatten() {
            let is_url = key == "url" || (key == "http" && member.is_str());
            collect(member, is_sent || is_url || key == "headers", texts);
        }
    }
    let mut texts = Vec::new();
    config.table.values().for_each(|value| collect(value, false, &mut texts));
    let in_texts =
        texts.into_iter().flat_map(variables::names).filter(|name| !matches!(*name, "HOME" | "USER"));
    in_texts.map(String::from).chain(config.secret_variables()).collect()
}

/// No shell is there to turn `~/bin/server` into a path.
fn with_home(config: &Config, mut words: Vec<String>) -> Vec<String> {
    if let Some(program) = words.first_mut().filter(|program| program.starts_with("~/")) {
        *program = config.resolve(program).to_string_lossy().into_owned();
    }
    words
}
