//! `{pointer}` templates.
