//! Verifiers look at the destination of a tool call and say: present, absent, or cannot tell.
//!
//! | verifier | looks at |
//! |---|---|
//! | [`ReadBack`] | the answer of another tool |
//! | [`File`] | a file under a root folder |
//! | [`Http`] | a record at a URL |
//! | [`Deployment`] | a health endpoint and its revision |
//! | [`Command`] | the exit code and output of a local command |
//! | [`Rubric`] | a judge's scores for the result |
//! | [`Human`] | nothing: a person resolves the operation |
//! | [`ResultCheck`] | the result itself, which never verifies |
//! | [`All`], [`Any`], [`Unless`] | other verifiers |
//! | [`from_fn`] | whatever a closure does |
//!
//! Each takes one look. The verify layer repeats it while the destination settles, and decides.

mod closure;
mod combine;
mod command;
mod deployment;
mod expect;
mod file;
mod http;
mod human;
mod read_back;
mod result_check;
mod rubric;
mod source;
mod verifier;

pub use self::{
    closure::{FromFn, from_fn},
    combine::{All, Any, Unless},
    command::{Command, Program},
    deployment::Deployment,
    expect::Expect,
    file::File,
    http::Http,
    human::Human,
    read_back::{Lookup, ReadBack},
    result_check::ResultCheck,
    rubric::{Rubric, RubricJudge, Submission},
    source::Source,
    verifier::{Anchor, Probe, Verifier},
};

/// The most that a verifier holds in memory of a body, a command's output or a file that it searches.
const MAX_EVIDENCE: usize = 64 << 20;
