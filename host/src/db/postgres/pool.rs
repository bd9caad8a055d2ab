//! PostgreSQL's connections. When the server has no room for another, callers share those that are open.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};
use tokio_postgres::{Error, error::SqlState};

use super::{connection::Connection, url::Address};

/// A connection that was in use a moment ago is not worth a round trip to test.
const TRUSTED: Duration = Duration::from_secs(1);
const PING_TIME: Duration = Duration::from_secs(2);
const LONGEST_IDLE: Duration = Duration::from_secs(600);
/// A server's process grows with its caches.
const LONGEST_LIFE: Duration = Duration::from_secs(1800);
/// How many connections are kept however long they are idle, because the application may use up the server's others.
const KEPT: usize = 4;
/// How long the server is left alone after it has had no room.
const FULL_FOR: Duration = Duration::from_secs(1);

pub struct Pool {
    pub address: Address,
    /// The SQL that each new connection runs.
    setup: String,
    places: Arc<Semaphore>,
    /// The idle connections, with the last used at the end.
    idle: Mutex<Vec<Entry>>,
    open: Arc<AtomicUsize>,
    /// A connection has come back, or has been closed.
    released: Notify,
    last_failure: Mutex<Instant>,
    full_until: Mutex<Instant>,
}

struct Entry {
    connection: Connection,
    opened_at: Instant,
    used_at: Instant,
    _counted: Counted,
}

/// Counts a connection among the pool's `open` until it is dropped.
struct Counted(Arc<AtomicUsize>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A connection that goes back to its pool when this is dropped.
pub struct Pooled {
    /// The entry is gone only while this is being dropped.
    entry: Option<Entry>,
    pool: Arc<Pool>,
    _place: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(address: Address, setup: String, size: u32) -> Arc<Self> {
        Arc::new(Self {
            address,
            setup,
            places: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::default(),
            open: Arc::default(),
            released: Notify::new(),
            last_failure: Mutex::new(Instant::now()),
            full_until: Mutex::new(Instant::now()),
        })
    }

    pub async fn get(self: &Arc<Self>) -> Result<Pooled, Error> {
        let place = Arc::clone(&self.places).acquire_owned().await.expect("it is never closed");
        let entry = loop {
            if let Some(entry) = self.reuse().await {
                break entry;
            }
            let full_until = *self.full_until.lock();
            if Instant::now() < full_until && self.has_any() {
                let _ = timeout_at(full_until, self.released.notified()).await;
                continue;
            }
            match self.connect().await {
                Err(error) if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) && self.has_any() => {
                    *self.full_until.lock() = Instant::now() + FULL_FOR;
                }
                connected => break connected?,
            }
        };
        Ok(Pooled { entry: Some(entry), pool: Arc::clone(self), _place: place })
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for entry in idle {
            entry.connection.close().await;
        }
    }

    fn has_any(&self) -> bool {
        self.open.load(Ordering::Relaxed) > 0
    }

    async fn connect(&self) -> Result<Entry, Error> {
        let connection = Connection::open(&self.address).await?;
        connection.client.batch_execute(&self.setup).await?;
        self.open.fetch_add(1, Ordering::Relaxed);
        let now = Instant::now();
        Ok(Entry { connection, opened_at: now, used_at: now, _counted: Counted(Arc::clone(&self.open)) })
    }

    async fn reuse(&self) -> Option<Entry> {
        loop {
            let entry = self.take_idle()?;
            if self.is_sound(&entry).await {
                return Some(entry);
            }
        }
    }

    fn take_idle(&self) -> Option<Entry> {
        let mut idle = self.idle.lock();
        if idle.len() > KEPT && idle[0].used_at.elapsed() > LONGEST_IDLE {
            idle.remove(0);
        }
        idle.pop()
    }

    async fn is_sound(&self, Entry { connection, opened_at, used_at, .. }: &Entry) -> bool {
        // While the server has been full of late, an old connection might not be replaced.
        let is_replaceable = self.full_until.lock().elapsed() > LONGEST_LIFE;
        let is_too_old = opened_at.elapsed() > LONGEST_LIFE && is_replaceable;
        let predates_failure = *opened_at < *self.last_failure.lock();
        if connection.client.is_closed() || predates_failure || is_too_old {
            return false;
        }
        if used_at.elapsed() < TRUSTED {
            return true;
        }
        let answers = matches!(timeout(PING_TIME, connection.client.check_connection()).await, Ok(Ok(())));
        if !answers {
            self.note_failure();
        }
        answers
    }

    fn note_failure(&self) {
        *self.last_failure.lock() = Instant::now();
    }
}

impl Pooled {
    /// Keeps the pool from reusing any connection that is open now. What has ended one has usually ended all, and
    /// finding that out can take seconds for each.
    pub fn distrust(&self) {
        self.pool.note_failure();
    }

    /// Closes the connection in place of giving it back.
    pub fn discard(mut self) {
        self.entry = None;
    }
}

impl Deref for Pooled {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.entry.as_ref().expect("it is not being dropped").connection
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        match self.entry.take() {
            Some(entry) if entry.connection.is_bloated() => drop(tokio::spawn(entry.connection.close())),
            Some(entry) => self.pool.idle.lock().push(Entry { used_at: Instant::now(), ..entry }),
            None => {}
        }
        self.pool.released.notify_one();
    }
}
