//! The authorization server, which knows whether each refresh was called for.
//!
//! The access token and the refresh token of one issue are both its number.

use std::{future::pending, io, sync::Arc, time::Duration};

use http::{Response, StatusCode};
use serde_json::{Value, json};
use surecall::health::Token;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    SECOND,
    plan::Tokens,
    tally::{Await, Event, Mishap},
    truth::{Promise, require},
    world::World,
};

pub(crate) struct Issuer {
    /// With none, the server wants no token.
    habits: Option<Tokens>,
    issues: Vec<Issue>,
    /// The issue that a person got by signing in.
    pub(crate) first: usize,
    /// A spent refresh token came, so only a new sign-in helps.
    pub(crate) is_signed_out: bool,
}

struct Issue {
    expires_at: Duration,
    /// When a client that was told its life may renew it early.
    renew_at: Option<Duration>,
    /// Cancelled if it may have been lost: on its way, or with the process that asked for it.
    lost: CancellationToken,
}

impl Issuer {
    pub(crate) fn new(habits: Option<Tokens>) -> Self {
        let issues = habits.iter().map(|habits| Issue::unannounced(habits.first_life)).collect();
        Self { habits, issues, first: 0, is_signed_out: false }
    }

    pub(crate) fn accepts(&self, token: Option<&Token>, now: Duration) -> bool {
        let issue = || token?.header().to_str().ok()?.strip_prefix("Bearer ")?.parse::<usize>().ok();
        self.habits.is_none() || issue().is_some_and(|issue| now < self.issues[issue].expires_at)
    }

    pub(crate) fn expire_all(&mut self) {
        self.issues.iter_mut().for_each(|issue| issue.expires_at = Duration::ZERO);
    }

    /// The clients' clock has jumped ahead, so tokens seem older to them.
    pub(crate) fn age_by(&mut self, jump: Duration) {
        for renew_at in self.issues.iter_mut().filter_map(|issue| issue.renew_at.as_mut()) {
            *renew_at = renew_at.saturating_sub(jump);
        }
    }

    pub(crate) fn sign_in(&mut self, now: Duration) {
        (self.first, self.is_signed_out) = (self.issues.len(), false);
        self.issues.extend(self.habits.map(|habits| Issue::unannounced(now + habits.life)));
    }

    /// A refresh needs the newest token to be at its end, or lost. Only its loss excuses a spent token.
    fn check(&self, habits: Tokens, presented: usize, now: Duration) -> Result<(), Promise> {
        let newest = self.issues.last().expect("a sign-in came first");
        let is_due = newest.expires_at <= now || newest.renew_at.is_some_and(|at| at <= now);
        let is_called_for = match habits.rotates {
            true if self.is_spent(habits, presented) => newest.lost.is_cancelled(),
            true => is_due,
            false => is_due || newest.lost.is_cancelled(),
        };
        require(is_called_for || self.is_signed_out, Promise::OneRefresh)
    }

    fn is_spent(&self, habits: Tokens, presented: usize) -> bool {
        habits.rotates && presented + 1 < self.issues.len()
    }

    /// Takes a refresh token that has reached the endpoint, and gives the reply.
    fn exchange(&mut self, world: &World, presented: usize, lost: CancellationToken) -> (StatusCode, Value) {
        let (habits, now) = (self.habits.expect("there are tokens"), world.now());
        if self.is_signed_out || self.is_spent(habits, presented) {
            world.event(Event::SignInLost, format_args!("token {presented}"));
            self.is_signed_out = true;
            self.expire_all();
            return (StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"}));
        }
        if habits.retires {
            self.expire_all();
        }
        let token = self.issues.len().to_string();
        world.event(Event::Refresh, format_args!("token {presented} gets {token}"));
        let renew_at = habits.announces_life.then(|| now + habits.life * 3 / 4);
        self.issues.push(Issue { expires_at: now + habits.life, renew_at, lost });
        let reply = json!({
            "access_token": token,
            "refresh_token": habits.rotates.then_some(&token),
            "expires_in": habits.announces_life.then_some(habits.life.as_secs()),
        });
        (StatusCode::OK, reply)
    }
}

impl Issue {
    fn unannounced(expires_at: Duration) -> Self {
        Self { expires_at, renew_at: None, lost: CancellationToken::new() }
    }
}

/// Serves the `form` of a token request, from a process that has ended once `killed` is cancelled.
pub(crate) async fn serve(
    world: &Arc<World>,
    killed: &CancellationToken,
    form: &[u8],
) -> io::Result<Response<Vec<u8>>> {
    world.step(Await::TokenRequest);
    let presented = (String::from_utf8_lossy(form).split('&'))
        .find_map(|field| field.strip_prefix("refresh_token=")?.parse().ok())
        .expect("the request is a refresh");
    let habits = world.plan.tokens.expect("there are tokens");
    world.judge(world.issuer.lock().check(habits, presented, world.now()));

    if world.suffers(Mishap::IssuerHangs, 0.01) {
        return pending().await;
    }
    let lost = killed.child_token();
    let (status, body) = if world.suffers(Mishap::IssuerFails, 0.1) {
        (StatusCode::SERVICE_UNAVAILABLE, Value::Null)
    } else {
        world.issuer.lock().exchange(world, presented, lost.clone())
    };
    let is_slow = world.suffers(Mishap::IssuerSlow, 0.1);
    sleep(world.within(if is_slow { 14 * SECOND } else { SECOND })).await;
    world.step(Await::TokenReply);
    if world.suffers(Mishap::TokenReplyLost, 0.04) {
        lost.cancel();
        return Err(io::ErrorKind::ConnectionReset.into());
    }
    Response::builder().status(status).body(body.to_string().into()).map_err(io::Error::other)
}
