//! The tower layers of surecall. Each has one job, and works alone over any service of [`Call`]s.
//!
//! ```text
//! record → access → approve → journal → verify → breaker → task → retry → refresh → classify → timeout → transport
//! ```
//!
//! A transport and [`Timeout`] answer with an [`Attempt`]; [`Classify`] turns that into a [`Reply`], which
//! all the others pass up. A failure is a reply like any other, because it must say whether the tool
//! ran. So no layer here makes an error of its own.
//!
//! ```
//! use surecall_health_core::{Attempt, Call, HttpStatus, Json, Status};
//! use surecall_tower_layers::{ClassifyLayer, RetryLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let service = ServiceBuilder::new()
//!     .layer(RetryLayer::default())
//!     .layer(ClassifyLayer::default())
//!     .service_fn(|_: Call| async { Ok::<_, tower::BoxError>(Attempt::http(HttpStatus::new(504))) });
//! let reply = service.oneshot(Call::tool("refund", Json::EMPTY_OBJECT)).await?;
//! assert_eq!((reply.verdict.status, reply.verdict.attempts), (Status::Uncertain, 1));
//! # Ok(()) }
//! ```
//!
//! [`Call`]: surecall_health_core::Call
//! [`Attempt`]: surecall_health_core::Attempt
//! [`Reply`]: surecall_health_core::Reply

mod access;
mod approve;
mod breaker;
mod classify;
mod journal;
mod record;
mod refresh;
mod retry;
mod send;
mod task;
mod timeout;
mod verify;

pub use self::{
    access::{Access, AccessLayer},
    approve::{Approve, ApproveLayer, AskUser, Gating, Lookout, Sighting},
    breaker::{Break, BreakFuture, Breaker, BreakerLayer},
    classify::{Classified, Classify, ClassifyLayer},
    journal::{Abandoned, Arrived, DeferReceipt, Journal, JournalLayer, Journaling, Writes},
    record::{Propagate, Record, RecordFuture, RecordLayer, error_type},
    refresh::{Refresh, RefreshLayer, Refreshing},
    retry::{Budget, Retry, RetryLayer, RetryPolicy, Retrying},
    send::Inner,
    task::{FollowTask, Following, TaskHint, TaskLayer, task_id},
    timeout::{Timeout, TimeoutLayer},
    verify::{Settling, Verify, VerifyLayer},
};
