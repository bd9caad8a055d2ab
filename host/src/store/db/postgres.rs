//! PostgreSQL: connections, time-outs, wake-ups and wire types.

use std::time::Duration;

use futures_util::TryStreamExt;
use sea_query::{ArrayType, Value as Param, ValueType};
use sqlx::{
    Arguments, AssertSqlSafe, Connection, Either, Executor, PgConnection, PgPool, Row as _, TypeInfo, ValueRef,
    error::BoxDynError,
    pool::PoolConnection,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow},
};

use super::{
    Dialect, Error, OpenError, Purpose, Result, Role, Row, bell,
    conn::{Reply, answered},
    error::unquoted,
    pooler,
    sql::Query,
};
use crate::{
    config::Limits,
    domain::{time::Timestamp, value::Value},
};

/// Makes the server end a statement whose client has gone. Not every platform's server can.
const WATCH_CLIENT: &str = "client_connection_check_interval = '100ms'";
/// For a claim's statements, and for the pauses in the host's own transactions.
const OWN_TIME: Duration = Duration::from_secs(5);
/// "tickhost" in ASCII. It is not the lock that sqlx takes for the application's own migrations.
const MIGRATION_LOCK: i64 = 0x7469_636b_686f_7374;
/// Microseconds from 1970 to 2000, where PostgreSQL's own count starts.
const EPOCH: i64 = 946_684_800_000_000;

pub struct Postgres {
    pool: PgPool,
    /// See [`pooler`].
    pub pooled: bool,
    limits: Limits,
    /// For every statement. Reads outside a transaction have only these.
    settings: Vec<String>,
}

pub struct Link {
    conn: PoolConnection<sqlx::Postgres>,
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
            migrate(&mut conn).await?;
        }
        // A table that a migration has locked must hold up no other's work.
        let mut settings = vec![
            "lock_timeout = '100ms'".to_owned(),
            format!("statement_timeout = {}", limits.read_time.duration().as_millis()),
            "jit = off".to_owned(),
        ];
        if answered(conn.execute(AssertSqlSafe(format!("SELECT 1; SET LOCAL {WATCH_CLIENT}")))).await.is_ok() {
            settings.push(WATCH_CLIENT.to_owned());
        }
        let _ = conn.close().await;
        let for_session = set("SESSION", &settings);
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(10))
            // A connection that was in use a moment ago is not worth a round trip to test.
            .test_before_acquire(false)
            .before_acquire(|conn, meta| {
                Box::pin(async move { Ok(meta.idle_for < Duration::from_secs(1) || conn.ping().await.is_ok()) })
            });
        let pool = match pooled {
            true => pool.connect_lazy_with(options),
            false => pool
                .after_connect(move |conn, _| {
                    let settings = AssertSqlSafe(for_session.clone());
                    Box::pin(async move { conn.execute(settings).await.map(drop) })
                })
                .connect_lazy_with(options.statement_cache_capacity(256)),
        };
        Ok(Self { pool, pooled, limits, settings })
    }

    pub async fn reader(&self) -> Result<Link> {
        let begin_each = self.pooled.then(|| format!("BEGIN; {}", set("LOCAL", &self.settings)));
        Ok(Link { begin_each, ..self.writer().await? })
    }

    pub async fn writer(&self) -> Result<Link> {
        Ok(Link { conn: answered(self.pool.acquire()).await?, begin_each: None })
    }

    /// Every setting is local to the transaction, so that none can leak through a pooler.
    pub fn begin_command(&self, purpose: Purpose) -> String {
        let run_time = Dialect::Postgres.transaction_time(&self.limits);
        let (particular, statement_time) = match purpose {
            Purpose::Run => ("lock_timeout = '100ms'", run_time),
            // A claim reads the head of an index. With stale statistics the planner would rather
            // sort the whole backlog for each batch.
            Purpose::Claim => {
                ("lock_timeout = '1s'; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off", OWN_TIME)
            }
            Purpose::Bookkeeping => ("lock_timeout = 0", self.limits.read_time.duration()),
        };
        let shared = if self.pooled { set("LOCAL", &self.settings) } else { String::new() };
        // A plan made once for all parameters cannot use partial indexes, and goes stale as a queue grows.
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {shared}
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};
             SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off; SET LOCAL {particular}",
            statement_time.as_millis(),
            run_time.max(OWN_TIME).as_millis(),
        )
    }

    pub async fn listen(&self, hint: impl Fn()) {
        if self.pooled { bell::poll(hint).await } else { bell::listen(&self.pool.connect_options(), hint).await }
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
    let mut tx = conn.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK).execute(&mut *tx).await?;
    // `IF NOT EXISTS` needs the right to create schemas even if this one is there.
    let schema = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tickhost'), has_database_privilege(current_database(), 'CREATE')";
    match sqlx::query_as(schema).fetch_one(&mut *tx).await? {
        (true, _) => {}
        (false, true) => drop(tx.execute("CREATE SCHEMA tickhost").await?),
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
        let Some(begin) = self.begin_each.clone() else { return send(&mut self.conn, query, reply).await };
        self.command(begin).await?;
        let reply = send(&mut self.conn, query, reply).await;
        self.command("ROLLBACK".into()).await?;
        reply
    }

    /// sqlx cannot cancel a statement, but closing its connection does.
    pub async fn abandon(mut self, busy: bool) {
        if busy || answered(self.command("ROLLBACK".into())).await.is_err() {
            drop(self.conn.detach());
        }
    }
}

pub fn classify(sqlstate: &str, message: String) -> Error {
    match sqlstate {
        // These quote the value at fault, which may be from a column that is not granted.
        _ if sqlstate.starts_with("22") => Error::Other(format!("{} (SQLSTATE {sqlstate})", unquoted(&message))),
        // Lock time-out, serialisation failure, deadlock.
        "55P03" | "40001" | "40P01" => Error::Conflict(message),
        // Read-only after a failover, and a transaction that the server ended for idling.
        "25006" | "25P03" => Error::Unavailable(message),
        // Connections, resources, shutdown.
        _ if ["08", "53", "57P"].iter().any(|class| sqlstate.starts_with(class)) => Error::Unavailable(message),
        _ => Error::Other(message),
    }
}

async fn send(conn: &mut PgConnection, query: Query, mut reply: Reply) -> sqlx::Result<Reply> {
    let mut arguments = PgArguments::default();
    for value in query.values {
        bind(&mut arguments, value).map_err(sqlx::Error::Encode)?;
    }
    let mut stream = conn.fetch_many(sqlx::query_with(AssertSqlSafe(query.text), arguments));
    while let Some(step) = stream.try_next().await? {
        match step {
            Either::Left(done) => reply.affected += done.rows_affected(),
            Either::Right(row) => {
                if !reply.add(Row::new((0..row.len()).map(|index| decode(&row, index)).collect::<Result<_, _>>()?)) {
                    break;
                }
            }
        }
    }
    Ok(reply)
}

fn bind(arguments: &mut PgArguments, value: Param) -> Result<(), BoxDynError> {
    fn items<T: ValueType>(values: Vec<Param>) -> Vec<Option<T>> {
        values.into_iter().map(|value| <T as ValueType>::try_from(value).ok()).collect()
    }
    match value {
        Param::Bool(flag) => arguments.add(flag),
        Param::BigInt(number) => arguments.add(number),
        Param::BigUnsigned(limit) => arguments.add(limit.map(<i64 as TryFrom<_>>::try_from).transpose()?),
        Param::Double(number) => arguments.add(number),
        Param::String(text) => arguments.add(text),
        Param::Bytes(bytes) => arguments.add(bytes),
        Param::ChronoDateTimeUtc(at) => arguments.add(at),
        Param::Array(element, Some(values)) => match element {
            ArrayType::Bool => arguments.add(items::<bool>(*values)),
            ArrayType::BigInt => arguments.add(items::<i64>(*values)),
            ArrayType::Double => arguments.add(items::<f64>(*values)),
            ArrayType::Bytes => arguments.add(items::<Vec<u8>>(*values)),
            ArrayType::ChronoDateTimeUtc => arguments.add(items::<Timestamp>(*values)),
            _ => arguments.add(items::<String>(*values)),
        },
        other => Err(format!("cannot bind {other:?}").into()),
    }
}

/// Statements cast every other type to one of these.
fn decode(row: &PgRow, index: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INT8" => Value::Integer(row.try_get_unchecked(index)?),
        "INT4" => Value::Integer(row.try_get_unchecked::<i32, _>(index)?.into()),
        "BOOL" => Value::Boolean(row.try_get_unchecked(index)?),
        "FLOAT8" => Value::Float(row.try_get_unchecked(index)?),
        "BYTEA" => Value::Bytes(row.try_get_unchecked(index)?),
        // By hand, because sqlx panics on `infinity`.
        "TIMESTAMPTZ" => match row.try_get_unchecked::<i64, _>(index)? {
            i64::MAX => Value::Text("infinity".into()),
            i64::MIN => Value::Text("-infinity".into()),
            micros => Value::Integer(micros.saturating_add(EPOCH)),
        },
        _ => Value::Text(row.try_get(index)?),
    })
}
