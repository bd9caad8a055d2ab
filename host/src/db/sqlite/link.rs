//! A connection while a caller has it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, Executor, SqlSafeStr, SqlitePool, pool::PoolConnection};

use super::{error, file::OpenFile, turns::Turn, wire};
use crate::db::{
    Constraint, Error, Purpose, Result,
    backend::Connection,
    reply::{Reply, answered},
    sql::Query,
};

/// How many steps a statement takes between looks at whether it has been abandoned.
const STEPS: i32 = 10_000;

pub struct Link {
    conn: PoolConnection<sqlx::Sqlite>,
    is_abandoned: Arc<AtomicBool>,
    file: Arc<OpenFile>,
    /// SQLite has no time limit of its own, so the host's wait is the limit.
    statement_time: Duration,
    _turn: Option<Turn>,
}

impl Link {
    pub async fn new(
        pool: &SqlitePool,
        file: &Arc<OpenFile>,
        turn: Option<Turn>,
        statement_time: Duration,
    ) -> Result<Self> {
        file.check()?;
        let mut conn = answered(pool.acquire()).await?;
        let is_abandoned = Arc::<AtomicBool>::default();
        let flag = Arc::clone(&is_abandoned);
        let may_go_on = move || !flag.load(Ordering::Relaxed);
        answered(conn.lock_handle()).await?.set_progress_handler(STEPS, may_go_on);
        Ok(Self { conn, is_abandoned, file: Arc::clone(file), statement_time, _turn: turn })
    }

    /// Keeps a `PRAGMA` from changing the connection for those who would use it next.
    pub fn close_on_drop(&mut self) {
        self.conn.close_on_drop();
    }
}

#[async_trait]
impl Connection for Link {
    /// A deferred transaction that reads and then writes fails at once, whatever the busy time-out.
    fn begin_command(&mut self, purpose: Purpose) -> String {
        if purpose == Purpose::Standalone { String::new() } else { "BEGIN IMMEDIATE".into() }
    }

    fn limit_command(&mut self, each: Duration, _whole: Duration) -> Option<String> {
        self.statement_time = each;
        None
    }

    fn answer_time(&self) -> Duration {
        self.statement_time
    }

    fn timed_out(&self) -> Error {
        Error::Other(format!("a statement took longer than {:?}", self.statement_time))
    }

    async fn command(&mut self, text: &str) -> Result<()> {
        self.conn.execute(AssertSqlSafe(text)).await?;
        Ok(())
    }

    async fn send(&mut self, query: Query, reply: Reply) -> Result<Reply> {
        Ok(wire::send(&mut self.conn, query, reply).await?)
    }

    async fn prepare(&mut self, query: Query) -> Result<()> {
        // Some pragmas take effect as they are prepared.
        if query.text.to_lowercase().starts_with("pragma") {
            self.close_on_drop();
        }
        self.conn.prepare(AssertSqlSafe(query.text).into_sql_str()).await.map(drop).map_err(error::whole)
    }

    /// Only SQLite's C interface tells of a violation short of a commit.
    #[allow(unsafe_code)]
    async fn check_deferred(&mut self) -> Result<()> {
        use rusqlite::ffi::{SQLITE_DBSTATUS_DEFERRED_FKS, sqlite3_db_status};

        let mut locked = self.conn.lock_handle().await?;
        let handle = locked.as_raw_handle().as_ptr();
        let mut violations = 0;
        let mut most = 0;
        // SAFETY: the handle is open and locked, and both pointers are to live integers.
        unsafe { sqlite3_db_status(handle, SQLITE_DBSTATUS_DEFERRED_FKS, &mut violations, &mut most, 0) };
        if violations > 0 {
            return Err(Error::Constraint(Constraint::ForeignKey, "FOREIGN KEY constraint failed".into()));
        }
        Ok(())
    }

    /// A commit counts only if it has gone into the file that is still the database.
    async fn commit(&mut self) -> Result<()> {
        self.command("COMMIT").await?;
        self.file.check()
    }

    async fn abandon(mut self: Box<Self>, _is_busy: bool) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        // Locking the handle waits for the statement to notice.
        if let Ok(mut handle) = self.conn.lock_handle().await {
            handle.remove_progress_handler();
        }
        // The rollback fails if there is no transaction, as after an interrupted write or a full disk.
        let _ = self.command("ROLLBACK").await;
    }
}
