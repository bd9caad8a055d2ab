//! What a database's folder implements to give the host connections.

use std::time::Duration;

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use sea_query::Expr;

use super::{
    Catalogue, Conn, Error, Purpose, Result, Syntax, doctor::Findings, migration::Migrations, reply::Reply,
    scratch::RawTables, sql::Query, user_sql::UserSql,
};
use crate::{
    config::Limits,
    domain::time::{Period, Timestamp, zone::Zone},
};

/// One database that has been opened.
#[async_trait]
pub trait Backend: Send + Sync {
    fn engine(&self) -> &'static Engine;

    /// Opens a connection for reading, or for a transaction that has this purpose.
    async fn connect(&self, purpose: Option<Purpose>) -> Result<Box<dyn Connection>>;

    /// Calls `wake` whenever the application or another host may have committed work for this one. Never returns.
    async fn listen(&self, statements: &Counter, wake: &(dyn Fn() + Sync));

    /// The database's version, and how the host is connected to it, for the doctor.
    async fn describe(&self, conn: &mut Conn) -> Result<String>;

    /// Makes the doctor's checks that are particular to this database. Transactions older than `old` are reported.
    async fn examine(&self, _conn: &mut Conn, _old: Period, _findings: &mut Findings) -> Result<()> {
        Ok(())
    }

    /// Whether a connection stays the host's between transactions, as it does not behind a pooler.
    fn has_own_sessions(&self) -> bool {
        true
    }

    /// The condition that a frozen host has left a transaction open beyond its time limit.
    fn has_overdue_transactions(&self) -> Expr {
        Expr::Constant(false.into())
    }

    /// Ends the overdue transactions, and tells how many there were.
    async fn end_overdue_transactions(&self, _conn: &mut Conn) -> Result<u64> {
        Ok(0)
    }

    async fn close(&self);
}

/// What holds for every database of one kind.
#[derive(Clone, Copy)]
pub struct Engine {
    /// The product's name, for messages.
    pub name: &'static str,
    pub syntax: &'static dyn Syntax,
    pub user_sql: &'static UserSql,
    pub catalogue: &'static dyn Catalogue,
    pub migrations: &'static dyn Migrations,
    pub raw_tables: &'static dyn RawTables,
    /// Several hosts may use one database at once.
    pub is_shared: bool,
    /// One statement can choose rows, write them and return them. Otherwise the host locks them first.
    pub has_returning: bool,
    /// A subquery can refer to an outer row in its `FROM`, and in a range of an index.
    pub has_correlated_tables: bool,
    /// A unique index, unless it is a primary key, locks the gaps beside a key that is stored again.
    pub locks_gaps: bool,
    /// An index cannot hold a key of any length.
    pub limits_key_length: bool,
    /// How long a run may keep its transaction open, unless a flag says otherwise.
    pub default_transaction_time: Duration,
}

impl Engine {
    /// How long a run may keep its transaction open.
    pub(super) fn transaction_time(&self, limits: &Limits) -> Duration {
        limits.transaction_time.map_or(self.default_transaction_time, Period::duration)
    }
}

/// A driver's connection, while one [`Conn`] has it.
#[async_trait]
pub trait Connection: Send + Sync {
    /// The SQL that begins a transaction for this purpose.
    fn begin_command(&mut self, purpose: Purpose) -> String;

    /// The SQL that limits each later statement, and the whole transaction, if the database has such limits.
    fn limit_command(&mut self, _each: Duration, _whole: Duration) -> Option<String> {
        None
    }

    /// The SQL that gives the rest of the transaction a zone, or else its offset at this time, if sessions have one.
    fn zone_command(&mut self, _zone: &Zone, _at: Timestamp) -> Option<String> {
        None
    }

    /// How long to wait for a statement's answer.
    fn answer_time(&self) -> Duration;

    /// The error for a statement that was not answered within [`Self::answer_time`].
    fn timed_out(&self) -> Error;

    /// Runs SQL that has no parameters, and may be several statements.
    async fn command(&mut self, text: &str) -> Result<()>;

    async fn send(&mut self, query: Query, reply: Reply) -> Result<Reply>;

    /// Has the database check a statement without running it. No row is read, so an error has its whole text.
    async fn prepare(&mut self, query: Query) -> Result<()>;

    /// Checks the constraints that would otherwise wait for the commit.
    async fn check_deferred(&mut self) -> Result<()>;

    async fn commit(&mut self) -> Result<()>;

    /// Rolls back, after stopping the statement that is under way if the connection `is_busy`.
    async fn abandon(self: Box<Self>, is_busy: bool);

    /// Notes that the connection has broken, as others of its pool probably have.
    fn distrust(&self) {}
}
