//! PostgreSQL: connections, time-outs, wake-ups and wire types.

use std::time::Duration;

use futures_util::TryStreamExt;
use sea_query::{ArrayType, Value as Param, ValueType};
use sqlx::{
    Arguments, AssertSqlSafe, Connection, Either, Executor, PgConnection, PgPool, Row as _, TypeInfo, ValueRef,
    error::BoxDynError,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow},
};

use super::{
    Error, OpenError, Purpose, Result, Role, Row, bell,
    conn::{Link, Reply, answered},
    pooler,
    sql::Query,
};
use crate::domain::{time::Timestamp, value::Value};

pub const TRANSACTION_LIMIT: Duration = Duration::from_secs(5);
/// For reads outside a transaction, so that a table locked by a migration holds up no other's work.
const READ_LIMITS: [&str; 3] = ["lock_timeout = '100ms'", "statement_timeout = '25s'", "jit = off"];
/// "tickhost" in ASCII. It is not the lock that sqlx takes for the application's own migrations.
const MIGRATION_LOCK: i64 = 0x7469_636b_686f_7374;
/// Microseconds from 1970 to 2000, where PostgreSQL's own count starts.
const EPOCH: i64 = 946_684_800_000_000;

pub struct Postgres {
    pool: PgPool,
    /// See [`pooler`].
    pub pooled: bool,
}

impl Postgres {
    pub async fn open(url: &str, connections: u32, role: Role) -> Result<Self, OpenError> {
        // PgBouncer refuses `extra_float_digits`, which nothing here needs.
        let options = url
            .parse::<PgConnectOptions>()?
            .application_name("tickhost")
            .extra_float_digits(None)
            .statement_cache_capacity(0);
        let pooled = answered(pooler::shares_connections(&options)).await?;
        if role == Role::Host {
            migrate(&mut answered(PgConnection::connect_with(&options)).await?).await?;
        }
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
                .after_connect(|conn, _| {
                    Box::pin(async move { conn.execute(AssertSqlSafe(read_limits("SESSION"))).await.map(drop) })
                })
                .connect_lazy_with(options.statement_cache_capacity(256)),
        };
        Ok(Self { pool, pooled })
    }

    pub async fn connection(&self) -> Result<Link> {
        let conn = answered(self.pool.acquire()).await?;
        Ok(if self.pooled { Link::PostgresPooled(conn) } else { Link::Postgres(conn) })
    }

    /// Every setting is local to the transaction, so that none can leak through a pooler.
    pub async fn begin(&self, purpose: Purpose) -> Result<Link> {
        let particular = match purpose {
            Purpose::Run => "SET LOCAL lock_timeout = '100ms'",
            // A claim reads the head of an index. With stale statistics the planner would rather
            // sort the whole backlog for each batch.
            Purpose::Claim => {
                "SET LOCAL lock_timeout = '1s'; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off"
            }
            Purpose::Bookkeeping => "SET LOCAL lock_timeout = 0",
        };
        // A plan made once for all parameters cannot use partial indexes, and goes stale as a queue grows.
        let limit = TRANSACTION_LIMIT.as_millis();
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {limit};
             SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off;
             {particular}"
        );
        Ok(Link::PostgresTransaction(answered(self.pool.begin_with(AssertSqlSafe(begin))).await?))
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

fn read_limits(scope: &str) -> String {
    READ_LIMITS.map(|setting| format!("SET {scope} {setting};")).concat()
}

/// Without a transaction, a pooler may give the server to another client between preparing a
/// statement and running it.
pub async fn send_alone(conn: &mut PgConnection, query: Query) -> sqlx::Result<Reply> {
    let mut tx = conn.begin_with(AssertSqlSafe(format!("BEGIN; {}", read_limits("LOCAL")))).await?;
    let reply = send(&mut tx, query).await;
    tx.rollback().await?;
    reply
}

pub fn classify(sqlstate: &str, message: String) -> Error {
    match sqlstate {
        // Lock time-out, serialisation failure, deadlock.
        "55P03" | "40001" | "40P01" => Error::Conflict(message),
        // Read-only after a failover, and a transaction that the server ended for idling.
        "25006" | "25P03" => Error::Unavailable(message),
        // Connections, resources, shutdown.
        _ if ["08", "53", "57P"].iter().any(|class| sqlstate.starts_with(class)) => Error::Unavailable(message),
        _ => Error::Other(message),
    }
}

pub async fn send(conn: &mut PgConnection, query: Query) -> sqlx::Result<Reply> {
    let mut arguments = PgArguments::default();
    for value in query.values {
        bind(&mut arguments, value).map_err(sqlx::Error::Encode)?;
    }
    let mut reply = Reply::default();
    let mut stream = conn.fetch_many(sqlx::query_with(AssertSqlSafe(query.text), arguments));
    while let Some(step) = stream.try_next().await? {
        match step {
            Either::Left(done) => reply.affected += done.rows_affected(),
            Either::Right(row) => {
                reply.rows.push(Row::new((0..row.len()).map(|index| decode(&row, index)).collect::<Result<_, _>>()?))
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
