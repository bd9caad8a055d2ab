//! A connection or a transaction, on either database.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use sqlx::{Postgres, Sqlite, Transaction, pool::PoolConnection};

use super::{Dialect, Error, Result, Row, Statement, postgres, sql::Query, sqlite};

/// The last resort against a connection that has gone silent. The database's own limits are shorter.
const REPLY_LIMIT: Duration = Duration::from_secs(30);

pub struct Conn {
    link: Link,
    statements: Counter,
    /// A statement failed or was abandoned. PostgreSQL would answer `COMMIT` by rolling back, and
    /// SQLite by committing the rest, and neither would report an error.
    spoilt: bool,
}

pub(super) enum Link {
    Postgres(PoolConnection<Postgres>),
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
        Self { link, statements, spoilt: false }
    }

    pub fn dialect(&self) -> Dialect {
        match self.link {
            Link::Postgres(_) | Link::PostgresTransaction(_) => Dialect::Postgres,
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

    /// Tells the other hosts, once this commits, that a trigger has changed.
    pub async fn announce(&mut self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            self.execute(postgres::announcement()).await?;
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
                Link::Postgres(_) | Link::Sqlite(_) => {}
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
                Link::Postgres(_) | Link::Sqlite(_) => Ok(()),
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
        let reply = answered(async {
            match &mut self.link {
                Link::Postgres(conn) => postgres::send(conn, query).await,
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

pub(super) async fn answered<T>(call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    match tokio::time::timeout(REPLY_LIMIT, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Error::Unavailable(format!("no reply within {REPLY_LIMIT:?}"))),
    }
}
