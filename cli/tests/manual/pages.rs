//! Finds the pages of the manual, and what there is to check in them. `examples/build.rs` uses this too.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// The server of every example. A mock takes its place.
pub(crate) const DESK: &str = "https://desk.example/mcp";

#[derive(Default)]
pub(crate) struct Page {
    /// From the root of the repository.
    pub(crate) path: PathBuf,
    pub(crate) blocks: Vec<Block>,
    /// Code within a sentence or a table.
    pub(crate) spans: Vec<String>,
    pub(crate) links: Vec<String>,
    pub(crate) anchors: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Block {
    pub(crate) line: usize,
    /// What follows the opening fence.
    pub(crate) kind: String,
    pub(crate) code: String,
    /// From `<!-- given … -->` before it, which readers do not see.
    given: String,
    /// From `<!-- then … -->` after it.
    then: String,
}

impl Block {
    pub(crate) fn whole(&self) -> String {
        [&*self.given, &self.code, &self.then].join("\n")
    }

    pub(crate) fn is_rust(&self) -> bool {
        matches!(&*self.kind, "rust" | "rust,no_run" | "diff")
    }
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn all() -> Vec<Page> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut paths: Vec<_> = names.map(|name| Path::new("docs").join(name)).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "md"));
    paths.push("README.md".into());
    paths.sort();
    paths
        .into_iter()
        .map(|path| Page::parse(&fs::read_to_string(root().join(&path)).unwrap(), path))
        .collect()
}

impl Page {
    pub(crate) fn parse(text: &str, path: PathBuf) -> Self {
        let mut page = Self { path, ..Self::default() };
        // The text since the last heading or block began.
        let (mut inner, mut given) = (String::new(), String::new());
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. } | Tag::HtmlBlock) => inner.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let kind = if let CodeBlockKind::Fenced(kind) = kind {
                        kind.into_string()
                    } else {
                        String::new()
                    };
                    let (line, given) = (text[..range.start].lines().count() + 1, std::mem::take(&mut given));
                    page.blocks.push(Block { line, kind, given, ..Block::default() });
                    inner.clear();
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(text) | Event::Html(text) => inner.push_str(&text),
                Event::Code(span) => {
                    inner.push_str(&span);
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&inner)),
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().code = inner.clone(),
                Event::End(TagEnd::HtmlBlock) => {
                    let hidden =
                        |word| Some(inner.trim().strip_prefix(word)?.strip_suffix("-->")?.trim().to_owned());
                    given.extend(hidden("<!-- given"));
                    if let Some(then) = hidden("<!-- then") {
                        page.blocks.last_mut().expect("`then` follows a block").then = then;
                    }
                }
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(|char: char| !char.is_alphanumeric() && !"-_".contains(char), "")
}
