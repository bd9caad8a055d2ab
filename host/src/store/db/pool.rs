//! PostgreSQL's connections. sqlx's own pool tests each one as it comes back, which costs a round
//! trip and has no deadline, so that every connection which went silent would be lost for good.

use std::time::{Duration, Instant};

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::time::timeout;

/// A connection that was in use a moment ago is not worth a round trip to test.
const TRUSTED: Duration = Duration::from_secs(1);
const PING_TIME: Duration = Duration::from_secs(2);
const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// A server's process grows with its caches.
const LONGEST_LIFE: Duration = Duration::from_secs(1800);

pub type Pooled = Object<Connector>;

pub struct Pool(managed::Pool<Connector>);

pub struct Connector {
    options: PgConnectOptions,
    setup: String,
    last_failure: Mutex<Instant>,
}

impl Pool {
    /// `setup` is run on each new connection.
    pub fn new(options: PgConnectOptions, setup: String, size: u32) -> Self {
        let connector = Connector { options, setup, last_failure: Mutex::new(Instant::now()) };
        let pool = managed::Pool::builder(connector).max_size(size as usize).queue_mode(QueueMode::Lifo).build();
        Self(pool.expect("it has no time-outs, which would need a runtime"))
    }

    pub fn options(&self) -> &PgConnectOptions {
        &self.0.manager().options
    }

    pub async fn get(&self) -> sqlx::Result<Pooled> {
        self.0.retain(|_, metrics| metrics.last_used() < LONGEST_IDLE && metrics.age() < LONGEST_LIFE);
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => sqlx::Error::PoolClosed,
        })
    }

    pub async fn close(&self) {
        for conn in self.0.retain(|_, _| false).removed {
            let _ = conn.close().await;
        }
        self.0.close();
    }
}

/// What has ended one connection has usually ended all, and finding that out can take seconds for each.
pub fn distrust(conn: &Pooled) {
    if let Some(pool) = Object::pool(conn) {
        pool.manager().note_failure();
    }
}

impl Connector {
    fn note_failure(&self) {
        *self.last_failure.lock() = Instant::now();
    }
}

impl managed::Manager for Connector {
    type Type = PgConnection;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<PgConnection> {
        let mut conn = PgConnection::connect_with(&self.options).await?;
        conn.execute(AssertSqlSafe(self.setup.clone())).await?;
        Ok(conn)
    }

    async fn recycle(&self, conn: &mut PgConnection, metrics: &Metrics) -> RecycleResult<sqlx::Error> {
        if metrics.created < *self.last_failure.lock() {
            return Err(RecycleError::message("another connection has failed"));
        }
        if metrics.last_used() > TRUSTED && !matches!(timeout(PING_TIME, conn.ping()).await, Ok(Ok(()))) {
            self.note_failure();
            return Err(RecycleError::message("it does not answer"));
        }
        Ok(())
    }
}
