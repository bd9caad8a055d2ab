//! A connection while a caller has it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, Executor, SqlitePool, pool::PoolConnection};

use super::{file::OpenFile, turns::Turn, wire};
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
}

#[async_trait]
impl Connection for Link {
    /// A deferred transaction that reads and then writes fails at once, whatever the busy time-out.
    fn begin_command(&mut self, _: Purpose) -> String {
        "BEGIN IMMEDIATE".into()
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
