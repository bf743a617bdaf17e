//! Verifying that a revision is live and healthy.

use std::time::Duration;

use futures_util::future::BoxFuture;
use surecall_health_core::{Finding, JsonTemplate, Message, Object, Pointer, TemplateError, Timestamp};

use crate::{
    Anchor, Expect, Http, Probe, Source, Verifier,
    http::{Fetched, is_whole, unexpected},
    verifier::{Doubt, finding},
};

const METHOD: &str = "deployment";

/// Polls a health endpoint until it serves the requested revision, for 5 minutes unless told otherwise.
///
/// The old revision is *absent*, and the new one in bad health is *partial*. Each look that must be
/// repeated sends the caller a progress notification, if it asked for those.
///
/// ```
/// # use surecall_verifiers::{Deployment, Expect, Http};
/// let health = Http::get("https://shop.example/health")?.expect(Expect::new().equals("/status", "ok")?);
/// let live = Deployment::new(health, "/revision", "{/arguments/commit}")?;
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Deployment {
    health: Http,
    revision: Expect,
}

impl Deployment {
    /// The answer of `health` must have `revision` `at` that pointer. It is healthy if it is a success
    /// and meets the conditions of `health`.
    pub fn new(
        health: Http,
        at: impl Source<Pointer>,
        revision: impl Source<JsonTemplate>,
    ) -> Result<Self, TemplateError> {
        Ok(Self { health, revision: Expect::new().equals(at, revision)? })
    }

    fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.health.url.pointers().chain(self.revision.pointers())
    }

    async fn inspect(&self, probe: &Probe) -> Result<Finding, Doubt> {
        let scope = probe.scope_for(self.pointers())?;
        let Fetched { status, body, .. } = self.health.fetch(&scope).await?;
        let revision = self.revision.judge(METHOD, body.clone(), scope.clone(), probe.since)?;
        let unhealthy = || Finding::Partial("the revision is live, but not healthy".into());
        match (revision, is_whole(status)) {
            (Finding::Present(_), true) => {
                match self.health.expect.judge(METHOD, body, scope, probe.since)? {
                    healthy @ Finding::Present(_) => Ok(healthy),
                    _ => Ok(unhealthy()),
                }
            }
            (Finding::Present(_), false) => Ok(unhealthy()),
            (other, true) => self.revision.can_read(&body).map(|()| other),
            (_, false) => Err(unexpected(status)),
        }
    }
}

/// Tells the caller what the wait is for. The progress is the time so far, in seconds.
fn report(probe: &Probe, found: &Finding) {
    let waiting_for = match found {
        Finding::Absent => "the new revision to go live",
        Finding::Partial(_) => "the new revision to become healthy",
        Finding::CannotTell(_) => "the health endpoint to answer",
        _ => return,
    };
    let Some(token) = probe.call.meta("progressToken").filter(|_| probe.result.is_some()) else { return };
    let params = Object::new()
        .with("progressToken", token)
        .with("progress", serde_json::Value::from(Timestamp::now().duration_since(probe.since).as_secs_f64()))
        .with("message", format!("Waiting for {waiting_for}").as_str());
    probe.call.signals().hear(Message::Notification { method: "notifications/progress".into(), params });
}

impl Verifier for Deployment {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        Box::pin(async {
            let found = finding(self.inspect(probe)).await;
            report(probe, &found);
            found
        })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.health.expect.anchor(self.pointers(), key)
    }

    fn settle(&self) -> Option<Duration> {
        Some(Duration::from_secs(300))
    }
}
