//! The text that `init` adds to the config.

use std::fmt::Write;

use surecall::{EffectClass, config::inspect::Guarded};
use toml_edit::Key;

use super::{adopt::Adoption, ready::Ready};

pub(super) const SCHEMA_FILE: &str = "surecall.schema.json";

pub(super) fn preamble() -> String {
    format!(
        "#:schema ./{SCHEMA_FILE}\n\
         # The servers that surecall guards. After a change, check it with `surecall doctor`.\n\
         # ${{NAME}} is a variable. Those with secrets are set in the MCP client's own config.\n\
         #\n\
         # A tool's `effect` starts as what its server claims, and says what a second run would do:\n\
         #   \"read\"        nothing, so it is retried\n\
         #   \"idempotent\"  no more than the first, so it is retried\n\
         #   \"write\"       happen again, so it is never resent on a guess\n"
    )
}

/// Where the server is. `is_credential` says whether another server signs in with a variable.
pub(super) fn server(adoption: &Adoption, is_credential: impl Fn(&str) -> bool) -> String {
    // The proxy withholds those from a command that does not ask for them by name.
    let shared = adoption.variables.iter().filter(|name| is_credential(name));
    let env: toml::Table = shared.map(|name| (name.clone(), format!("${{{name}:-}}").into())).collect();
    let env = (!env.is_empty()).then(|| ("env", toml::Value::from(env)));
    let keys = adoption.settings.iter().chain(&env).map(|(key, value)| format!("{key} = {value}\n"));
    format!("\n[servers.{}]\n{}", key(&adoption.server), keys.collect::<String>())
}

/// Its tools, writes first, and the approval rule that would suit them.
pub(super) fn tools(adoption: &Adoption, tools: &[Guarded]) -> String {
    let (server, ready) = (key(&adoption.server), Ready::for_command(&adoption.command));
    let is_read = |name: &str| tools.iter().any(|tool| tool.name == name && tool.effect == EffectClass::Read);
    let mut text = String::new();

    let destructive: Vec<_> =
        tools.iter().filter(|tool| tool.destructive).map(|tool| quoted(&tool.name)).collect();
    if !destructive.is_empty() {
        let _ = write!(
            text,
            "\n# These tools may destroy something. Uncomment this rule, and each call waits for your approval.\n\
             # [[approvals]]\n# server = {}\n# tools = [{}]\n# valid = \"once\"\n",
            quoted(&adoption.server),
            destructive.join(", ")
        );
    }

    let mut tools: Vec<_> = tools.iter().collect();
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.effect));
    for tool in tools {
        let table = format!("servers.{server}.tools.{}", key(&tool.name));
        let _ = write!(text, "\n[{table}]\neffect = \"{}\"\n", tool.effect);
        match ready.verifier(&tool.name, is_read) {
            Some(verifier) => _ = write!(text, "\n[{table}.verify]\n{verifier}"),
            None if tool.effect == EffectClass::Write => {
                text.push_str("# With a `verify` table or an `idempotency_key`, a lost reply would not need a person.\n");
            }
            None => {}
        }
    }
    text
}

/// A name comes from a server, so it is kept to one line of visible text, in a comment too.
fn quoted(name: &str) -> String {
    let escape = |char: char| match char {
        '"' | '\\' => format!("\\{char}"),
        ' '..='~' => char.into(),
        _ if char.is_alphanumeric() => char.into(),
        _ => format!("\\U{:08X}", u32::from(char)),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

fn key(name: &str) -> String {
    if Key::new(name).display_repr() == name { name.into() } else { quoted(name) }
}
