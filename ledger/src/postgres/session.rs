//! One blocking connection to Postgres, for a thread of the ledger's own.

use std::{collections::HashMap, io, mem, pin::pin, sync::Arc, time::Duration};

use futures_util::{TryStreamExt, future};
use tokio::runtime::{self, Runtime};
use tokio_postgres::{Client, SimpleQueryMessage, Statement, error::SqlState};

use super::{PROMPT, Settings};
use crate::{
    error::{Cause, LedgerError, Result},
    sql::{Param, Row, Visit},
    store::LOCK_PATIENCE,
};

pub(super) struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
    /// Statements that go out ahead of the next one, in the same round trip.
    deferred: String,
    runtime: Runtime,
}

impl Session {
    pub(super) fn open(settings: &Settings) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let tls = settings.tls()?;
        let connect = async { settings.config.connect(tls).await.map_err(unreachable) };
        let (client, connection) = runtime.block_on(within(PROMPT, connect))?;
        runtime.spawn(connection);
        // The server ends a writer that has frozen, rather than let it keep everyone else waiting.
        let deferred = format!(
            "SET search_path = \"{}\"; SET lock_timeout = {}; SET synchronous_commit = on;
             SET idle_in_transaction_session_timeout = '10s';",
            settings.schema,
            LOCK_PATIENCE.as_millis(),
        );
        Ok(Self { client, statements: HashMap::new(), deferred, runtime })
    }

    pub(super) fn defer(&mut self, sql: &str) {
        self.deferred.extend([sql, ";"]);
    }

    /// Runs statements that take no parameters, and returns the first column of the last row.
    pub(super) fn script(&mut self, sql: &str, patience: Duration) -> Result<Option<String>> {
        let messages = self.wait(patience, async |client| Ok(client.simple_query(sql).await?))?;
        let last = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0)),
            _ => None,
        });
        Ok(last.flatten().map(str::to_owned))
    }

    /// Runs a statement, shows its rows to `visit`, and counts the rows that it changed.
    pub(super) fn run(
        &mut self,
        sql: &str,
        params: &[&dyn Param],
        visit: Visit<'_>,
        patience: Duration,
    ) -> Result<u64> {
        let statement = self.prepare(sql)?;
        self.wait(patience, async |client| {
            let mut rows =
                pin!(client.query_raw(&statement, params.iter().map(|param| param.value())).await?);
            while let Some(row) = rows.try_next().await? {
                visit(Row(&row))?;
            }
            Ok(rows.rows_affected().unwrap_or(0))
        })
    }

    /// Runs a statement once for each of `rows`, in one round trip.
    pub(super) fn run_each(&mut self, sql: &str, rows: &[&[&dyn Param]], patience: Duration) -> Result<()> {
        let statement = self.prepare(sql)?;
        self.wait(patience, async |client| {
            let runs = rows.iter().map(|row| client.execute_raw(&statement, row.iter().map(|it| it.value())));
            Ok(future::try_join_all(runs).await.map(drop)?)
        })
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement =
            self.wait(PROMPT, async |client| Ok(client.prepare(&sql.replace('?', "$")).await?))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn wait<T>(&mut self, patience: Duration, request: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let (client, deferred) = (&self.client, mem::take(&mut self.deferred));
        let earlier = async {
            // Their failure is no fault of this request, and leaves the transaction in an unknown state.
            if deferred.is_empty() {
                Ok(())
            } else {
                client.batch_execute(&deferred).await.map_err(unreachable)
            }
        };
        // The driver sends requests in the order in which they are first polled.
        self.runtime.block_on(within(patience, async {
            let (earlier, result) = future::join(earlier, request(client)).await;
            earlier.and(result)
        }))
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = || io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {patience:?}"));
    tokio::time::timeout(patience, work).await.map_err(|_| LedgerError::Unreachable(Arc::new(silence())))?
}

fn unreachable(error: tokio_postgres::Error) -> LedgerError {
    LedgerError::Unreachable(cause(&error))
}

/// What went wrong, without the server's detail, which can quote a row.
fn cause(error: &tokio_postgres::Error) -> Cause {
    let text = match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    };
    Arc::new(io::Error::other(text))
}

impl From<tokio_postgres::Error> for LedgerError {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = cause(&error);
        let Some(state) = error.code() else {
            let broke = std::error::Error::source(&error).is_some_and(|source| source.is::<io::Error>());
            return if broke || error.is_closed() {
                Self::Unreachable(cause)
            } else {
                Self::Statement(cause)
            };
        };
        match *state {
            SqlState::LOCK_NOT_AVAILABLE => Self::Locked,
            SqlState::DISK_FULL => Self::Full(cause),
            SqlState::READ_ONLY_SQL_TRANSACTION | SqlState::INSUFFICIENT_PRIVILEGE => Self::ReadOnly(cause),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => Self::Corrupt(cause),
            // Bad data, a broken constraint, bad SQL, and a value past a limit.
            _ if matches!(state.code().get(..2), Some("21" | "22" | "23" | "42" | "54")) => {
                Self::Statement(cause)
            }
            _ => Self::Unreachable(cause),
        }
    }
}
