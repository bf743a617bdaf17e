//! Integration suites of surecall. They are in `tests/`.
