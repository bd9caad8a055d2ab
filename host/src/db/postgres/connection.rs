//! One connection to PostgreSQL.
//!
//! The driver is tokio-postgres. sqlx's own sets each connection's `TimeZone` and `DateStyle` beyond
//! recall, and the application's defaults and SQL triggers would then work in another zone for a plugin.

use std::{
    collections::HashMap,
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
};

use futures_util::TryStreamExt;
use tokio::{sync::watch, task::JoinHandle};
use tokio_postgres::{AsyncMessage, Client, Error, RowStream, Statement, config::SslMode, error::SqlState};

use super::{url::Address, wire, wire::Parameter};
use crate::db::{reply::Reply, sql::Query};

const MAX_PREPARED: usize = 256;
/// The driver's buffers grow to the longest statement or row, and never shrink.
const LONG_MESSAGE: usize = 2 << 20;

/// Dropping a connection closes the socket at once, which also ends a statement that is under way.
pub struct Connection {
    pub client: Client,
    /// Changes at each notification, and closes with the connection.
    pub notified: watch::Receiver<()>,
    prepared: parking_lot::Mutex<HashMap<String, Statement>>,
    is_bloated: AtomicBool,
    driver: AbortOnDrop,
}

struct AbortOnDrop(JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self, Error> {
        let Address { config, tls, .. } = address;
        let (client, mut socket) = match config.connect(tls.connector.clone()).await {
            Err(refusal)
                if tls.is_second_choice && refusal.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) =>
            {
                config.clone().ssl_mode(SslMode::Prefer).connect(tls.connector.clone()).await?
            }
            connected => connected?,
        };
        let (notify, notified) = watch::channel(());
        let driver = tokio::spawn(async move {
            // Notices are left out of the log, because the application's may quote its rows.
            while let Some(message) = poll_fn(|context| socket.poll_message(context)).await {
                match message {
                    Ok(AsyncMessage::Notification(_)) => notify.send_replace(()),
                    Ok(_) => {}
                    Err(error) => return tracing::debug!(?error, "a connection has ended"),
                }
            }
        });
        Ok(Self {
            client,
            notified,
            prepared: Default::default(),
            is_bloated: false.into(),
            driver: AbortOnDrop(driver),
        })
    }

    /// Runs a statement. With `keep`, it stays prepared. Otherwise the server plans it for these very values.
    pub async fn send(&self, query: Query, keep: bool, mut reply: Reply) -> Result<Reply, Error> {
        self.note_message(query.bytes());
        let mut rows = pin!(self.start(query, keep).await?);
        while reply.has_room()
            && let Some(row) = rows.try_next().await?
        {
            self.note_message(row.raw_size_bytes());
            reply.push(|| wire::values(&row))?;
        }
        reply.affected = rows.rows_affected().unwrap_or_default();
        Ok(reply)
    }

    pub async fn prepare(&self, query: Query) -> Result<(), Error> {
        let types: Vec<_> = query.values.iter().map(wire::type_of).collect();
        self.client.prepare_typed(&query.text, &types).await.map(drop)
    }

    fn note_message(&self, bytes: usize) {
        if bytes > LONG_MESSAGE {
            self.is_bloated.store(true, Ordering::Relaxed);
        }
    }

    /// Whether the connection holds memory that only closing it gives back.
    pub fn is_bloated(&self) -> bool {
        self.is_bloated.load(Ordering::Relaxed)
    }

    async fn start(&self, Query { text, values, .. }: Query, keep: bool) -> Result<RowStream, Error> {
        let types = values.iter().map(wire::type_of);
        let parameters = values.iter().map(Parameter);
        if !keep {
            return self.client.query_typed_raw(&text, parameters.zip(types).collect::<Vec<_>>()).await;
        }
        let known = self.prepared.lock().get(&text).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => {
                let statement = self.client.prepare_typed(&text, &types.collect::<Vec<_>>()).await?;
                self.remember(text, statement.clone());
                statement
            }
        };
        self.client.query_raw(&statement, parameters.collect::<Vec<_>>()).await
    }

    fn remember(&self, text: String, statement: Statement) {
        let mut prepared = self.prepared.lock();
        if prepared.len() == MAX_PREPARED {
            prepared.clear();
        }
        prepared.insert(text, statement);
    }

    /// Tells the server before closing the socket, so that the server logs no lost client.
    pub async fn close(self) {
        let Self { client, mut driver, .. } = self;
        drop(client);
        let _ = (&mut driver.0).await;
    }
}
