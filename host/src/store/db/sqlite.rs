//! SQLite: one paced writer, a pool of readers, and wire types.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use sea_query::Value as Param;
use sqlx::{
    Arguments, AssertSqlSafe, Executor, Row as _, SqliteConnection, SqlitePool, TypeInfo, ValueRef,
    error::BoxDynError,
    pool::PoolConnection,
    sqlite::{
        SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteQueryResult, SqliteRow,
        SqliteSynchronous,
    },
};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

use super::{
    OpenError, Result, Role, bell,
    reply::{Reply, answered},
    sql::Query,
    sqlite_functions,
};
use crate::domain::value::Value;

/// How many steps a statement takes between looks at whether it has been abandoned.
const STEPS: i32 = 10_000;
/// After writing for this long, the host leaves a gap in which the application can.
const STREAK: Duration = Duration::from_millis(50);
/// A share of the streak, because a writer that has waited for long looks only every 100 ms.
const GAP: f64 = 0.3;

pub struct Sqlite {
    writer: SqlitePool,
    readers: SqlitePool,
    pace: Arc<Mutex<Pace>>,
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
    _turn: Option<Turn>,
}

impl Link {
    async fn new(pool: &SqlitePool, turn: Option<Turn>) -> Result<Self> {
        let (mut conn, abandoned) = (answered(pool.acquire()).await?, Arc::<AtomicBool>::default());
        let flag = Arc::clone(&abandoned);
        answered(conn.lock_handle()).await?.set_progress_handler(STEPS, move || !flag.load(Ordering::Relaxed));
        Ok(Self { conn, abandoned, _turn: turn })
    }

    pub async fn command(&mut self, text: String) -> sqlx::Result<()> {
        self.conn.execute(AssertSqlSafe(text)).await.map(drop)
    }

    pub(super) async fn send(&mut self, query: Query, reply: Reply) -> sqlx::Result<Reply> {
        send(&mut self.conn, query, reply).await
    }

    /// Only SQLite's C interface tells this short of a commit.
    #[allow(unsafe_code)]
    pub async fn violates_foreign_keys(&mut self) -> sqlx::Result<bool> {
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
        let _ = self.command("ROLLBACK".into()).await;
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
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full);
        let writer = pool(1).idle_timeout(None).max_lifetime(None).connect_lazy_with(writing);
        let mut sole_host = None;
        if role == Role::Host {
            let mut conn = writer.acquire().await?;
            sole_host = Some(lock_beside(options.get_filename())?);
            let mut migrator = sqlx::migrate!("migrations/sqlite");
            migrator.dangerous_set_table_name("tickhost_migration");
            migrator.run_direct(None, &mut *conn, false).await?;
        }

        let readers = pool(connections).connect_lazy_with(options.read_only(true));
        let pace = Pace { streak_began: Instant::now(), last_write_ended: Instant::now() };
        Ok(Self { writer, readers, pace: Arc::new(Mutex::new(pace)), _sole_host: sole_host })
    }

    pub async fn reader(&self) -> Result<Link> {
        Link::new(&self.readers, None).await
    }

    pub async fn writer(&self) -> Result<Link> {
        let mut pace = answered(async { Ok(Arc::clone(&self.pace).lock_owned().await) }).await?;
        let streak = pace.last_write_ended.saturating_duration_since(pace.streak_began);
        let gap_ends = pace.last_write_ended + streak.max(STREAK).mul_f64(GAP);
        if streak > STREAK && gap_ends > Instant::now() {
            tokio::time::sleep_until(gap_ends).await;
        }
        if gap_ends <= Instant::now() {
            pace.streak_began = Instant::now();
        }
        Link::new(&self.writer, Some(Turn(pace))).await
    }

    pub async fn listen(&self, hint: impl Fn()) {
        bell::watch(&self.readers, hint).await;
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

/// Locks a file of its own: closing any handle to the database would drop SQLite's locks on it.
fn lock_beside(database: &Path) -> Result<File, OpenError> {
    let failed = |error| OpenError::Lock(database.to_owned(), error);
    let mut path = database.canonicalize().map_err(failed)?.into_os_string();
    path.push("-tickhost.lock");
    let file = File::create(PathBuf::from(path)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(database.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

async fn send(conn: &mut SqliteConnection, query: Query, reply: Reply) -> sqlx::Result<Reply> {
    let mut arguments = SqliteArguments::default();
    for value in query.values {
        bind(&mut arguments, value).map_err(sqlx::Error::Encode)?;
    }
    let steps = conn.fetch_many(sqlx::query_with(AssertSqlSafe(query.text), arguments));
    reply.fill(steps, SqliteQueryResult::rows_affected, decode).await
}

fn bind(arguments: &mut SqliteArguments, value: Param) -> Result<(), BoxDynError> {
    match value {
        Param::Bool(flag) => arguments.add(flag),
        Param::BigInt(number) => arguments.add(number),
        Param::BigUnsigned(limit) => arguments.add(limit.map(i64::try_from).transpose()?),
        Param::Double(number) => arguments.add(number),
        Param::String(text) => arguments.add(text),
        Param::Bytes(bytes) => arguments.add(bytes),
        Param::ChronoDateTimeUtc(at) => arguments.add(at.map(|at| at.timestamp_micros())),
        other => Err(format!("cannot bind {other:?}").into()),
    }
}

fn decode(row: &SqliteRow, index: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INTEGER" => Value::Integer(row.try_get_unchecked(index)?),
        "REAL" => Value::Float(row.try_get_unchecked(index)?),
        "BLOB" => Value::Bytes(row.try_get_unchecked(index)?),
        // SQLite does not check that text is UTF-8, and one bad row must not fail the statement.
        _ => String::from_utf8(row.try_get_unchecked(index)?)
            .map_or_else(|bad| Value::Bytes(bad.into_bytes()), Value::Text),
    })
}
