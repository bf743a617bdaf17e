//! The `surecall` command.

fn main() {}
