//! Has the linker put the functions that a proxy runs side by side.
//!
//! Linux maps 64 KB or more around each page of a program that is used, so scattered, they would keep most
//! of it in memory. `tests/benches/layout` writes the list. One that is out of date only saves less.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    if setting("PROFILE") == "release" && links_with_own_lld() {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", setting("CARGO_MANIFEST_DIR"));
    }
}

/// Other linkers refuse the script, or take many minutes over it. A distribution's rustc has no lld of its own.
fn links_with_own_lld() -> bool {
    let has_lld = |libraries: Vec<u8>| {
        Path::new(String::from_utf8_lossy(&libraries).trim()).with_file_name("bin/gcc-ld").exists()
    };
    setting("TARGET") == "x86_64-unknown-linux-gnu"
        && setting("RUSTC_LINKER").is_empty()
        && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link")
        && Command::new(setting("RUSTC"))
            .args(["--print", "target-libdir"])
            .output()
            .is_ok_and(|it| has_lld(it.stdout))
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
