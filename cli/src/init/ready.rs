//! Verifiers for the MCP reference servers.

use toml_edit::{DocumentMut, Item};

/// What a server's command may call it, and its verifiers by tool.
const SERVERS: &[(&[&str], &str)] = &[
    (&["server-filesystem", "mcp/filesystem"], include_str!("ready/filesystem.toml")),
    (&["server-memory", "mcp/memory"], include_str!("ready/memory.toml")),
    (&["server-git", "mcp_server_git", "mcp/git"], include_str!("ready/git.toml")),
];

/// The verifiers that are ready for one server.
#[derive(Default)]
pub(super) struct Ready(DocumentMut);

impl Ready {
    /// Those of the reference server that `command` starts, if it starts one.
    pub(super) fn for_command(command: &[String]) -> Self {
        // `server-github` is not `server-git`.
        let names = |word: &str, name: &str| {
            word.split(name)
                .skip(1)
                .any(|after| !after.starts_with(|next: char| next.is_alphanumeric() || next == '-'))
        };
        let found = SERVERS
            .iter()
            .find(|(known, _)| known.iter().any(|name| command.iter().any(|word| names(word, name))));
        found.map_or_else(Self::default, |(_, text)| Self(text.parse().expect("ready verifiers are TOML")))
    }

    /// The body of `tool`'s `verify` table, if this version of the server has the reads that it needs.
    pub(super) fn verifier(&self, tool: &str, is_read: impl Fn(&str) -> bool) -> Option<String> {
        let table = self.0.get(tool)?.as_table()?;
        let members = table.get("all").and_then(Item::as_array).into_iter().flatten();
        let of_members = members.filter_map(|member| member.as_inline_table()?.get("tool")?.as_str());
        let mut lookups = table.get("tool").and_then(Item::as_str).into_iter().chain(of_members);
        lookups.all(is_read).then(|| table.to_string())
    }
}
