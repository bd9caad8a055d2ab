//! A connection or a transaction, on either database.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use sqlx::{Postgres, Sqlite, Transaction, pool::PoolConnection};

use super::{Dialect, Error, Result, Row, Statement, bell, postgres, sql, sql::Query, sqlite};
use crate::domain::time::Timestamp;

/// The last resort against a connection that has gone silent. The database's own limits are shorter.
const REPLY_LIMIT: Duration = Duration::from_secs(30);

pub struct Conn {
    link: Link,
    statements: Counter,
    /// A statement failed or was abandoned. PostgreSQL would answer `COMMIT` by rolling back, and
    /// SQLite by committing the rest, and neither would report an error.
    spoilt: bool,
    reply_limit: Duration,
}

pub(super) enum Link {
    Postgres(PoolConnection<Postgres>),
    /// Behind a pooler, where each statement needs a transaction of its own.
    PostgresPooled(PoolConnection<Postgres>),
    PostgresTransaction(Transaction<'static, Postgres>),
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>, sqlite::Turn),
}

/// What a statement gave back.
#[derive(Default)]
pub(super) struct Reply {
    pub rows: Vec<Row>,
    pub affected: u64,
}

impl Conn {
    pub(super) fn new(link: Link, statements: Counter) -> Self {
        Self { link, statements, spoilt: false, reply_limit: REPLY_LIMIT }
    }

    pub fn dialect(&self) -> Dialect {
        match self.link {
            Link::Postgres(_) | Link::PostgresPooled(_) | Link::PostgresTransaction(_) => Dialect::Postgres,
            Link::Sqlite(_) | Link::SqliteTransaction(..) => Dialect::Sqlite,
        }
    }

    /// Runs a statement, and returns how many rows it changed.
    pub async fn execute(&mut self, statement: impl Into<Statement>) -> Result<u64> {
        Ok(self.send(statement.into().render(self.dialect())).await?.affected)
    }

    pub async fn all<T>(
        &mut self,
        statement: impl Into<Statement>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let reply = self.send(statement.into().render(self.dialect())).await?;
        reply.rows.into_iter().map(|mut row| read(&mut row)).collect()
    }

    pub async fn optional<T>(
        &mut self,
        statement: impl Into<Statement>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(statement, read).await?.pop())
    }

    pub async fn one<T>(
        &mut self,
        statement: impl Into<Statement>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<T> {
        self.optional(statement, read).await?.ok_or_else(|| Error::Other("a row is missing".into()))
    }

    /// The database's clock.
    pub async fn now(&mut self) -> Result<Timestamp> {
        self.one(sql!("SELECT {database_now}"), Row::take).await
    }

    /// Gives a PostgreSQL transaction's next statements a time limit of their own, or the usual one.
    pub async fn limit_statements(&mut self, limit: Option<Duration>) -> Result<()> {
        self.reply_limit = REPLY_LIMIT + limit.unwrap_or_default();
        let millis = limit.unwrap_or(postgres::TRANSACTION_LIMIT).as_millis().to_string();
        self.execute(sql!("SELECT set_config('statement_timeout', {millis}, true)", millis)).await.map(drop)
    }

    /// Tells the other hosts, once this commits, that a trigger has changed.
    pub async fn announce(&mut self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            self.execute(sql!("SELECT 1 FROM pg_notify({channel}, '')", channel = bell::CHANNEL)).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        if self.spoilt {
            return Err(Error::Other("a transaction cannot commit after one of its statements failed".into()));
        }
        self.statements.inc();
        answered(async {
            match self.link {
                Link::PostgresTransaction(transaction) => transaction.commit().await?,
                Link::SqliteTransaction(transaction, _turn) => transaction.commit().await?,
                Link::Postgres(_) | Link::PostgresPooled(_) | Link::Sqlite(_) => {}
            }
            Ok(())
        })
        .await
    }

    /// Unlike dropping it, this returns only once the transaction's locks are free.
    pub async fn rollback(self) {
        let rolled_back = answered(async {
            match self.link {
                Link::PostgresTransaction(transaction) => transaction.rollback().await,
                Link::SqliteTransaction(transaction, _turn) => transaction.rollback().await,
                Link::Postgres(_) | Link::PostgresPooled(_) | Link::Sqlite(_) => Ok(()),
            }
        });
        if let Err(error) = rolled_back.await {
            tracing::debug!(%error, "a rollback failed, and the connection's end will do it");
        }
    }

    async fn send(&mut self, query: Query) -> Result<Reply> {
        self.statements.inc();
        tracing::trace!(sql = query.text);
        let spoilt = std::mem::replace(&mut self.spoilt, true);
        let reply = answered_within(self.reply_limit, async {
            match &mut self.link {
                Link::Postgres(conn) => postgres::send(conn, query).await,
                Link::PostgresPooled(conn) => postgres::send_alone(conn, query).await,
                Link::PostgresTransaction(conn) => postgres::send(conn, query).await,
                Link::Sqlite(conn) => sqlite::send(conn, query).await,
                Link::SqliteTransaction(conn, _) => sqlite::send(conn, query).await,
            }
        })
        .await?;
        self.spoilt = spoilt;
        Ok(reply)
    }
}

pub(super) fn answered<T>(call: impl Future<Output = sqlx::Result<T>>) -> impl Future<Output = Result<T>> {
    answered_within(REPLY_LIMIT, call)
}

/// Boxed, because sqlx's futures are many kilobytes, and every caller's would grow by as much.
fn answered_within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> impl Future<Output = Result<T>> {
    let call = Box::pin(call);
    async move {
        match tokio::time::timeout(limit, call).await {
            Ok(result) => Ok(result?),
            Err(_) => Err(Error::Unavailable(format!("no reply within {limit:?}"))),
        }
    }
}
