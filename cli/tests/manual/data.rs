//! Blocks of TOML and JSON, read as what they claim to be.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;
use surecall::{Verdict, config::Config, watch::Notice};
use toml::{Table, Value};

use crate::{Checked, ensure, pages::DESK, site::Site};

/// A variable that cargo sets for every test, and that is long enough for any secret.
const SET: &str = "CARGO_MANIFEST_PATH";

/// Parses a config and builds each of its servers, which contacts nobody.
pub(crate) fn config(text: &str) -> Checked {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\w+").unwrap());
    let folder = tempfile::tempdir()?;
    let mut table: Table = VARIABLE.replace_all(text, format!("$${{{SET}")).parse()?;
    name_set_variables(&mut table);
    table.insert("state".into(), "state".into());

    let servers =
        table.entry("servers").or_insert(Table::from_iter([("desk".into(), Table::new().into())]).into());
    for server in servers.as_table_mut().into_iter().flatten().filter_map(|(_, server)| server.as_table_mut())
    {
        let is_local = |tool: &Value| tool.get("http").or(tool.get("command")).is_some();
        let has_local_tools =
            server.get("tools").and_then(Value::as_table).is_some_and(|it| it.values().any(is_local));
        if !server.contains_key("command") && !has_local_tools {
            server.entry("url").or_insert(DESK.into());
        }
    }

    let config = Config::parse(&table.to_string(), folder.path())?;
    config.console()?;
    let names: Vec<_> = config.servers().collect();
    config.listen().check(&names)?;
    names.into_iter().try_for_each(|name| config.builder(Some(name))?.build().map(drop))?;
    Ok(())
}

/// A test cannot set variables of its own, so each `…_env` is pointed at one that is there.
fn name_set_variables(table: &mut Table) {
    if table.remove("webhook_env").is_some() {
        table.insert("webhook".into(), "https://ops.example/hook".into());
    }
    for (key, value) in table.iter_mut() {
        match value {
            Value::String(name) if key.ends_with("_env") => *name = SET.into(),
            Value::Table(names) if key.ends_with("_env") => {
                names.iter_mut().for_each(|(_, name)| *name = SET.into())
            }
            Value::Table(inner) => name_set_variables(inner),
            Value::Array(items) => {
                items.iter_mut().filter_map(Value::as_table_mut).for_each(name_set_variables)
            }
            _ => {}
        }
    }
}

pub(crate) fn verdict(text: &str) -> Checked {
    is_all_of(text, serde_json::to_value(serde_json::from_str::<Verdict>(text)?)?)
}

pub(crate) fn notice(text: &str) -> Checked {
    is_all_of(text, serde_json::to_value(serde_json::from_str::<Notice>(text)?)?)
}

/// No field may be made up or left out.
fn is_all_of(text: &str, written: Json) -> Checked {
    ensure(serde_json::from_str::<Json>(text)? == written, format!("surecall would write {written}"))
}

/// An MCP client's config, whose servers are all behind surecall.
pub(crate) async fn client(text: &str, site: &Site) -> Checked {
    let file: Json = serde_json::from_str(text)?;
    for server in file["mcpServers"].as_object().ok_or("it has no `mcpServers`")?.values() {
        ensure(
            server["command"].as_str().is_some_and(|it| it.ends_with("surecall")),
            "it does not run surecall",
        )?;
        site.parse(&serde_json::from_value::<Vec<String>>(server["args"].clone())?).await?;
    }
    Ok(())
}
