//! Each transport against servers that count what reached them.

#[cfg(unix)]
mod calls;
#[cfg(unix)]
mod children;
mod connections;
#[cfg(unix)]
mod eras;
mod http;
#[cfg(target_os = "linux")]
mod networks;
mod redirects;
#[cfg(all(unix, feature = "rmcp"))]
mod rmcp_client;
mod streams;
mod support;
mod toolbox;
