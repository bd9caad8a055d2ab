//! What the imports remember about one run.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use super::{DryRunState, ImportError, http::HttpCalls, row_counts::RowCounts};
use crate::{
    config::Limits,
    db,
    db::Conn,
    domain::{invalid, require, task::Task, time::Timestamp},
    run::{Abort, BoundPlugin, RunTransaction},
    tables::Merged,
};

pub struct Session {
    pub tx: RunTransaction,
    pub dry_run: Option<DryRunState>,
    /// The tasks that the guest is working on.
    pub(super) given: Range<usize>,
    pub(super) http_calls: HttpCalls,
    pub(super) row_counts: RowCounts,
    /// How long each function has taken since the last checkpoint.
    pub(super) function_time: HashMap<String, Duration>,
    writes: u64,
}

impl Session {
    pub fn new(tx: RunTransaction, dry_run: Option<DryRunState>) -> Self {
        Self {
            tx,
            dry_run,
            given: 0..0,
            http_calls: HttpCalls::default(),
            row_counts: RowCounts::default(),
            function_time: HashMap::new(),
            writes: 0,
        }
    }

    /// Notes that the guest is about to be given these tasks.
    pub async fn start_tasks(&mut self, tasks: Range<usize>) -> Result<(), Abort> {
        self.given = tasks.clone();
        self.tx.lock_rows(tasks).await
    }

    /// Whether the guest is waiting for another system's answer.
    pub fn awaits_http_answer(&self) -> bool {
        !self.http_calls.are_answered()
    }

    /// The number of calls that may have changed something.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// Whether the run has moved or cancelled the timer that this task is.
    pub fn has_replaced(&self, task: &Task) -> bool {
        let trigger = self.tx.run.trigger.id;
        task.key.as_deref().is_some_and(|key| self.tx.follow_ups.touches_timer(trigger, key))
    }

    pub(super) fn now(&self) -> Timestamp {
        self.tx.run.clock.now()
    }

    pub(super) fn limits(&self) -> &Limits {
        self.tx.db.limits()
    }

    /// The task that the guest is working on, or the first of its batch.
    pub(super) fn task(&self) -> &Task {
        &self.tx.run.tasks[self.given.start]
    }

    /// Whether no other task has run before the guest's present one in this run.
    pub(super) fn is_first_task(&self) -> bool {
        self.given.start == 0
    }

    /// Notes a call on the application's tables or functions, and returns the plugin, which has their schema.
    pub(super) fn use_tables(&mut self) -> Arc<BoundPlugin> {
        self.tx.has_used_tables = true;
        Arc::clone(&self.tx.plugin)
    }

    pub(super) fn note_write(&mut self) {
        self.writes += 1;
    }

    /// The transaction's connection, for a call that takes locks.
    pub(super) async fn conn_for_lock(&mut self) -> Result<&mut Conn, ImportError> {
        require!(self.http_calls.are_answered(), "a run cannot write or lock while it waits for an HTTP answer");
        Ok(self.tx.conn().await?)
    }

    /// The transaction's connection, for a call that counts as a write.
    pub(super) async fn conn_for_write(&mut self) -> Result<&mut Conn, ImportError> {
        self.note_write();
        self.conn_for_lock().await
    }

    /// Whether a write that returns nothing may wait for those of the next tasks. If it then fails,
    /// the run is split, and a task that runs first is told at the call.
    pub(super) fn may_postpone(&self) -> bool {
        let needs_each_result = self.dry_run.is_some() || self.row_counts.are_wanted;
        let is_tx_usable = self.tx.is_open() && self.tx.error().is_none();
        !self.is_first_task() && is_tx_usable && !needs_each_result
    }

    pub(super) async fn postpone(&mut self, write: Merged) -> db::Result<()> {
        self.note_write();
        self.tx.postpone(write).await?;
        self.row_counts.note(None);
        Ok(())
    }

    /// Checks that the run may make a checkpoint, and makes it.
    pub(super) async fn checkpoint(&mut self, cursor: &str, log: &str) -> Result<(), ImportError> {
        if let Some(dry_run) = &mut self.dry_run {
            dry_run.met_checkpoint = true;
            return Err(Abort::DryRunCheckpoint.into());
        }
        let tasks = Arc::clone(&self.tx.run.tasks);
        let [task] = &tasks[..] else { return Err(Abort::NeedsOwnRun.into()) };
        require!(!self.has_replaced(task), "a timer may move or cancel itself only after its last checkpoint");
        self.conn_for_write().await?;
        // Starting the task again checks that a deadline's row is still as the guest was given it.
        match self.start_tasks(0..1).await {
            // The row is locked, so it is the guest that has changed it.
            Err(Abort::Stale(_)) => {
                return Err(invalid!("a deadline's row may change only after the last checkpoint").into());
            }
            checked => checked?,
        }

        self.tx.checkpoint(task, Some(cursor), log).await?;
        self.http_calls.made = 0;
        self.function_time.clear();
        Ok(self.start_tasks(0..1).await?)
    }
}
