//! A connection or a transaction, on either database.
//!
//! Dropping one is always safe: a statement under way is cancelled in the database, and an open
//! transaction is rolled back before the connection serves anyone else.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, timeout};

use super::{
    Constraint, Cut, Db, Dialect, Error, Result, Row, Statement, postgres,
    reply::{ASSURED_BYTES, Reply, answered_within},
    sql, sqlite,
};
use crate::{
    config::Limits,
    domain::{budget::Budget, time::Timestamp},
};

/// A statement under way makes about so many copies of its values.
pub const COPIES: usize = 3;
/// How long after the database's own limit a connection counts as gone silent.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Conn {
    /// Empty only while it is being dropped.
    link: Option<Link>,
    limits: Limits,
    statements: Counter,
    memory: Budget,
    /// When the transaction began, while one is open.
    began: Option<Instant>,
    /// A statement has been sent, and its answer has not been read to the end.
    busy: bool,
    /// A statement failed or was abandoned. PostgreSQL would answer `COMMIT` by rolling back, and
    /// SQLite by committing the rest, and neither would report an error.
    spoilt: bool,
    statement_time: Duration,
}

pub(super) enum Link {
    Postgres(Box<postgres::Link>),
    Sqlite(sqlite::Link),
}

/// The first rows of a result.
pub struct Page<T> {
    pub rows: Vec<T>,
    pub cut: Option<Cut>,
    /// How many rows the statement changed.
    pub affected: u64,
}

impl Conn {
    pub(super) fn new(link: Link, db: &Db) -> Self {
        Self {
            link: Some(link),
            limits: db.limits,
            statements: db.statements.clone(),
            memory: db.memory.clone(),
            began: None,
            busy: false,
            spoilt: false,
            statement_time: db.limits.read_time.duration(),
        }
    }

    pub fn dialect(&self) -> Dialect {
        if let Some(Link::Postgres(_)) = self.link { Dialect::Postgres } else { Dialect::Sqlite }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Runs a statement, and returns how many rows it changed.
    pub async fn execute(&mut self, statement: impl Into<Statement>) -> Result<u64> {
        Ok(self.send(statement.into(), Reply::whole()).await?.affected)
    }

    pub async fn all<T>(
        &mut self,
        statement: impl Into<Statement>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.send(statement.into(), Reply::whole()).await?.rows.into_iter().map(|mut row| read(&mut row)).collect()
    }

    /// Reads rows until they are more than `bytes` long, or the runs' memory is used up.
    pub async fn page<T>(
        &mut self,
        statement: impl Into<Statement>,
        bytes: usize,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Page<T>> {
        let Reply { rows, cut, affected, .. } =
            self.send(statement.into(), Reply::up_to(bytes, self.memory.share())).await?;
        Ok(Page { rows: rows.into_iter().map(|mut row| read(&mut row)).collect::<Result<_>>()?, cut, affected })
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

    /// Runs statements that a person has written.
    pub async fn script(&mut self, text: &str) -> Result<()> {
        self.command(text).await
    }

    /// Checks the constraints that would otherwise wait for the commit.
    pub async fn check_deferred(&mut self) -> Result<()> {
        self.exchange(async |link| match link {
            Link::Postgres(link) => link.conclude("SET CONSTRAINTS ALL IMMEDIATE").await.map(|()| false),
            Link::Sqlite(link) => link.violates_foreign_keys().await,
        })
        .await?
        .then(|| Error::Constraint(Constraint::ForeignKey, "FOREIGN KEY constraint failed".into()))
        .map_or(Ok(()), Err)
    }

    /// The database's clock.
    pub async fn now(&mut self) -> Result<Timestamp> {
        self.one(sql!("SELECT {database_now}"), Row::take).await
    }

    /// Gives the next statements of a run's transaction a time limit of their own, or the usual one.
    /// Only PostgreSQL has a limit for each.
    pub async fn limit_statements(&mut self, limit: Option<Duration>) -> Result<()> {
        let Some(began) = self.began.filter(|_| self.dialect() == Dialect::Postgres) else { return Ok(()) };
        let usual = self.dialect().transaction_time(&self.limits);
        let each = limit.unwrap_or(usual);
        let whole = began.elapsed() + limit.unwrap_or_default() + usual;
        self.statement_time = each;
        self.exchange(async |link| match link {
            Link::Postgres(link) => link.limit_statements(each, whole).await,
            Link::Sqlite(_) => Ok(()),
        })
        .await
    }

    /// Tells the other hosts, once this commits, that a trigger has changed.
    pub async fn announce(&mut self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            self.execute(sql!("SELECT 1 FROM pg_notify({channel}, '')", channel = postgres::CHANNEL)).await?;
        }
        Ok(())
    }

    pub(super) async fn begin(mut self, command: &str, statement_time: Duration) -> Result<Self> {
        (self.began, self.statement_time) = (Some(Instant::now()), statement_time);
        self.command(command).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.spoilt {
            return Err(Error::Other("a transaction cannot commit after one of its statements failed".into()));
        }
        self.exchange(async |link| match link {
            Link::Postgres(link) => link.conclude("COMMIT").await,
            Link::Sqlite(link) => link.commit().await,
        })
        .await?;
        self.began = None;
        Ok(())
    }

    /// Unlike dropping it, this waits until the transaction's locks are free, or its statement has been told to stop.
    pub async fn rollback(mut self) {
        if let Some(link) = self.link.take() {
            link.abandon(self.busy).await;
        }
    }

    async fn command(&mut self, text: &str) -> Result<()> {
        self.exchange(async |link| match link {
            Link::Postgres(link) => link.command(text).await,
            Link::Sqlite(link) => link.command(text).await,
        })
        .await
    }

    async fn send(&mut self, statement: Statement, reply: Reply) -> Result<Reply> {
        let query = statement.render(self.dialect());
        tracing::trace!(sql = query.text);
        let mut share = self.memory.share();
        if query.target == sql::Target::Application {
            share.add(query.bytes() * COPIES);
        }
        if share.is_too_much(ASSURED_BYTES * COPIES) {
            return Err(Error::Crowded);
        }
        let sent = self.exchange(async |link| match link {
            Link::Postgres(link) => link.send(query, reply).await,
            Link::Sqlite(link) => link.send(query, reply).await,
        });
        sent.await.inspect(|reply| self.busy = reply.cut.is_some())
    }

    async fn exchange<T>(&mut self, call: impl AsyncFnOnce(&mut Link) -> Result<T>) -> Result<T> {
        self.statements.inc();
        let (dialect, limit) = (self.dialect(), self.statement_time);
        let (spoilt, link) =
            (std::mem::replace(&mut self.spoilt, true), self.link.as_mut().expect("it is not being dropped"));
        self.busy = true;
        let call = Box::pin(call(link));
        let answer = match dialect {
            Dialect::Postgres => answered_within(limit + SILENCE, call).await,
            // SQLite has no time limit of its own, so this one is it.
            Dialect::Sqlite => timeout(limit, call).await.map_err(|_| too_slow(limit))?,
        };
        match (&answer, &self.link) {
            (Err(Error::Unavailable(_)), Some(Link::Postgres(link))) => link.distrust(),
            _ => (self.busy, self.spoilt) = (false, spoilt || answer.is_err()),
        }
        answer
    }
}

impl Link {
    async fn abandon(self, busy: bool) {
        match self {
            Self::Postgres(link) => link.abandon(busy).await,
            Self::Sqlite(link) => link.abandon().await,
        }
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if let Some(link) = self.link.take().filter(|_| self.busy || self.began.is_some())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(link.abandon(self.busy));
        }
    }
}

fn too_slow(limit: Duration) -> Error {
    Error::Other(format!("a statement took longer than {limit:?}"))
}
