//! SQLite: one paced writer, and a pool of readers.

mod file;
mod wire;

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, Executor, SqlitePool,
    pool::PoolConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep},
};

use self::file::{OpenFile, lock_beside};
use super::{
    Error, OpenError, Result, Role,
    reply::{Reply, answered},
    sql::Query,
    sqlite_functions,
};

/// How many steps a statement takes between looks at whether it has been abandoned.
const STEPS: i32 = 10_000;
/// After writing for this long, the host leaves a gap in which the application can.
const STREAK: Duration = Duration::from_millis(50);
/// A share of the streak, because a writer that has waited for long looks only every 100 ms.
const GAP: f64 = 0.3;
/// The pause between looks at whether the application has added anything.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

pub struct Sqlite {
    writer: SqlitePool,
    readers: SqlitePool,
    pace: Arc<Mutex<Pace>>,
    file: Arc<OpenFile>,
    _sole_host: Option<File>,
}

struct Pace {
    streak_began: Instant,
    last_write_ended: Instant,
}

/// The right to write. Turns are given in the order in which they were asked for.
struct Turn(OwnedMutexGuard<Pace>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.last_write_ended = Instant::now();
    }
}

pub struct Link {
    conn: PoolConnection<sqlx::Sqlite>,
    abandoned: Arc<AtomicBool>,
    file: Arc<OpenFile>,
    _turn: Option<Turn>,
}

impl Link {
    async fn new(pool: &SqlitePool, file: &Arc<OpenFile>, turn: Option<Turn>) -> Result<Self> {
        file.check()?;
        let (mut conn, abandoned) = (answered(pool.acquire()).await?, Arc::<AtomicBool>::default());
        let flag = Arc::clone(&abandoned);
        answered(conn.lock_handle()).await?.set_progress_handler(STEPS, move || !flag.load(Ordering::Relaxed));
        Ok(Self { conn, abandoned, file: Arc::clone(file), _turn: turn })
    }

    pub async fn command(&mut self, text: &str) -> Result<()> {
        Ok(self.conn.execute(AssertSqlSafe(text)).await.map(drop)?)
    }

    /// A commit counts only if it has gone into the file that is still the database.
    pub async fn commit(&mut self) -> Result<()> {
        self.command("COMMIT").await?;
        self.file.check()
    }

    pub(super) async fn send(&mut self, query: Query, reply: Reply) -> Result<Reply> {
        Ok(wire::send(&mut self.conn, query, reply).await?)
    }

    /// Only SQLite's C interface tells this short of a commit.
    #[allow(unsafe_code)]
    pub async fn violates_foreign_keys(&mut self) -> Result<bool> {
        use rusqlite::ffi::{SQLITE_DBSTATUS_DEFERRED_FKS, sqlite3_db_status};
        let (mut handle, mut violations, mut most) = (self.conn.lock_handle().await?, 0, 0);
        // SAFETY: the handle is open and locked, and both pointers are to live integers.
        unsafe {
            sqlite3_db_status(
                handle.as_raw_handle().as_ptr(),
                SQLITE_DBSTATUS_DEFERRED_FKS,
                &mut violations,
                &mut most,
                0,
            )
        };
        Ok(violations > 0)
    }

    pub async fn abandon(mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
        // This waits for the statement to notice.
        if let Ok(mut handle) = self.conn.lock_handle().await {
            handle.remove_progress_handler();
        }
        // It fails if there is no transaction, as after an interrupted write or a full disk.
        let _ = self.command("ROLLBACK").await;
    }
}

impl Sqlite {
    pub async fn open(url: &str, connections: u32, role: Role) -> Result<Self, OpenError> {
        if url.contains(":memory:") || url.contains("mode=memory") {
            return Err(OpenError::InMemory);
        }
        let options = url.parse::<SqliteConnectOptions>()?.statement_cache_capacity(256);
        let pool = |connections| {
            SqlitePoolOptions::new()
                .max_connections(connections)
                .test_before_acquire(false)
                .after_connect(|conn, _| Box::pin(sqlite_functions::register(conn)))
        };
        let writing = options
            .clone()
            .create_if_missing(!url.split(['?', '&']).any(|option| option == "mode=rw"))
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_lazy_with(writing);
        let mut sole_host = None;
        if role == Role::Host {
            // This creates the file.
            writer.acquire().await?;
            sole_host = Some(lock_beside(options.get_filename())?);
        }

        let file = Arc::new(OpenFile::at(options.get_filename()));
        let readers = pool(connections).connect_lazy_with(options.read_only(true));
        let pace = Pace { streak_began: Instant::now(), last_write_ended: Instant::now() };
        Ok(Self { writer, readers, pace: Arc::new(Mutex::new(pace)), file, _sole_host: sole_host })
    }

    pub async fn reader(&self) -> Result<Link> {
        Link::new(&self.readers, &self.file, None).await
    }

    pub async fn writer(&self) -> Result<Link> {
        let mut pace = answered(async { Ok::<_, Error>(Arc::clone(&self.pace).lock_owned().await) }).await?;
        let streak = pace.last_write_ended.saturating_duration_since(pace.streak_began);
        let gap_ends = pace.last_write_ended + streak.max(STREAK).mul_f64(GAP);
        if streak > STREAK && gap_ends > Instant::now() {
            tokio::time::sleep_until(gap_ends).await;
        }
        if gap_ends <= Instant::now() {
            pace.streak_began = Instant::now();
        }
        Link::new(&self.writer, &self.file, Some(Turn(pace))).await
    }

    pub async fn listen(&self, hint: impl Fn()) {
        tokio::join!(self.watch(hint), self.keep_checkpointing());
    }

    /// SQLite cannot tell one process of another's commit, but reading one row costs next to nothing.
    async fn watch(&self, hint: impl Fn()) {
        let mut heard = None;
        loop {
            let rings = sqlx::query_scalar::<_, i64>("SELECT rings FROM tickhost_bell").fetch_one(&self.readers);
            let rings = answered(rings).await.ok();
            if rings != heard {
                heard = rings;
                hint();
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Moves commits from the write-ahead log into the file, so that a copy of the file alone is whole
    /// once writes have paused. SQLite itself does so only when the log is long, or the last connection closes.
    async fn keep_checkpointing(&self) {
        loop {
            sleep(CHECKPOINT_EVERY).await;
            let _turn = self.pace.lock().await;
            if self.file.check().is_ok() {
                // This waits for nobody, and what it leaves is moved the next time.
                let _ = answered(self.writer.execute("PRAGMA wal_checkpoint(PASSIVE)")).await;
            }
        }
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}
