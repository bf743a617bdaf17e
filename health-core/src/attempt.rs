//! What a transport saw of one attempt, before anyone has judged it.

use std::{error::Error, fmt, sync::Arc, time::Duration};

use crate::{Answer, Challenge, Code, Late, Object, RpcError, names::names};

names! {
    /// How far an attempt got. All retry safety follows from this.
    Delivery {
        /// No byte of the request left.
        NotSent = "not_sent",
        /// The server said that it did not run it.
        Refused = "refused",
        /// Bytes left, and no usable answer came.
        Unknown = "unknown",
        /// The server answered.
        Answered = "answered",
    }
}

/// One try at sending a call.
///
/// ```
/// # use surecall_health_core::{Attempt, Delivery, HttpStatus};
/// assert_eq!(Attempt::http(HttpStatus::new(429)).delivery, Delivery::Refused);
/// assert_eq!(Attempt::http(HttpStatus::new(504)).delivery, Delivery::Unknown);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// How far it got.
    pub delivery: Delivery,
    /// What came back.
    pub evidence: Evidence,
    /// Whether the server showed that it had begun, as by progress. No refusal is believed after that.
    pub started: bool,
    /// The answer that may yet come to an attempt that is still open.
    pub late: Option<Late<Attempt>>,
}

/// What came back from an attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Evidence {
    /// A JSON-RPC response.
    Answer(Answer),
    /// An HTTP status other than 2xx.
    Http(Box<HttpStatus>),
    /// Neither.
    Fault(Fault),
}

impl Attempt {
    fn new(delivery: Delivery, evidence: Evidence) -> Self {
        Self { delivery, evidence, started: false, late: None }
    }

    /// The server answered with a result or a JSON-RPC error.
    pub fn answered(answer: Answer) -> Self {
        Self::new(Delivery::Answered, Evidence::Answer(answer))
    }

    /// The server took a message that needs no answer.
    pub fn accepted() -> Self {
        Self::answered(Ok(Object::new()))
    }

    /// The server replied with an HTTP status other than 2xx.
    pub fn http(status: HttpStatus) -> Self {
        let refused = match status.status {
            // These two also follow a POST that was carried out.
            302 | 303 => false,
            300..=499 => true,
            503 => status.retry_after.is_some(),
            _ => false,
        };
        Self::new(if refused { Delivery::Refused } else { Delivery::Unknown }, Evidence::Http(status.into()))
    }

    /// No byte of the request left.
    pub fn not_sent(fault: Fault) -> Self {
        Self::new(Delivery::NotSent, Evidence::Fault(fault))
    }

    /// The server said that it did not run the request, as for an expired session.
    pub fn refused(fault: Fault) -> Self {
        Self::new(Delivery::Refused, Evidence::Fault(fault))
    }

    /// Bytes left, or may have, and no usable answer came.
    pub fn lost(fault: Fault) -> Self {
        Self::new(Delivery::Unknown, Evidence::Fault(fault))
    }

    /// This failure of a step before the call, such as the handshake, as the call's own attempt.
    #[must_use]
    pub fn before_sending(self) -> Self {
        Self::new(Delivery::NotSent, self.evidence)
    }
}

/// An HTTP reply that is not 2xx.
#[derive(Clone)]
#[non_exhaustive]
pub struct HttpStatus {
    /// The status code.
    pub status: u16,
    /// `Retry-After`, as a wait from now.
    pub retry_after: Option<Duration>,
    /// `WWW-Authenticate`, or an OAuth error in the body.
    pub challenge: Option<Challenge>,
    /// A JSON-RPC error in the body.
    pub error: Option<RpcError>,
    /// Any other body, as one line.
    pub text: Option<String>,
}

impl HttpStatus {
    /// A status with no headers or body of interest.
    pub fn new(status: u16) -> Self {
        Self { status, retry_after: None, challenge: None, error: None, text: None }
    }
}

impl fmt::Debug for HttpStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpStatus").field("status", &self.status).finish_non_exhaustive()
    }
}

/// Why an attempt has no answer.
#[derive(Clone, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Fault {
    /// The kind of fault.
    pub code: Code,
    /// For a person, and fit for a log: no token, argument, result, query string or absolute path.
    pub cause: String,
    /// The other side's own words, such as the end of a child's stderr. Only the caller sees them.
    pub said: Option<String>,
    /// The error underneath.
    pub source: Option<Arc<dyn Error + Send + Sync>>,
}

impl Fault {
    /// A fault with nothing underneath.
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), said: None, source: None }
    }

    /// Adds the other side's own words.
    #[must_use]
    pub fn saying(self, said: impl Into<String>) -> Self {
        Self { said: Some(said.into()), ..self }
    }

    /// Adds the error underneath.
    #[must_use]
    pub fn because(self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { source: Some(source.into().into()), ..self }
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fault").field("code", &self.code).field("cause", &self.cause).finish_non_exhaustive()
    }
}
