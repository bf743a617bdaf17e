//! Fails fast while a server is down.
