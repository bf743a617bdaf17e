//! Has the linker put the functions that a proxy runs side by side.
//!
//! Linux maps 64 KB or more around each page of a program that is used, so scattered, they would keep most
//! of it in memory. `tests/benches/layout` writes the list. One that is out of date only saves less.

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let setting = |name| std::env::var(name).unwrap_or_default();
    // Here rustc links with its own lld. A linker that the user has chosen may not read the script.
    let is_lld = setting("TARGET") == "x86_64-unknown-linux-gnu"
        && setting("RUSTC_LINKER").is_empty()
        && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if is_lld && setting("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", setting("CARGO_MANIFEST_DIR"));
    }
}
