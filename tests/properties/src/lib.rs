//! What must hold of any input that surecall parses.
//!
//! Each property takes bytes and panics if it is broken. It returns `None` if the input was refused too early
//! to show much, so that a caller can tell a search that gets nowhere. `tests/seeded.rs` and the targets in
//! `fuzz/` both call these, and both start from the files in `seeds/`.

mod challenges;
mod config;
mod digests;
mod framing;
mod lines;
mod reference;
mod splicing;
mod templates;

use std::sync::LazyLock;

use surecall::{Ledger, Surecall, health::Attempt};

pub use self::{
    challenges::challenges,
    config::config,
    digests::{digests, repeats},
    framing::framing,
    lines::lines,
    splicing::splicing,
    templates::{command_templates, json_templates, url_templates},
};

/// For the methods that send nothing.
static CLIENT: LazyLock<Surecall> = LazyLock::new(|| {
    let server = tower::service_fn(|_| async { Ok(Attempt::accepted()) });
    Surecall::service(server, Ledger::memory()).build().unwrap()
});
