//! The config file.

use surecall::{
    Error,
    config::{Config, text_of},
};
use toml::{Table, Value};

use crate::CLIENT;

const SECRET: &str = "-hunter2";
/// A server's keys that hold a secret, or that get one by mistake.
const SECRET_KEYS: [&str; 6] = ["url", "command", "env", "headers", "headers_env", "bearer_token_env"];
/// The keys that take any JSON.
const OPEN_KEYS: [&str; 8] =
    ["above", "arguments", "body", "equals", "expect", "input_schema", "revision", "stored"];
const LISTS_OF_TABLES: [&str; 7] = ["all", "any", "approvals", "escalate", "notify", "results", "when"];

/// A file means the same however it was saved, no key in it is ignored, a syntax error names its line, and no
/// error quotes a secret.
pub fn config(input: &[u8]) -> Option<()> {
    let text = text_of(input).ok()?;
    let parsed = parse(&text);
    let Ok(table) = text.parse::<Table>() else {
        let error = parsed.expect_err("it is not TOML").to_string();
        let line = error.strip_prefix("line ").and_then(|rest| rest.split(':').next()?.parse().ok());
        assert!(line.is_some_and(|line| (1..=text.split('\n').count()).contains(&line)), "{error}");
        return None;
    };
    if !text.contains(SECRET) {
        check_secrets(table.clone());
    }
    let config = parsed.ok()?;
    check_saving(&text, &config, &table);

    let mut table = table;
    if misspell(&mut table, &mut (input.len() % 16)) {
        assert!(parse(&table.to_string()).is_err(), "an unknown key was ignored in:\n{table}");
    }
    Some(())
}

fn parse(text: &str) -> Result<Config, Error> {
    Config::parse(text, ".")
}

fn check_saving(text: &str, config: &Config, table: &Table) {
    // TOML lets a string keep its line ends, and nan is not equal to itself.
    if ["\r", "\"\"\"", "'''", "nan"].iter().any(|it| text.contains(it)) {
        return;
    }
    let windows = format!("\u{feff}{}", text.trim_start_matches('\u{feff}').replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16, table.to_string().into_bytes()] {
        let saved = parse(&text_of(&bytes).unwrap()).unwrap();
        assert!(saved.servers().eq(config.servers()));
        assert!(config.servers().all(|server| saved.same_connection(config, server)));
    }
}

/// Adds an unknown key to the table that comes after `skip` others, if there are that many.
fn misspell(table: &mut Table, skip: &mut usize) -> bool {
    if *skip == 0 {
        return table.insert("misspelt".into(), 1.into()).is_none();
    }
    *skip -= 1;
    table.iter_mut().filter(|(key, _)| !OPEN_KEYS.contains(&key.as_str())).any(|(key, value)| match value {
        Value::Table(inner) => misspell(inner, skip),
        Value::Array(items) if LISTS_OF_TABLES.contains(&key.as_str()) => {
            items.iter_mut().filter_map(Value::as_table_mut).any(|inner| misspell(inner, skip))
        }
        _ => false,
    })
}

/// Goes as far as it can without opening anything: to each server's builder, and the check of its settings.
fn check_secrets(mut table: Table) {
    table.insert("state".into(), format!("nowhere://{SECRET}").into());
    let servers = table.get_mut("servers").and_then(Value::as_table_mut).into_iter().flatten();
    for server in servers.filter_map(|(_, server)| server.as_table_mut()) {
        server
            .iter_mut()
            .filter(|(key, _)| SECRET_KEYS.contains(&key.as_str()))
            .for_each(|(_, it)| hide_in(it));
    }
    // The one key whose file is read this early.
    let text = table.to_string().replace("private_key_file", "private_key_env");
    let said = parse(&text).map(|config| {
        let checked = config.servers().map(|server| CLIENT.reconfigure(config.builder(Some(server))?));
        format!("{config:?} {:?}", checked.collect::<Vec<_>>())
    });
    assert!(!format!("{said:?}").contains(SECRET), "{said:?}");
}

fn hide_in(value: &mut Value) {
    match value {
        Value::String(text) => text.push_str(SECRET),
        Value::Array(items) => items.iter_mut().for_each(hide_in),
        Value::Table(table) => table.iter_mut().for_each(|(_, value)| hide_in(value)),
        _ => {}
    }
}
