//! PostgreSQL: its connections, transactions and wake-ups.

mod bell;
mod connection;
mod error;
mod link;
mod passfile;
mod pool;
mod pooler;
mod settings;
mod tls;
mod url;
mod wire;

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::counter::Counter;

pub use self::{bell::CHANNEL, link::Link};
use self::{
    connection::Connection,
    pool::Pool,
    settings::{Settings, WATCH_CLIENT},
    url::Address,
};
use super::{OpenError, Purpose, Result, reply::answered};
use crate::config::Limits;

pub struct Postgres {
    pool: Arc<Pool>,
    settings: Arc<Settings>,
    /// See [`pooler`].
    pub pooled: bool,
}

impl Postgres {
    pub async fn open(url: &str, connections: u32, limits: Limits) -> Result<Self, OpenError> {
        let mut address = Address::parse(url)?;
        address.config.application_name("tickhost");
        let first = answered(Connection::open(&address)).await?;
        check_server(&first).await?;
        let pooled = answered(pooler::shares_connections(&first, &address)).await?;
        let watching = format!("SELECT 1; SET LOCAL {WATCH_CLIENT}");
        let can_watch_client = answered(first.client.batch_execute(&watching)).await.is_ok();
        first.close().await;

        let settings = Settings::new(&address, limits, can_watch_client);
        let setup = if pooled { String::new() } else { settings.common(false) };
        Ok(Self { pool: Pool::new(address, setup, connections), settings: Arc::new(settings), pooled })
    }

    /// A connection for reading, or for a transaction that has this purpose.
    pub async fn link(&self, purpose: Option<Purpose>) -> Result<Link> {
        Ok(Link::new(answered(self.pool.get()).await?, Arc::clone(&self.settings), self.pooled, purpose))
    }

    pub fn statement_time(&self, purpose: Purpose) -> Duration {
        self.settings.statement_time(purpose)
    }

    pub async fn listen(&self, statements: &Counter, hint: impl Fn()) {
        if self.pooled { bell::poll(hint).await } else { bell::listen(&self.pool.address, statements, hint).await }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

async fn check_server(connection: &Connection) -> Result<(), OpenError> {
    let ask = "SELECT CAST(current_setting('server_version_num') AS integer), current_setting('server_encoding')";
    let server = answered(connection.client.query_typed_one(ask, &[])).await?;
    match (server.get::<_, i32>(0), server.get::<_, &str>(1)) {
        (..140_000, _) => Err(OpenError::TooOld),
        (_, "UTF8") => Ok(()),
        (_, encoding) => Err(OpenError::Encoding(encoding.to_owned())),
    }
}
