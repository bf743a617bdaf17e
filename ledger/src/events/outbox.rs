//! The notices that are owed to receivers. Any process that has a receiver delivers for all.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surecall_health_core::{
    Timestamp,
    incident::{Incident, News},
};

use super::incidents;
use crate::{
    Ledger,
    error::Result,
    new_id,
    sql::{Access, Tx},
};

/// How long a delivery is left to the process that took it. No delivery may take longer.
const LEASE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

/// Something that people are told once. As JSON, it is what a receiver gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// The same on every try, so that a receiver can tell one that it has had.
    pub id: String,
    /// What happened, such as `incident.opened`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The id of what it happened to. The notices of one subject are delivered in order.
    pub subject: String,
    /// What happened, for a person.
    pub text: String,
    /// The same, for a program.
    pub data: serde_json::Value,
}

impl Notice {
    /// That `kind` has happened to `subject`. However often it is posted, it is delivered once.
    pub fn new(kind: &str, subject: &str, text: impl Into<String>, data: serde_json::Value) -> Self {
        Self {
            id: format!("{subject}-{kind}"),
            kind: kind.into(),
            subject: subject.into(),
            text: text.into(),
            data,
        }
    }

    fn of_incident(news: News, incident: &Incident) -> Result<Self> {
        let (kind, text) = (format!("incident.{news}"), incident.announce(news));
        Ok(Self { id: new_id(), ..Self::new(&kind, &incident.id, text, serde_json::to_value(incident)?) })
    }
}

/// A notice that this process has taken on delivering.
#[derive(Debug)]
pub struct Delivery {
    /// What to deliver.
    pub notice: Notice,
    seq: i64,
    tries: u32,
}

impl Ledger {
    /// Owes `notice` to each of `receivers`, which are named by anything that all processes agree on.
    pub async fn post_notice(&self, notice: Notice, receivers: Vec<String>) -> Result<()> {
        self.transact(Access::Write, move |tx| post(tx, &notice, &receivers)).await?;
        self.event_buffer().0.written.notify_waiters();
        Ok(())
    }

    /// Owes `receivers` the news of incidents that no process has posted yet.
    pub async fn post_news(&self, receivers: Vec<String>) -> Result<()> {
        // Mostly there is none, and looking takes no lock.
        if !self.transact(Access::Read, incidents::has_news).await? {
            return Ok(());
        }
        let post_all = self.transact(Access::Write, move |tx| {
            let news = incidents::take_news(tx)?;
            news.iter()
                .try_for_each(|(news, incident)| post(tx, &Notice::of_incident(*news, incident)?, &receivers))
        });
        post_all.await
    }

    /// Takes on the oldest notice that is due for `receiver`. Other processes leave it alone for 30 s.
    pub async fn take_delivery(&self, receiver: &str) -> Result<Option<Delivery>> {
        let (looked_for, receiver) = (receiver.to_owned(), receiver.to_owned());
        if self.transact(Access::Read, move |tx| next_due(tx, &looked_for)).await?.is_none() {
            return Ok(None);
        }
        let take = self.transact(Access::Write, move |tx| {
            let delivery = next_due(tx, &receiver)?;
            delivery.iter().try_for_each(|it| put_off(tx, it.seq, it.tries + 1, Some(LEASE)))?;
            Ok(delivery)
        });
        take.await
    }

    /// The receiver has the notice.
    pub async fn delivered(&self, delivery: Delivery) -> Result<()> {
        self.transact(Access::Write, move |tx| put_off(tx, delivery.seq, delivery.tries + 1, None)).await
    }

    /// The receiver did not take the notice. It is due again after a pause that doubles, up to 5 minutes.
    pub async fn undelivered(&self, delivery: Delivery) -> Result<()> {
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(delivery.tries)).min(LONGEST_PAUSE);
        self.transact(Access::Write, move |tx| put_off(tx, delivery.seq, delivery.tries + 1, Some(pause)))
            .await
    }

    /// Waits until this process next writes events or posts a notice, from the time of this call.
    pub fn news_may_be_due(&self) -> impl Future<Output = ()> + Send + '_ {
        self.event_buffer().0.written.notified()
    }
}

fn post(tx: &mut Tx<'_>, notice: &Notice, receivers: &[String]) -> Result<()> {
    let insert = "INSERT INTO notices (id, receiver, subject, made_at, due_at, tries, body)
                  VALUES (?1, ?2, ?3, ?4, ?4, 0, ?5) ON CONFLICT (id, receiver) DO NOTHING";
    let (now, body) = (tx.now(), serde_json::to_string(notice)?);
    receivers
        .iter()
        .try_for_each(|to| tx.execute(insert, &[&notice.id, to, &notice.subject, &now, &body]).map(drop))
}

fn next_due(tx: &mut Tx<'_>, receiver: &str) -> Result<Option<Delivery>> {
    let select = "SELECT seq, tries, body FROM notices WHERE due_at <= ?2 AND seq IN
                  (SELECT MIN(seq) FROM notices WHERE receiver = ?1 AND due_at IS NOT NULL GROUP BY subject)
                  ORDER BY seq LIMIT 1";
    let now = tx.now();
    tx.one(select, &[&receiver, &now], |row| {
        Ok(Delivery { seq: row.get(0)?, tries: row.get(1)?, notice: row.json(2)? })
    })
}

/// Makes a notice due after `pause`, or never again. One that is delivered stays so.
fn put_off(tx: &mut Tx<'_>, seq: i64, tries: u32, pause: Option<Duration>) -> Result<()> {
    let due_at = pause.map(|pause| tx.now().checked_add(pause).unwrap_or(Timestamp::MAX));
    let update = "UPDATE notices SET due_at = ?2, tries = ?3 WHERE seq = ?1 AND due_at IS NOT NULL";
    tx.execute(update, &[&seq, &due_at, &tries]).map(drop)
}
