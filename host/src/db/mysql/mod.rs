//! MySQL and MariaDB: any number of hosts, through sqlx.

mod catalogue;
mod codec;
mod doctor;
mod error;
mod fingerprint;
mod link;
mod migrations;
mod offsets;
mod privileges;
mod scratch;
mod server;
mod storable;
mod syntax;
mod text;
mod timestamp;
mod url;
mod user_sql;
mod wake_up;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use sqlx::{AssertSqlSafe, Connection as _, Executor, MySqlPool, mysql::MySqlPoolOptions};

pub use self::scratch::Scratch;
use self::{
    catalogue::MySqlCatalogue, link::Link, migrations::MySqlMigrations, scratch::MySqlTables, server::Server,
    syntax::MySqlSyntax,
};
use super::{
    Conn, Engine, OpenError, Options, Purpose, Result,
    backend::{Backend, Connection},
    doctor::Findings,
    reply::{LONGEST_WAIT, no_reply},
};
use crate::{config::Limits, domain::time::Period};

const ENGINE: Engine = Engine {
    name: "MySQL",
    syntax: &MySqlSyntax,
    user_sql: &user_sql::MYSQL,
    catalogue: &MySqlCatalogue,
    migrations: &MySqlMigrations,
    raw_tables: &MySqlTables,
    is_shared: true,
    has_returning: false,
    has_correlated_tables: false,
    locks_gaps: true,
    limits_key_length: true,
    default_transaction_time: Duration::from_secs(5),
};

const MARIADB: Engine = Engine { name: "MariaDB", user_sql: &user_sql::MARIADB, ..ENGINE };

/// A connection that was in use a moment ago is not worth a round trip to test.
const TRUSTED: Duration = Duration::from_secs(1);
const PING_TIME: Duration = Duration::from_secs(2);

pub struct MySql {
    pool: MySqlPool,
    server: Server,
    limits: Limits,
}

impl MySql {
    pub async fn open(url: &str, options: &Options) -> Result<Self, OpenError> {
        let address = url::parse(url)?;
        let server = Server::examine(&address).await?;
        let setup = server.setup(&options.limits);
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
        if self.server.is_mariadb { &MARIADB } else { &ENGINE }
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
        doctor::describe(conn, self.engine().name).await
    }

    async fn examine(&self, conn: &mut Conn, _old: Period, findings: &mut Findings) -> Result<()> {
        doctor::check_user(conn, findings).await?;
        doctor::check_procedures(conn, findings).await?;
        doctor::check_durability(conn, findings).await
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}
