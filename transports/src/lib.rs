//! Transports that send one attempt and say how far it got. None of them ever retries.
//!
//! Each is a [`tower::Service`] from a [`Call`](surecall_health_core::Call) to an
//! [`Attempt`](surecall_health_core::Attempt). It never fails: what went wrong, and whether the tool may
//! have run, is in the attempt.
//!
//! ```
//! use surecall_health_core::{Call, Delivery, Json};
//! use surecall_transports::Stdio;
//! use tower::ServiceExt;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let server = Stdio::new("no-such-server", ["--stdio"]);
//! let Ok(attempt) = server.oneshot(Call::tool("send_mail", Json::EMPTY_OBJECT)).await;
//! assert_eq!(attempt.delivery, Delivery::NotSent);
//! # }
//! ```

mod error;
mod http;
mod mcp;
mod process;
#[cfg(feature = "rmcp")]
mod rmcp;
mod stdio;
mod toolbox;
mod web;
pub mod wire;

#[cfg(feature = "rmcp")]
pub use self::rmcp::Rmcp;
pub use self::{
    error::SetupError,
    http::Http,
    stdio::Stdio,
    toolbox::{Action, Command, Function, Interrupted, LocalTool, Rest, Toolbox},
};

/// The size of the largest message that a transport takes, unless it is told otherwise.
pub const DEFAULT_MAX_MESSAGE_SIZE: usize = 64 << 20;

/// The future of every transport.
pub type Sending =
    futures_util::future::BoxFuture<'static, Result<surecall_health_core::Attempt, std::convert::Infallible>>;

/// Makes a transport a `Service`. None of them limits the calls in flight: that is a layer's job.
macro_rules! always_ready {
    ($transport:ty, |$this:ident, $call:ident| $send:expr) => {
        impl tower::Service<surecall_health_core::Call> for $transport {
            type Response = surecall_health_core::Attempt;
            type Error = std::convert::Infallible;
            type Future = $crate::Sending;

            fn poll_ready(
                &mut self,
                _: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Result<(), Self::Error>> {
                std::task::Poll::Ready(Ok(()))
            }

            fn call(&mut self, $call: surecall_health_core::Call) -> Self::Future {
                let $this = self;
                $send
            }
        }
    };
}
use always_ready;
