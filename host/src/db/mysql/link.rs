//! A connection while a caller has it.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, MySqlPool, pool::PoolConnection};
use tokio::time::{Instant, sleep};

use super::{ENGINE, MySql, error, error::sort, server::Server, text, timestamp, wire};
use crate::{
    db::{
        Error, Purpose, Result,
        backend::Connection,
        migration,
        reply::{Reply, answered, no_reply},
        sql::Query,
    },
    domain::time::{Timestamp, zone::Zone},
};

/// How long after the server's own limit a connection counts as gone silent.
const SILENCE: Duration = Duration::from_secs(5);
/// The limit on a claim's statements, and the least on the pauses in a transaction.
const OWN_TIME: Duration = Duration::from_secs(5);
/// How long a statement that locks the application's rows is tried again.
const GIVING_WAY: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// The server's own wait for an idle connection: eight hours.
const IDLE_SECONDS: u32 = 28_800;

pub struct Link {
    conn: PoolConnection<sqlx::MySql>,
    pool: MySqlPool,
    server: Server,
    /// The server's number for the connection, which is known once a transaction has begun.
    id: Option<i64>,
    statement_time: Duration,
    read_time: Duration,
    /// How long a transaction may pause before the server takes its host for frozen.
    idle_time: Duration,
    /// The transaction has a zone of its own.
    has_zone: bool,
}

impl Link {
    pub fn new(mut conn: PoolConnection<sqlx::MySql>, database: &MySql, purpose: Option<Purpose>) -> Self {
        let read_time = database.limits.read_time.duration();
        let transaction_time = ENGINE.transaction_time(&database.limits);
        let statement_time = match purpose {
            None | Some(Purpose::Intake | Purpose::Bookkeeping) => read_time,
            Some(Purpose::Run | Purpose::Standalone) => transaction_time,
            Some(Purpose::Claim) => OWN_TIME,
            Some(Purpose::Migration) => migration::TIME_LIMIT,
        };
        // A migration's lock belongs to its session, and must last until after its commit.
        if matches!(purpose, Some(Purpose::Migration | Purpose::Standalone)) {
            conn.close_on_drop();
        }
        let idle_time = transaction_time.max(OWN_TIME);
        Self {
            conn,
            pool: database.pool.clone(),
            server: database.server,
            id: None,
            statement_time,
            read_time,
            idle_time,
            has_zone: false,
        }
    }

    /// Ends the transaction, and the settings that were for it.
    async fn end(&mut self, command: &str) -> Result<()> {
        let time_limit = self.server.time_limit(self.read_time);
        let zone = if self.has_zone { ", time_zone = @tickhost_usual_zone" } else { "" };
        self.command(&format!(
            "{command};
             SET autocommit = 1, innodb_lock_wait_timeout = 1, wait_timeout = {IDLE_SECONDS}, {time_limit}{zone}"
        ))
        .await
    }

    fn check_length(&self, text: &str) -> Result<()> {
        if text.len() >= self.server.max_packet {
            return Err(Error::Other(format!(
                "a statement of {} bytes is longer than the server's max_allowed_packet of {}: raise that",
                text.len(),
                self.server.max_packet
            )));
        }
        Ok(())
    }
}

#[async_trait]
impl Connection for Link {
    fn begin_command(&mut self, purpose: Purpose) -> String {
        let lock_seconds = match purpose {
            // It waits only for other hosts, which take turns on rows.
            Purpose::Bookkeeping => 10,
            Purpose::Claim | Purpose::Migration => 1,
            Purpose::Run | Purpose::Intake => self.server.least_lock_seconds(),
            Purpose::Standalone => return "SELECT connection_id()".into(),
        };
        // A deadlock ends the transaction, and a later statement must not then commit by itself.
        format!(
            "SET autocommit = 0, innodb_lock_wait_timeout = {lock_seconds}, wait_timeout = {}, {};
             START TRANSACTION; SELECT connection_id()",
            self.idle_time.as_secs_f64().ceil(),
            self.server.time_limit(self.statement_time),
        )
    }

    fn limit_command(&mut self, each: Duration, _whole: Duration) -> Option<String> {
        self.statement_time = each;
        Some(format!("SET {}", self.server.time_limit(each)))
    }

    /// Many servers have no zone tables.
    fn zone_command(&mut self, zone: &Zone, at: Timestamp) -> Option<String> {
        let keep_usual = if self.has_zone { "" } else { "@tickhost_usual_zone = @@time_zone," };
        self.has_zone = true;
        Some(format!("SET {keep_usual} time_zone = '{}'", zone.offset(at)))
    }

    fn answer_time(&self) -> Duration {
        self.statement_time + SILENCE
    }

    fn timed_out(&self) -> Error {
        no_reply(self.answer_time())
    }

    async fn command(&mut self, text: &str) -> Result<()> {
        // The server refuses an empty statement.
        if text.trim_matches(|c: char| c.is_whitespace() || c == ';').is_empty() {
            return Ok(());
        }
        let mut reply = Reply::whole();
        self.check_length(text)?;
        wire::send(&mut self.conn, text, &mut reply).await.map_err(sort)?;
        // The first command of a transaction is the one that begins it.
        if self.id.is_none() {
            self.id = reply.rows.pop().and_then(|mut row| row.take().ok());
        }
        Ok(())
    }

    /// The wait for one of the application's rows takes place here, and not in the server. There it could close a
    /// deadlock, whose victim would be the smaller transaction: most often the application's.
    async fn send(&mut self, query: Query, mut reply: Reply) -> Result<Reply> {
        let text = self.server.adapt(query.text);
        self.check_length(&text)?;
        let began = Instant::now();
        loop {
            match timestamp::send(&mut self.conn, &text, &mut reply).await {
                Err(error) if self.server.has_met_lock(&error) && began.elapsed() < GIVING_WAY => reply.clear(),
                ended => return ended.map(|()| reply).map_err(sort),
            }
            sleep(FIRST_PAUSE + began.elapsed() / 10).await;
        }
    }

    async fn prepare(&mut self, query: Query) -> Result<()> {
        let prepare = format!("PREPARE checked FROM {}; DEALLOCATE PREPARE checked", text::literal(&query.text));
        match wire::send(&mut self.conn, &prepare, &mut Reply::whole()).await {
            // The server says this only of a statement that it could read.
            Err(error) if error::number(&error) == Some(error::NOT_PREPARABLE) => Ok(()),
            ended => ended.map_err(error::whole),
        }
    }

    /// No constraint waits for the commit here.
    async fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.end("COMMIT").await
    }

    async fn abandon(mut self: Box<Self>, is_busy: bool) {
        if !is_busy && answered(self.end("ROLLBACK")).await.is_ok() {
            return;
        }
        drop(self.conn.detach());
        // The server notices a closed socket only once the statement has ended.
        if let Some(id) = self.id {
            let kill = async {
                let mut other = self.pool.connect_options().connect().await?;
                other.execute(AssertSqlSafe(format!("KILL {id}"))).await?;
                other.close().await
            };
            let _ = answered(async { kill.await.map_err(sort) }).await;
        }
    }
}
