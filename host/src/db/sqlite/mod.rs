//! SQLite: one host, with one writer and a pool of readers, through sqlx.

mod catalogue;
mod codec;
mod error;
mod file;
mod functions;
mod link;
mod migrations;
mod scratch;
mod spelling;
mod syntax;
mod turns;
mod user_sql;
mod wire;

use std::{fs::File, sync::Arc, time::Duration};

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use sqlx::{
    Executor, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::time::sleep;

pub use self::scratch::Scratch;
use self::{
    catalogue::SqliteCatalogue,
    file::{OpenFile, lock_beside},
    link::Link,
    migrations::SqliteMigrations,
    scratch::SqliteTables,
    syntax::SqliteSyntax,
    turns::Turns,
};
use super::{
    Conn, Engine, OpenError, Options, Purpose, Result, Row,
    backend::{Backend, Connection},
    migration,
    reply::answered,
    sql,
};
use crate::domain::require;

/// The pause between looks at whether the application has added anything.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const LEAST_HEAP: usize = 512 << 20;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

const ENGINE: Engine = Engine {
    name: "SQLite",
    syntax: &SqliteSyntax,
    user_sql: &user_sql::USER_SQL,
    catalogue: &SqliteCatalogue,
    migrations: &SqliteMigrations,
    raw_tables: &SqliteTables,
    is_shared: false,
    has_returning: true,
    has_correlated_tables: true,
    locks_gaps: false,
    limits_key_length: false,
    // Nobody else can write meanwhile.
    default_transaction_time: Duration::from_secs(1),
};

pub struct Sqlite {
    writer: SqlitePool,
    readers: SqlitePool,
    turns: Turns,
    file: Arc<OpenFile>,
    read_time: Duration,
    _sole_host: Option<File>,
}

impl Sqlite {
    pub async fn open(
        url: &str,
        Options { connections, limits, is_read_only, .. }: &Options,
    ) -> Result<Self, OpenError> {
        require!(
            !url.contains(":memory:") && !url.contains("mode=memory"),
            "an in-memory SQLite database would lose every task: name a file"
        );
        let options = url.parse::<SqliteConnectOptions>()?.statement_cache_capacity(256);
        // SQLite works in the host's own memory, where a query could otherwise build values of a gigabyte each.
        let options = options.pragma("hard_heap_limit", limits.total_guest_memory.0.max(LEAST_HEAP).to_string());
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .after_connect(|conn, _| Box::pin(functions::register(conn)))
        };
        let must_exist = url.split(['?', '&']).any(|option| option == "mode=rw");
        let writing = options
            .clone()
            .create_if_missing(!must_exist)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_lazy_with(writing);
        let mut sole_host = None;
        if !is_read_only {
            // This creates the file.
            writer.acquire().await?;
            sole_host = Some(lock_beside(options.get_filename())?);
        }

        let file = Arc::new(OpenFile::at(options.get_filename()));
        let readers = pool(*connections).connect_lazy_with(options.read_only(true));
        let read_time = limits.read_time.duration();
        Ok(Self { writer, readers, turns: Turns::new(), file, read_time, _sole_host: sole_host })
    }

    /// Calls `wake` when the application has added work. SQLite cannot tell one process of another's commit, but
    /// reading one row costs next to nothing.
    async fn poll(&self, wake: impl Fn()) {
        let mut last = None;
        loop {
            let count = sqlx::query_scalar::<_, i64>("SELECT rings FROM tickhost_bell").fetch_one(&self.readers);
            let count = answered(count).await.ok();
            if count != last {
                last = count;
                wake();
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Moves commits from the write-ahead log into the file, so that a copy of the file alone is whole
    /// once writes have paused. SQLite itself does so only when the log is long, or the last connection closes.
    async fn keep_checkpointing(&self) {
        loop {
            sleep(CHECKPOINT_EVERY).await;
            let _turn = self.turns.hold().await;
            if self.file.check().is_ok() {
                // A passive checkpoint waits for nobody, and what it leaves is moved the next time.
                let _ = answered(self.writer.execute("PRAGMA wal_checkpoint(PASSIVE)")).await;
            }
        }
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn engine(&self) -> &'static Engine {
        &ENGINE
    }

    async fn connect(&self, purpose: Option<Purpose>) -> Result<Box<dyn Connection>> {
        let statement_time = if purpose == Some(Purpose::Migration) { migration::TIME_LIMIT } else { self.read_time };
        let (pool, turn) = match purpose {
            Some(_) => (&self.writer, Some(self.turns.take().await?)),
            None => (&self.readers, None),
        };
        let mut link = Link::new(pool, &self.file, turn, statement_time).await?;
        if purpose == Some(Purpose::Standalone) {
            link.close_on_drop();
        }
        Ok(Box::new(link))
    }

    async fn listen(&self, _: &Counter, wake: &(dyn Fn() + Sync)) {
        tokio::join!(self.poll(wake), self.keep_checkpointing());
    }

    async fn describe(&self, conn: &mut Conn) -> Result<String> {
        conn.one(sql!("SELECT 'SQLite ' || sqlite_version()"), Row::take).await
    }

    async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}
