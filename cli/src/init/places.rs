//! Where MCP clients keep their configs.

use std::path::{Path, PathBuf};

use directories::BaseDirs;

const IN_PROJECT: [&str; 4] = [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".codex/config.toml"];

/// The client configs that exist for this user and for the project in `folder`.
pub(super) fn known(folder: &Path) -> Vec<PathBuf> {
    let mut places = IN_PROJECT.map(|name| folder.join(name)).to_vec();
    if let Some(user) = BaseDirs::new() {
        let (home, settings) = (user.home_dir(), user.config_dir());
        let moved = |variable| std::env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        places.extend([
            settings.join("Claude/claude_desktop_config.json"),
            moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json"),
            home.join(".cursor/mcp.json"),
            settings.join("Code/User/mcp.json"),
            settings.join("Code/User/settings.json"),
            moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
        ]);
    }
    places.retain(|place| place.is_file());
    places
}

/// The project that `file` belongs to, if it is where a client looks for a project's servers.
pub(super) fn project_of(file: &Path) -> Option<&Path> {
    let name = IN_PROJECT.iter().find(|name| file.ends_with(name))?;
    // The same names in the home folder hold for every project.
    file.ancestors()
        .nth(name.split('/').count())
        .filter(|folder| Some(*folder) != std::env::home_dir().as_deref())
}
