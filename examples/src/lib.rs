//! Runnable examples of surecall. The Rust blocks of the manual are this crate's doctests: see `build.rs`.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/manual.rs"));
