//! A server's tools as rig tools.
