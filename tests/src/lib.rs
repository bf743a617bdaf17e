//! Integration suites of surecall.
