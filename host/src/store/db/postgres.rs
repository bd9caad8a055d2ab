//! PostgreSQL: transactions and their time-outs.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::time::Instant;

use super::{
    Dialect, OpenError, Purpose, Result, Role, bell,
    pool::{self, Pool, Pooled},
    pooler,
    postgres_wire::send,
    reply::{Reply, answered, answered_within},
    sql::Query,
};
use crate::{config::Limits, store::watchdog};

/// Makes the server end a statement whose client has gone. Not every platform's server can.
const WATCH_CLIENT: &str = "client_connection_check_interval = '100ms'";
/// For a claim's statements, and for the pauses in the host's own transactions.
const OWN_TIME: Duration = Duration::from_secs(5);
/// "tickhost" in ASCII. It is not the lock that sqlx takes for the application's own migrations.
const MIGRATION_LOCK: i64 = 0x7469_636b_686f_7374;
const MIGRATION_TIME: Duration = Duration::from_secs(600);
/// A transaction that waits looks for a deadlock after a second, and is the victim if it finds one.
/// So once one waits for a run, that run must itself be waiting as briefly as can be.
const GIVE_WAY: &str = "SELECT set_config('lock_timeout', '1ms', true) FROM pg_locks
                        WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)) LIMIT 1";
const GIVE_WAY_EVERY: Duration = Duration::from_millis(250);

/// After so many statements in a row about single rows, it pays to let the server keep their plans.
const STREAK: u32 = 8;

pub struct Postgres {
    pool: Pool,
    /// See [`pooler`].
    pub pooled: bool,
    limits: Limits,
    /// For every statement. Reads outside a transaction have only these.
    settings: Vec<String>,
}

pub struct Link {
    conn: Pooled,
    purpose: Option<Purpose>,
    /// For a run: when it last looked whether it is in someone's way.
    looked_at: Instant,
    streak: u32,
    /// Behind a pooler, each read needs a transaction of its own, which this begins. Without one, the
    /// pooler may give the server to another client between preparing a statement and running it.
    begin_each: Option<String>,
}

impl Postgres {
    pub async fn open(url: &str, connections: u32, role: Role, limits: Limits) -> Result<Self, OpenError> {
        // PgBouncer refuses `extra_float_digits`, which nothing here needs.
        let options = url
            .parse::<PgConnectOptions>()?
            .application_name("tickhost")
            .extra_float_digits(None)
            .statement_cache_capacity(0);
        let pooled = answered(pooler::shares_connections(&options)).await?;
        let mut conn = answered(PgConnection::connect_with(&options)).await?;
        if role == Role::Host {
            answered_within(MIGRATION_TIME, async { Ok(migrate(&mut conn).await) }).await??;
        }
        // A table that a migration has locked must hold up no other's work.
        let mut settings = vec![
            "lock_timeout = '100ms'".to_owned(),
            format!("statement_timeout = {}", limits.read_time.duration().as_millis()),
            "jit = off".to_owned(),
            format!("application_name = '{}'", watchdog::label(limits.read_time.duration())),
        ];
        if answered(conn.execute(AssertSqlSafe(format!("SELECT 1; SET LOCAL {WATCH_CLIENT}")))).await.is_ok() {
            settings.push(WATCH_CLIENT.to_owned());
        }
        let _ = answered(conn.close()).await;
        let pool = match pooled {
            true => Pool::new(options, String::new(), connections),
            false => Pool::new(options.statement_cache_capacity(256), set("SESSION", &settings), connections),
        };
        Ok(Self { pool, pooled, limits, settings })
    }

    pub async fn reader(&self) -> Result<Link> {
        let begin_each = self.pooled.then(|| format!("BEGIN; {}", set("LOCAL", &self.settings)));
        Ok(Link {
            conn: answered(self.pool.get()).await?,
            purpose: None,
            looked_at: Instant::now(),
            streak: 0,
            begin_each,
        })
    }

    pub async fn writer(&self, purpose: Purpose) -> Result<Link> {
        let conn = answered(self.pool.get()).await?;
        Ok(Link { conn, purpose: Some(purpose), looked_at: Instant::now(), streak: 0, begin_each: None })
    }

    /// Also tells how long a statement may take. Every setting is local to the transaction, so that
    /// none can leak through a pooler.
    pub fn begin_command(&self, purpose: Purpose) -> (String, Duration) {
        let run_time = Dialect::Postgres.transaction_time(&self.limits);
        let (particular, statement_time) = match purpose {
            Purpose::Run => ("lock_timeout = '100ms'", run_time),
            // A claim reads the head of an index. With stale statistics the planner would rather
            // sort the whole backlog for each batch.
            Purpose::Claim => {
                ("lock_timeout = '1s'; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off", OWN_TIME)
            }
            Purpose::Intake => ("lock_timeout = '100ms'", self.limits.read_time.duration()),
            Purpose::Bookkeeping => ("lock_timeout = '10s'", self.limits.read_time.duration()),
        };
        let shared = if self.pooled { set("LOCAL", &self.settings) } else { String::new() };
        // A plan made once for all parameters cannot use partial indexes, and goes stale as a queue grows.
        let command = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {shared} SET LOCAL application_name = '{}';
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};
             SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off; SET LOCAL {particular}",
            watchdog::label(if matches!(purpose, Purpose::Intake | Purpose::Bookkeeping) {
                statement_time * 2
            } else {
                statement_time
            }),
            statement_time.as_millis(),
            run_time.max(OWN_TIME).as_millis(),
        );
        (command, statement_time)
    }

    pub async fn listen(&self, statements: &Counter, hint: impl Fn()) {
        if self.pooled { bell::poll(hint).await } else { bell::listen(self.pool.options(), statements, hint).await }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

/// In one transaction, which is right behind any pooler and leaves no lock behind if it fails.
async fn migrate(conn: &mut PgConnection) -> Result<(), OpenError> {
    if conn.server_version_num().is_some_and(|version| version < 140_000) {
        return Err(OpenError::TooOld);
    }
    let mut tx = conn
        .begin_with("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'")
        .await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK).execute(&mut *tx).await?;
    // `IF NOT EXISTS` needs the right to create schemas even if this one is there.
    let schema = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tickhost'), has_database_privilege(current_database(), 'CREATE')";
    match sqlx::query_as(schema).fetch_one(&mut *tx).await? {
        (true, _) => {}
        (false, true) => tx.execute("CREATE SCHEMA tickhost").await.map(drop)?,
        (false, false) => return Err(OpenError::NoSchema),
    }
    let mut migrator = sqlx::migrate!("migrations/postgres");
    migrator.set_locking(false);
    migrator.dangerous_set_table_name("tickhost.migration");
    migrator.run_direct(None, &mut *tx, false).await?;
    Ok(tx.commit().await?)
}

fn set(scope: &str, settings: &[String]) -> String {
    settings.iter().map(|setting| format!("SET {scope} {setting};")).collect()
}

impl Link {
    pub async fn command(&mut self, text: String) -> sqlx::Result<()> {
        self.conn.execute(AssertSqlSafe(text)).await.map(drop)
    }

    pub(super) async fn send(&mut self, query: Query, reply: Reply) -> sqlx::Result<Reply> {
        if matches!(self.purpose, Some(Purpose::Run | Purpose::Intake)) {
            self.prepare_for(&query).await?;
        }
        // Outside a transaction nothing keeps the server from using one plan for all values.
        let keep = self.purpose.is_some() || query.is_point;
        let Some(begin) = self.begin_each.clone() else { return send(&mut self.conn, query, keep, reply).await };
        self.command(begin).await?;
        let reply = send(&mut self.conn, query, keep, reply).await;
        self.command("ROLLBACK".into()).await?;
        reply
    }

    async fn prepare_for(&mut self, query: &Query) -> sqlx::Result<()> {
        if self.looked_at.elapsed() > GIVE_WAY_EVERY {
            self.looked_at = Instant::now();
            self.command(GIVE_WAY.into()).await?;
        }
        let kept_plans = self.streak >= STREAK;
        self.streak = if query.is_point { self.streak + 1 } else { 0 };
        match (kept_plans, self.streak >= STREAK) {
            (false, true) => self.command("SET LOCAL plan_cache_mode = auto".into()).await,
            (true, false) => self.command("SET LOCAL plan_cache_mode = force_custom_plan".into()).await,
            _ => Ok(()),
        }
    }

    /// sqlx cannot cancel a statement, but closing its connection does.
    pub async fn abandon(mut self, busy: bool) {
        if busy || answered(self.command("ROLLBACK".into())).await.is_err() {
            drop(Pooled::take(self.conn));
        }
    }

    pub fn distrust(&self) {
        pool::distrust(&self.conn);
    }
}
