//! Integration suites of surecall. They are in `tests/`, and here the README's example is compiled.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
