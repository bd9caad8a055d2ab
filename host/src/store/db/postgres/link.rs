//! A connection while a caller has it, with the settings of its transaction.

use std::{sync::Arc, time::Duration};

use futures_util::future::join;
use tokio::time::Instant;

use super::{
    pool::Pooled,
    settings::{Settings, Tuning},
};
use crate::store::db::{
    Purpose, Result,
    reply::{Reply, answered},
    sql::{Query, Target},
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;";
/// A transaction that waits looks for a deadlock after a second, and is the victim if it finds one.
/// So once one waits for a run, that run must itself be waiting as briefly as can be.
const GIVE_WAY: &str = "SELECT set_config('lock_timeout', '1ms', true) FROM pg_locks
                        WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)) LIMIT 1;";
const GIVE_WAY_EVERY: Duration = Duration::from_millis(250);

pub struct Link {
    conn: Pooled,
    settings: Arc<Settings>,
    is_behind_pooler: bool,
    /// Empty outside a transaction.
    purpose: Option<Purpose>,
    tuning: Option<Tuning>,
    /// The application's deferred triggers may run at the commit.
    has_run_application: bool,
    /// When it last looked whether it is in someone's way.
    looked_at: Instant,
}

impl Link {
    pub(super) fn new(conn: Pooled, settings: Arc<Settings>, is_behind_pooler: bool, purpose: Option<Purpose>) -> Self {
        let looked_at = Instant::now();
        Self { conn, settings, is_behind_pooler, purpose, tuning: None, has_run_application: false, looked_at }
    }

    /// Every setting is local to the transaction, so that none can leak through a pooler.
    pub fn begin_command(&mut self, purpose: Purpose) -> String {
        let common = if self.is_behind_pooler { self.settings.common(true) } else { String::new() };
        format!("{BEGIN} {common} {} {}", self.settings.time_limits(purpose), self.tune(Target::Host))
    }

    /// Runs SQL that may set off the application's deferred triggers, such as `COMMIT`.
    pub async fn conclude(&mut self, text: &str) -> Result<()> {
        let prelude = if self.has_run_application { self.prelude(Target::Application) } else { String::new() };
        self.command(&(prelude + text)).await
    }

    pub async fn command(&mut self, text: &str) -> Result<()> {
        Ok(self.conn.client.batch_execute(text).await?)
    }

    pub async fn limit_statements(&mut self, each: Duration, whole: Duration) -> Result<()> {
        self.command(&self.settings.limit_statements(each, whole)).await
    }

    pub(in crate::store::db) async fn send(&mut self, query: Query, reply: Reply) -> Result<Reply> {
        // Behind a pooler, a read needs a transaction of its own for its settings.
        let is_wrapped = self.is_behind_pooler && self.purpose.is_none();
        let prelude =
            if is_wrapped { format!("{BEGIN} {}", self.settings.common(true)) } else { self.prelude(query.target) };
        let keep = query.is_point && !self.is_behind_pooler;
        let statement = self.conn.send(query, keep, reply);
        if prelude.is_empty() {
            return Ok(statement.await?);
        }
        // Both travel in one round trip, in this order.
        let (prepared, reply) = join(self.conn.client.batch_execute(&prelude), statement).await;
        let ended = if is_wrapped { self.command("ROLLBACK").await } else { Ok(()) };
        let reply = prepared.and(reply)?;
        ended.map(|()| reply)
    }

    /// The SQL that must go before a statement of the transaction. Most often there is none.
    fn prelude(&mut self, target: Target) -> String {
        let mut sql = self.tune(target);
        self.has_run_application |= target == Target::Application;
        if matches!(self.purpose, Some(Purpose::Run | Purpose::Intake)) && self.looked_at.elapsed() > GIVE_WAY_EVERY {
            self.looked_at = Instant::now();
            sql += GIVE_WAY;
        }
        sql
    }

    fn tune(&mut self, target: Target) -> String {
        let Some(purpose) = self.purpose else { return String::new() };
        let wanted = Tuning::of(purpose, target);
        wanted.change_from(self.tuning.replace(wanted), purpose)
    }

    /// Closing the connection is what ends a statement that is under way.
    pub async fn abandon(mut self, busy: bool) {
        if busy || answered(self.command("ROLLBACK")).await.is_err() {
            self.conn.discard();
        }
    }

    pub fn distrust(&self) {
        self.conn.distrust();
    }
}
