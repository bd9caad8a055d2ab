//! One interface to every database.
//!
//! Each database is a folder that implements [`backend::Backend`], and the traits that its [`Engine`] names.
//! Only [`scheme`] knows which folders there are.

mod backend;
pub mod catalogue;
mod codec;
mod conn;
pub mod doctor;
mod error;
pub mod migration;
pub mod pages;
mod reply;
mod row;
mod scheme;
pub mod scratch;
mod sql;
pub mod statement_log;
mod syntax;
pub mod user_sql;
mod writes;

mod mysql;
mod postgres;
mod sqlite;

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::counter::Counter;

use self::backend::Backend;
pub(crate) use self::sql::sql;
pub use self::{
    backend::Engine,
    catalogue::Catalogue,
    codec::Codec,
    conn::{COPIES, Conn, Page},
    error::{Constraint, Error, OpenError, Result},
    reply::{ASSURED_BYTES, Cut, LONGEST_WAIT},
    row::{Decode, Json, Row},
    sql::{List, Param, Statement},
    syntax::{IfLocked, JoinedWrite, Lock, Syntax, Word, cast},
};
use crate::{
    config::Limits,
    domain::{budget::Budget, time::clock::Clock},
};

/// A handle to the database. Clones share its connections.
#[derive(Clone)]
pub struct Db(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    engine: Engine,
    options: Options,
    memory: Budget,
}

/// How to open a database.
pub struct Options {
    pub connections: u32,
    pub limits: Limits,
    pub clock: Clock,
    /// Counts the statements that are sent.
    pub statements: Counter,
    /// Opens the database only to read, beside any host that is running.
    pub is_read_only: bool,
    /// Writes the application's tables as if the database had no `RETURNING`.
    pub locks_first: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            connections: 1,
            limits: Limits::default(),
            clock: Clock::database(),
            statements: Counter::default(),
            is_read_only: false,
            locks_first: false,
        }
    }
}

/// What a transaction is for, which decides how long it may wait.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A run touches the application's rows, and gives way in any conflict.
    Run,
    /// A claim takes, renews or gives back a lease. Others may be waiting for it, so it must be brief.
    Claim,
    /// Intake stores work, which the application may be adding too, and gives way as a run does.
    Intake,
    /// Bookkeeping writes only the host's own tables.
    Bookkeeping,
    /// A migration changes the host's own tables, which the application may be using, and gives way as a run does.
    Migration,
    /// A job's statement that cannot run in a transaction gets none. Its connection is closed afterwards.
    Standalone,
}

impl Db {
    /// Connects. A host then calls [`migration::run`].
    pub async fn open(url: &str, options: Options) -> Result<Self, OpenError> {
        let backend = scheme::open(url, &options).await?;
        let mut engine = *backend.engine();
        engine.has_returning &= !options.locks_first;
        let memory = Budget::new(options.limits.total_guest_memory.0);
        let db = Self(Arc::new(Shared { backend, engine, options, memory }));
        db.read_clock().await?;
        Ok(db)
    }

    /// Connects only to read, beside any host that is running.
    pub async fn inspect(url: &str) -> Result<Self, OpenError> {
        Self::open(url, Options { is_read_only: true, ..Options::default() }).await
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub fn clock(&self) -> &Clock {
        &self.0.options.clock
    }

    pub fn limits(&self) -> &Limits {
        &self.0.options.limits
    }

    /// The memory that all runs share: their guests, their batches, and the rows of their calls.
    pub fn memory(&self) -> &Budget {
        &self.0.memory
    }

    /// Whether other hosts may be using the database.
    pub fn is_shared(&self) -> bool {
        self.engine().is_shared
    }

    /// How long a run may keep its transaction open.
    pub fn transaction_time(&self) -> Duration {
        self.engine().transaction_time(self.limits())
    }

    /// Takes a connection for reading, outside any transaction.
    pub async fn read(&self) -> Result<Conn> {
        Conn::open(self, None).await
    }

    /// Begins a transaction, which rolls back unless [`Conn::commit`] ends it.
    pub async fn begin(&self, purpose: Purpose) -> Result<Conn> {
        Conn::open(self, Some(purpose)).await
    }

    /// Sets the host's clock by the database's, which also shows that the database answers.
    pub async fn read_clock(&self) -> Result<()> {
        let now = self.read().await?.now().await?;
        self.clock().observe(now);
        Ok(())
    }

    /// Calls `wake` whenever the application or another host may have committed work for this one. Never returns.
    pub async fn listen(&self, wake: impl Fn() + Sync) {
        self.backend().listen(self.statements(), &wake).await;
    }

    pub async fn close(&self) {
        self.backend().close().await;
    }

    fn statements(&self) -> &Counter {
        &self.0.options.statements
    }
}
