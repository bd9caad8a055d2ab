//! One interface to both databases. Only locking, wake-ups and types differ behind it.

mod conn;
mod dialect;
mod error;
pub mod migration;
pub mod pages;
mod postgres;
mod reply;
mod row;
mod sql;
mod sqlite;
mod sqlite_functions;

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;

pub use conn::{COPIES, Conn, Page};
pub use dialect::Dialect;
pub use error::{Constraint, Error, OpenError, Result};
pub use reply::{ASSURED_BYTES, Cut, LONGEST_WAIT};
pub use row::{Json, Row};
pub use sql::Statement;
pub(super) use sql::{List, sql};

use self::conn::Link;
use crate::{
    config::Limits,
    domain::{budget::Budget, clock::Clock},
};

/// A handle to the database. Clones share its connections.
#[derive(Clone)]
pub struct Db {
    backend: Arc<Backend>,
    limits: Limits,
    clock: Clock,
    statements: Counter,
    memory: Budget,
}

enum Backend {
    Postgres(postgres::Postgres),
    Sqlite(sqlite::Sqlite),
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Host,
    Onlooker,
}

/// What a transaction is for, which decides how long it may wait.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It touches the application's rows, and gives way in any conflict.
    Run,
    /// It takes, renews or gives back a lease. Others may be waiting for it, so it must be brief.
    Claim,
    /// It stores events or timers, which the application may be adding too, and gives way as a run does.
    Intake,
    /// It writes only the host's own tables.
    Bookkeeping,
    /// It changes the host's own tables, which the application may be using, and gives way as a run does.
    Migration,
}

impl Db {
    /// Connects for a host, which then calls [`Db::migrate`].
    pub async fn open(
        url: &str,
        connections: u32,
        limits: Limits,
        clock: Clock,
        statements: Counter,
    ) -> Result<Self, OpenError> {
        Self::connect(url, connections, Role::Host, limits, clock, statements).await
    }

    /// Creates or migrates the host's tables.
    pub async fn migrate(&self, accepts_publication: bool) -> Result<(), OpenError> {
        migration::run(self, accepts_publication).await
    }

    /// Connects only to read, beside any host that is running.
    pub async fn inspect(url: &str) -> Result<Self, OpenError> {
        Self::connect(url, 1, Role::Onlooker, Limits::default(), Clock::database(), Counter::default()).await
    }

    async fn connect(
        url: &str,
        connections: u32,
        role: Role,
        limits: Limits,
        clock: Clock,
        statements: Counter,
    ) -> Result<Self, OpenError> {
        let backend = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                Backend::Postgres(postgres::Postgres::open(url, connections, limits).await?)
            }
            Some(("sqlite", _)) => Backend::Sqlite(sqlite::Sqlite::open(url, connections, role).await?),
            _ => return Err(OpenError::Scheme),
        };
        let memory = Budget::new(limits.total_guest_memory.0);
        let db = Self { backend: Arc::new(backend), limits, clock, statements, memory };
        db.read_clock().await?;
        Ok(db)
    }

    /// Whether a pooler hands its connections to other clients between transactions.
    pub fn is_pooled(&self) -> bool {
        matches!(&*self.backend, Backend::Postgres(postgres) if postgres.pooled)
    }

    pub fn dialect(&self) -> Dialect {
        match *self.backend {
            Backend::Postgres(_) => Dialect::Postgres,
            Backend::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// What all runs share: their guests, their batches, and the rows of their calls.
    pub fn memory(&self) -> &Budget {
        &self.memory
    }

    /// A connection for reading, outside any transaction.
    pub async fn read(&self) -> Result<Conn> {
        let link = match &*self.backend {
            Backend::Postgres(postgres) => Link::Postgres(postgres.link(None).await?.into()),
            Backend::Sqlite(sqlite) => Link::Sqlite(sqlite.reader().await?),
        };
        Ok(Conn::new(link, self))
    }

    /// A transaction, which rolls back unless [`Conn::commit`] ends it.
    pub async fn begin(&self, purpose: Purpose) -> Result<Conn> {
        match &*self.backend {
            Backend::Postgres(postgres) => {
                let mut link = postgres.link(Some(purpose)).await?;
                let command = link.begin_command(purpose);
                Conn::new(Link::Postgres(link.into()), self).begin(&command, postgres.statement_time(purpose)).await
            }
            Backend::Sqlite(sqlite) => {
                let is_long = purpose == Purpose::Migration;
                let statement_time = if is_long { migration::TIME_LIMIT } else { self.limits.read_time.duration() };
                // A deferred transaction that reads and then writes fails at once, whatever the busy time-out.
                Conn::new(Link::Sqlite(sqlite.writer().await?), self).begin("BEGIN IMMEDIATE", statement_time).await
            }
        }
    }

    /// Sets the host's clock by the database's, which also shows that the database answers.
    pub async fn read_clock(&self) -> Result<()> {
        let now = self.read().await?.now().await?;
        self.clock.observe(now);
        Ok(())
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Whether other hosts may be using the database.
    pub fn is_shared(&self) -> bool {
        self.dialect() == Dialect::Postgres
    }

    /// Calls `hint` whenever the application or another host may have changed a trigger or its tasks. Never returns.
    pub async fn listen(&self, hint: impl Fn()) {
        match &*self.backend {
            Backend::Postgres(postgres) => Box::pin(postgres.listen(&self.statements, hint)).await,
            Backend::Sqlite(sqlite) => Box::pin(sqlite.listen(hint)).await,
        }
    }

    pub async fn close(&self) {
        match &*self.backend {
            Backend::Postgres(postgres) => postgres.close().await,
            Backend::Sqlite(sqlite) => sqlite.close().await,
        }
    }
}
