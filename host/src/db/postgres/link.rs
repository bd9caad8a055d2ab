//! A connection while a caller has it, with the settings of its transaction.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join;
use tokio::time::Instant;

use super::{
    pool::Pooled,
    settings,
    settings::{Settings, Tuning},
};
use crate::{
    db::{
        Error, Purpose, Result,
        backend::Connection,
        reply::{Reply, answered, no_reply},
        sql::{Query, Target},
    },
    domain::time::{Timestamp, zone::Zone},
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;";
/// A transaction that waits looks for a deadlock after a second, and is the victim if it finds one.
/// So once one waits for a run, that run must itself be waiting as briefly as can be.
const GIVE_WAY: &str = "SELECT set_config('lock_timeout', '1ms', true) FROM pg_locks
                        WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)) LIMIT 1;";
const GIVE_WAY_EVERY: Duration = Duration::from_millis(250);

/// How long after the server's own limit a connection counts as gone silent.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Link {
    conn: Pooled,
    settings: Arc<Settings>,
    is_behind_pooler: bool,
    /// The purpose of the open transaction, if there is one.
    purpose: Option<Purpose>,
    tuning: Option<Tuning>,
    /// The application's deferred SQL triggers may run at the commit.
    has_run_application: bool,
    /// When the transaction last looked whether it is in someone's way.
    looked_at: Instant,
    /// The server's limit on each statement.
    statement_time: Duration,
}

impl Link {
    pub(super) fn new(conn: Pooled, settings: Arc<Settings>, is_behind_pooler: bool, purpose: Option<Purpose>) -> Self {
        let statement_time = purpose.map_or(settings.read_time(), |purpose| settings.statement_time(purpose));
        Self {
            conn,
            settings,
            is_behind_pooler,
            purpose,
            tuning: None,
            has_run_application: false,
            looked_at: Instant::now(),
            statement_time,
        }
    }

    fn is_standalone(&self) -> bool {
        self.purpose == Some(Purpose::Standalone)
    }

    /// How long a setting lasts.
    fn scope(&self) -> &'static str {
        if self.is_standalone() { "SESSION" } else { "LOCAL" }
    }

    /// Runs SQL that may set off the application's deferred SQL triggers, such as `COMMIT`.
    async fn conclude(&mut self, text: &str) -> Result<()> {
        let prelude = if self.has_run_application { self.prelude(Target::Application) } else { String::new() };
        self.command(&(prelude + text)).await
    }

    /// The SQL that must go before a statement of the transaction. Most often there is none.
    fn prelude(&mut self, target: Target) -> String {
        let mut sql = self.tune(target);
        self.has_run_application |= target == Target::Application;
        let gives_way = matches!(self.purpose, Some(Purpose::Run | Purpose::Intake));
        if gives_way && self.looked_at.elapsed() > GIVE_WAY_EVERY {
            self.looked_at = Instant::now();
            sql += GIVE_WAY;
        }
        sql
    }

    fn tune(&mut self, target: Target) -> String {
        let Some(purpose) = self.purpose else { return String::new() };
        let wanted = Tuning::of(purpose, target);
        let before = self.tuning.replace(wanted);
        wanted.change_from(before, purpose)
    }
}

#[async_trait]
impl Connection for Link {
    /// Every setting is local to the transaction, so that none can leak through a pooler.
    fn begin_command(&mut self, purpose: Purpose) -> String {
        if self.is_standalone() {
            return String::new();
        }
        let common = if self.is_behind_pooler { self.settings.common(true) } else { String::new() };
        let time_limits = self.settings.time_limits(purpose);
        let tuning = self.tune(Target::Host);
        format!("{BEGIN} {common} {time_limits} {tuning}")
    }

    fn limit_command(&mut self, each: Duration, whole: Duration) -> Option<String> {
        self.statement_time = each;
        Some(self.settings.limit_statements(self.scope(), each, whole))
    }

    fn zone_command(&mut self, zone: &Zone, _: Timestamp) -> Option<String> {
        Some(format!("SET {} TimeZone = {}", self.scope(), settings::literal(zone.name())))
    }

    fn answer_time(&self) -> Duration {
        self.statement_time + SILENCE
    }

    fn timed_out(&self) -> Error {
        no_reply(self.answer_time())
    }

    async fn command(&mut self, text: &str) -> Result<()> {
        Ok(self.conn.client.batch_execute(text).await?)
    }

    async fn send(&mut self, query: Query, reply: Reply) -> Result<Reply> {
        if self.is_standalone() {
            // Such a statement holds up nobody while it waits, and would leave an invalid index if it gave way.
            if query.text.to_lowercase().contains("concurrently") {
                self.command("SET lock_timeout = 0").await?;
            }
            return Ok(self.conn.send(query, false, reply).await?);
        }
        // Behind a pooler, a read needs a transaction of its own for its settings.
        let is_wrapped = self.is_behind_pooler && self.purpose.is_none();
        let prelude =
            if is_wrapped { format!("{BEGIN} {}", self.settings.common(true)) } else { self.prelude(query.target) };
        let keep = query.is_point && !self.is_behind_pooler;
        let statement = self.conn.send(query, keep, reply);
        if prelude.is_empty() {
            return Ok(statement.await?);
        }
        // The prelude and the statement travel in one round trip, in this order.
        let (prepared, reply) = join(self.conn.client.batch_execute(&prelude), statement).await;
        let ended = if is_wrapped { self.command("ROLLBACK").await } else { Ok(()) };
        let reply = prepared.and(reply)?;
        ended.map(|()| reply)
    }

    async fn prepare(&mut self, query: Query) -> Result<()> {
        // A pooler lets a prepared statement be closed again only within its transaction.
        let is_wrapped = self.is_behind_pooler && self.purpose.is_none();
        if is_wrapped {
            self.command(&format!("{BEGIN} {}", self.settings.common(true))).await?;
        }
        let prepared = self.conn.prepare(query).await;
        if is_wrapped {
            self.command("ROLLBACK").await?;
        }
        prepared.map_err(super::error::whole)
    }

    async fn check_deferred(&mut self) -> Result<()> {
        self.conclude("SET CONSTRAINTS ALL IMMEDIATE").await
    }

    async fn commit(&mut self) -> Result<()> {
        self.conclude("COMMIT").await
    }

    /// Closing the connection is what ends a statement that is under way.
    async fn abandon(mut self: Box<Self>, is_busy: bool) {
        if is_busy || self.is_standalone() || answered(self.command("ROLLBACK")).await.is_err() {
            self.conn.discard();
        }
    }

    fn distrust(&self) {
        self.conn.distrust();
    }
}
