//! An agent loop.

fn main() {}
