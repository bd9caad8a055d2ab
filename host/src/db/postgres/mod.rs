//! PostgreSQL: any number of hosts, through tokio-postgres.

mod catalogue;
mod codec;
mod connection;
mod doctor;
mod error;
mod link;
mod migrations;
mod passfile;
mod pool;
mod pooler;
mod scratch;
mod settings;
mod syntax;
mod tls;
mod url;
mod user_sql;
mod wake_up;
mod watchdog;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use prometheus_client::metrics::counter::Counter;
use sea_query::Expr;

pub use self::scratch::Scratch;
use self::{
    catalogue::PostgresCatalogue,
    connection::Connection,
    link::Link,
    migrations::PostgresMigrations,
    pool::Pool,
    scratch::PostgresTables,
    settings::{Settings, WATCH_CLIENT},
    syntax::PostgresSyntax,
    url::Address,
};
use super::{
    Conn, Engine, OpenError, Options, Purpose, Result, backend, backend::Backend, doctor::Findings, reply::answered,
};
use crate::domain::{invalid, time::Period};

const ENGINE: Engine = Engine {
    name: "PostgreSQL",
    syntax: &PostgresSyntax,
    user_sql: &user_sql::USER_SQL,
    catalogue: &PostgresCatalogue,
    migrations: &PostgresMigrations,
    raw_tables: &PostgresTables,
    is_shared: true,
    has_returning: true,
    has_correlated_tables: true,
    locks_gaps: false,
    limits_key_length: true,
    default_transaction_time: Duration::from_secs(5),
};

pub struct Postgres {
    pool: Arc<Pool>,
    settings: Arc<Settings>,
    /// A [`pooler`] hands its connections to other clients between transactions.
    is_pooled: bool,
}

impl Postgres {
    pub async fn open(url: &str, options: &Options) -> Result<Self, OpenError> {
        let mut address = Address::parse(url)?;
        address.config.application_name("tickhost");
        let first = answered(Connection::open(&address)).await?;
        check_server(&first).await?;
        let is_pooled = answered(pooler::shares_connections(&first, &address)).await?;
        let watching = format!("SELECT 1; SET LOCAL {WATCH_CLIENT}");
        let can_watch_client = answered(first.client.batch_execute(&watching)).await.is_ok();
        first.close().await;

        let settings = Settings::new(&address, options.limits, can_watch_client);
        let setup = if is_pooled { String::new() } else { settings.common(false) };
        let pool = Pool::new(address, setup, options.connections);
        Ok(Self { pool, settings: Arc::new(settings), is_pooled })
    }
}

#[async_trait]
impl Backend for Postgres {
    fn engine(&self) -> &'static Engine {
        &ENGINE
    }

    async fn connect(&self, purpose: Option<Purpose>) -> Result<Box<dyn backend::Connection>> {
        let connection = answered(self.pool.get()).await?;
        Ok(Box::new(Link::new(connection, Arc::clone(&self.settings), self.is_pooled, purpose)))
    }

    async fn listen(&self, statements: &Counter, wake: &(dyn Fn() + Sync)) {
        if self.is_pooled {
            wake_up::poll(wake).await
        } else {
            wake_up::listen(&self.pool.address, statements, wake).await
        }
    }

    async fn describe(&self, conn: &mut Conn) -> Result<String> {
        doctor::describe(conn).await
    }

    async fn examine(&self, conn: &mut Conn, old: Period, findings: &mut Findings) -> Result<()> {
        doctor::check_role(conn, findings).await?;
        doctor::check_pooler(self.is_pooled, findings);
        doctor::check_vacuum(conn, old, findings).await
    }

    fn has_own_sessions(&self) -> bool {
        !self.is_pooled
    }

    fn has_overdue_transactions(&self) -> Expr {
        watchdog::is_needed()
    }

    async fn end_overdue_transactions(&self, conn: &mut Conn) -> Result<u64> {
        watchdog::terminate(conn).await
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

async fn check_server(connection: &Connection) -> Result<(), OpenError> {
    let ask = "SELECT CAST(current_setting('server_version_num') AS integer), current_setting('server_encoding')";
    let server = answered(connection.client.query_typed_one(ask, &[])).await?;
    match (server.get::<_, i32>(0), server.get::<_, &str>(1)) {
        (..140_000, _) => Err(invalid!("PostgreSQL 14 or later is needed").into()),
        (_, "UTF8") => Ok(()),
        (_, encoding) => Err(OpenError::from(invalid!(
            "its encoding is {encoding}, which cannot hold all that events and plugins may say: Tickhost needs UTF8"
        ))),
    }
}
