//! Each transport against servers that count what reached them.

#[cfg(unix)]
mod calls;
#[cfg(unix)]
mod children;
#[cfg(unix)]
mod eras;
mod http;
mod redirects;
mod streams;
mod support;
