//! The tower layers of surecall, each usable alone.
