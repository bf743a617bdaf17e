//! Turns each Rust block of the manual into a doctest that runs against a mock server.
//!
//! rustdoc could take the pages as they are, but its hidden lines would show wherever Markdown is read.

#[path = "../cli/tests/manual/pages.rs"]
mod pages;

use std::{env, fmt::Write, fs, path::Path};

use pages::{Block, DESK};

fn main() {
    println!("cargo::rerun-if-changed=../README.md");
    println!("cargo::rerun-if-changed=../docs");
    let mut items = String::new();
    for page in pages::all() {
        let stem = page.path.file_stem().unwrap().to_string_lossy().to_lowercase().replace('-', "_");
        for block in page.blocks.iter().filter(|block| block.is_rust()) {
            writeln!(items, "#[doc = {:?}]\nmod {stem}_line_{} {{}}", doctest(block), block.line).unwrap();
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("manual.rs"), items).unwrap();
}

fn doctest(block: &Block) -> String {
    let is_diff = block.kind == "diff";
    let text = block.whole();
    let lines = text.lines().filter(|line| !(is_diff && line.starts_with('-')));
    let lines: Vec<_> =
        lines.map(|line| line.strip_prefix('+').filter(|_| is_diff).unwrap_or(line)).collect();
    let code = with_entry_called(&lines.join("\n"))
        .replace(&format!("{DESK:?}"), "MOCK_URL.get().unwrap().as_str()");
    let fence = if is_diff { "rust" } else { &block.kind };
    // Each doctest is a process of its own, so it may change the current folder.
    format!(
        "```{fence}
static MOCK_URL: std::sync::OnceLock<String> = std::sync::OnceLock::new();

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {{
    let (mock, folder) = (surecall_testkit::MockServer::help_desk(), tempfile::tempdir()?);
    MOCK_URL.set(mock.listen().await)?;
    std::env::set_current_dir(&folder)?;
    {{
{code}
    }}
    Ok(())
}}
```"
    )
}

/// A block that is a whole program, or a test, has its function called.
fn with_entry_called(code: &str) -> String {
    let entry = ["#[tokio::main]\n", "#[tokio::test]\n"].iter().find_map(|mark| code.split_once(mark));
    let Some((before, after)) = entry else { return code.into() };
    let name = after.trim_start_matches("async fn ").split('(').next().unwrap();
    let ended = format!("std::process::Termination::report({name}().await)");
    format!("{before}assert_eq!({ended}, std::process::ExitCode::SUCCESS);\n{after}")
}
