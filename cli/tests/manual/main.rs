//! Holds the README and `docs/` to the product. `docs/contributing.md` says how to write a block.
//!
//! The Rust blocks are the doctests of `examples/`.

mod commands;
mod data;
mod pages;
mod site;
mod workspace;

use std::path::Path;

use pages::{Page, root};
use surecall::{Code, config::Config};

/// The error says what is wrong with the page.
type Checked<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn ensure(holds: bool, problem: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(problem.into().into()) }
}

/// Everything that is wrong with `page`, which is among the `manual`.
async fn problems(page: &Page, manual: &[Page]) -> Vec<String> {
    let (site, mut printed) = (site::Site::new().await, String::new());
    let mut found = Vec::new();
    for block in &page.blocks {
        let checked = match &*block.kind {
            _ if block.is_rust() => Ok(()),
            "toml" => data::config(&block.whole()),
            "json verdict" => data::verdict(&block.code),
            "json notice" => data::notice(&block.code),
            "json client" => data::client(&block.code, &site).await,
            "sh" => commands::script(&block.whole(), &site).await.map(|output| printed = output),
            "text output" => commands::was_printed(&block.code, &printed),
            kind => Err(format!("nothing checks a block of the kind {kind:?}").into()),
        };
        found.extend(checked.err().map(|problem| format!("line {}: {problem}", block.line)));
    }
    for span in &page.spans {
        found
            .extend(commands::mention(span, &site).await.err().map(|problem| format!("`{span}`: {problem}")));
    }
    found.extend(
        page.links
            .iter()
            .filter(|link| !leads_somewhere(link, page, manual))
            .map(|link| format!("{link} leads nowhere")),
    );
    found.into_iter().map(|problem| format!("{}: {problem}", page.path.display())).collect()
}

fn leads_somewhere(link: &str, from: &Page, manual: &[Page]) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let real = |path: &Path| root().join(path).canonicalize().ok();
    let target = if path.is_empty() { real(&from.path) } else { real(&from.path.with_file_name(path)) };
    let has_anchor = |page: &Page| real(&page.path) == target && page.anchors.iter().any(|it| it == anchor);
    link.starts_with("https://") || (target.is_some() && (anchor.is_empty() || manual.iter().any(has_anchor)))
}

#[tokio::test]
async fn every_block_command_and_link_of_the_manual_works() {
    let manual = pages::all();
    let mut found = Vec::new();
    for page in &manual {
        found.extend(problems(page, &manual).await);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn each_kind_of_mistake_in_a_page_is_found() {
    let rows = [
        ("```yaml\na: 1\n```", "nothing checks"),
        ("```rust,ignore\nfn\n```", "nothing checks"),
        ("```toml\nagnet = 'a'\n```", "did you mean `agent`"),
        ("```toml\nservers.desk.timeout = '0s'\n```", "of zero"),
        ("```json verdict\n{\"status\": \"fine\"}\n```", "fine"),
        ("```json notice\n{}\n```", "missing field"),
        (
            r#"```json client
{"mcpServers": {"a": {"command": "surecall", "args": ["proxy", "--sever", "a"]}}}
```"#,
            "--sever",
        ),
        ("```sh\nsurecall call refund\n```", "exits with 4"),
        ("```sh\nsurecall login --scopes a\n```", "--scopes"),
        ("```sh\nsurecall operations resolve ID maybe\n```", "maybe"),
        ("```sh\ncargo test -p surecall-cli --test nothing\n```", "no test `nothing`"),
        ("```sh\ndocs/writes.md\n```", "not executable"),
        ("```sh\nmake\n```", "nothing checks"),
        ("```sh\nsurecall report\n```\n```text output\nAll is well.\n```", "was not printed"),
        ("`surecall approvals lst`", "lst"),
        ("`surecall report [--until WHEN]`", "--until"),
        ("[a](nothing.md)", "leads nowhere"),
        ("[a](writes.md#nothing)", "leads nowhere"),
    ];
    let manual = pages::all();
    for (text, expected) in rows {
        let found = problems(&Page::parse(text, "docs/page.md".into()), &manual).await;
        assert!(matches!(&found[..], [problem] if problem.contains(expected)), "{text}: {found:?}");
    }
}

#[test]
fn the_readme_leads_to_every_page() {
    let manual = pages::all();
    let (readme, others) = manual.split_first().unwrap();
    for page in others {
        assert!(readme.links.iter().any(|link| Path::new(link) == page.path), "{}", page.path.display());
    }
}

#[test]
fn every_key_of_the_config_and_every_code_of_a_verdict_is_in_the_manual() {
    let code = pages::all().into_iter().flat_map(|page| {
        page.blocks.into_iter().filter(|block| block.kind == "toml").map(|block| block.code).chain(page.spans)
    });
    let code = code.collect::<Vec<_>>().join(" ");
    let words: Vec<_> = code.split(|char: char| !char.is_alphanumeric() && char != '_').collect();

    let schema = Config::schema();
    let tables = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    let keys = tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys());
    let names = keys.map(String::as_str).chain(Code::ALL.iter().map(|code| code.as_str()));
    let missing: Vec<_> = names.filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
