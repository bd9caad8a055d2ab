//! MySQL and MariaDB: any number of hosts, through sqlx.

mod catalogue;
mod codec;
mod error;
mod link;
mod migrations;
mod offsets;
mod scratch;
mod syntax;
mod text;
mod url;
mod wake_up;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, MySqlPool, mysql::MySqlPoolOptions};

pub use self::scratch::Scratch;
use self::{
    catalogue::MySqlCatalogue, link::Link, migrations::MySqlMigrations, scratch::MySqlTables, syntax::MySqlSyntax,
};
use super::{
    Conn, Engine, OpenError, Options, Purpose, Result, Row,
    backend::{Backend, Connection},
    reply::{LONGEST_WAIT, answered, no_reply},
    sql,
};
use crate::{config::Limits, domain::require};

const ENGINE: Engine = Engine {
    name: "MySQL",
    syntax: &MySqlSyntax,
    catalogue: &MySqlCatalogue,
    migrations: &MySqlMigrations,
    raw_tables: &MySqlTables,
    is_shared: true,
    has_returning: false,
    has_correlated_tables: false,
    limits_key_length: true,
    default_transaction_time: Duration::from_secs(5),
};

/// The application's triggers and routines keep the mode that they were created with. Strictness makes a value
/// that does not fit an error, and [`text`] relies on backslash escapes.
const SQL_MODE: &str = "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION,PIPES_AS_CONCAT";
/// A connection that was in use a moment ago is not worth a round trip to test.
const TRUSTED: Duration = Duration::from_secs(1);
const PING_TIME: Duration = Duration::from_secs(2);

pub struct MySql {
    pool: MySqlPool,
    server: Server,
    limits: Limits,
}

/// What differs from server to server.
#[derive(Clone, Copy)]
struct Server {
    is_mariadb: bool,
    /// The longest statement that it takes.
    max_packet: usize,
}

impl MySql {
    pub async fn open(url: &str, options: &Options) -> Result<Self, OpenError> {
        let address = url::parse(url)?;
        let mut first = answered(async { address.connect().await.map_err(error::sort) }).await?;
        let ask = sqlx::query_as("SELECT CAST(version() AS CHAR), CAST(@@max_allowed_packet AS SIGNED)");
        let (version, max_packet): (String, i64) =
            answered(async { ask.fetch_one(&mut first).await.map_err(error::sort) }).await?;
        let _ = first.close().await;
        let server = Server { is_mariadb: version.contains("MariaDB"), max_packet: max_packet as usize };
        check_version(&version, server)?;

        let setup = setup(server, &options.limits);
        let pool = MySqlPoolOptions::new()
            // One more is for wake-ups.
            .max_connections(options.connections + 1)
            .acquire_timeout(LONGEST_WAIT)
            .test_before_acquire(false)
            .before_acquire(|conn, use_so_far| {
                Box::pin(async move {
                    let is_trusted = use_so_far.idle_for < TRUSTED;
                    Ok(is_trusted || matches!(tokio::time::timeout(PING_TIME, conn.ping()).await, Ok(Ok(()))))
                })
            })
            .after_connect(move |conn, _| {
                let setup = setup.clone();
                Box::pin(async move { conn.execute(AssertSqlSafe(setup)).await.map(drop) })
            })
            .connect_lazy_with(address);
        Ok(Self { pool, server, limits: options.limits })
    }
}

#[async_trait]
impl Backend for MySql {
    fn engine(&self) -> &'static Engine {
        &ENGINE
    }

    async fn connect(&self, purpose: Option<Purpose>) -> Result<Box<dyn Connection>> {
        let conn = self.pool.acquire().await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => no_reply(LONGEST_WAIT),
            other => error::sort(other),
        })?;
        Ok(Box::new(Link::new(conn, self, purpose)))
    }

    async fn listen(&self, statements: &Counter, wake: &(dyn Fn() + Sync)) {
        wake_up::poll(&self.pool, statements, wake).await;
    }

    async fn describe(&self, conn: &mut Conn) -> Result<String> {
        let describe = sql!("SELECT version(), current_user()");
        let (version, user): (String, String) = conn.one(describe, |row| Ok((row.take()?, row.take()?))).await?;
        let read = |row: &mut Row| row.take::<String>().and_then(|_name| row.take::<String>());
        let cipher = conn.one(sql!("SHOW SESSION STATUS LIKE 'Ssl_cipher'"), read).await?;
        let product = if self.server.is_mariadb { "MariaDB" } else { "MySQL" };
        let with = if cipher.is_empty() { "without" } else { "with" };
        Ok(format!("{product} {version}, as user {user}, {with} TLS"))
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

fn check_version(version: &str, server: Server) -> Result<(), OpenError> {
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    let oldest = if server.is_mariadb { [10, 11, 0] } else { [8, 0, 21] };
    require!(numbers[..] >= oldest[..], "MySQL 8.0.21 or MariaDB 10.11, or a later one, is needed");
    Ok(())
}

/// The SQL that each new connection runs. The time zone stays the server's, as it is for the application's defaults.
fn setup(server: Server, limits: &Limits) -> String {
    let read_time = limits.read_time.duration();
    // Past these limits, a long list of keys would be looked for by a scan, which meets other transactions' locks.
    let own = match server.is_mariadb {
        true => format!("max_statement_time = {}, in_predicate_conversion_threshold = 0", read_time.as_secs_f64()),
        false => format!("max_execution_time = {}, range_optimizer_max_mem_size = 0", read_time.as_millis()),
    };
    format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET NAMES utf8mb4 COLLATE utf8mb4_bin;
         SET sql_mode = '{SQL_MODE}', autocommit = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615,
             lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, group_concat_max_len = 16777216,
             net_read_timeout = 10, net_write_timeout = 10, {own}"
    )
}
