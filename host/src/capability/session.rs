//! What the imports remember about one run.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use super::{DryRunState, Fault, counts::Counts, http::Calls};
use crate::{
    config::Limits,
    db::{self, Conn},
    domain::{invalid, require, task::Task, time::Timestamp},
    run::{Abort, BoundPlugin, RunTransaction},
    tables::Merged,
};

pub struct Session {
    pub tx: RunTransaction,
    pub dry_run: Option<DryRunState>,
    /// The tasks that the guest is working on.
    pub(super) given: Range<usize>,
    pub(super) calls: Calls,
    pub(super) counts: Counts,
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
            calls: Calls::default(),
            counts: Counts::default(),
            function_time: HashMap::new(),
            writes: 0,
        }
    }

    /// Notes that the guest is about to be given these tasks.
    pub async fn give(&mut self, tasks: Range<usize>) -> Result<(), Abort> {
        self.given = tasks.clone();
        self.tx.lock_rows(tasks).await
    }

    /// Whether the guest is waiting for another system's answer.
    pub fn awaits_answer(&self) -> bool {
        !self.calls.are_answered()
    }

    /// The number of calls that may have changed something.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// Whether the run has moved or cancelled the timer that this task is.
    pub fn has_replaced(&self, task: &Task) -> bool {
        task.key.as_deref().is_some_and(|key| self.tx.follow_ups.touches_timer(self.tx.run.trigger.id, key))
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

    /// The plugin, for a call on the application's tables or functions.
    pub(super) fn use_tables(&mut self) -> Arc<BoundPlugin> {
        self.tx.has_used_tables = true;
        Arc::clone(&self.tx.plugin)
    }

    pub(super) fn note_write(&mut self) {
        self.writes += 1;
    }

    /// The transaction, for a call that takes locks.
    pub(super) async fn locker(&mut self) -> Result<&mut Conn, Fault> {
        require!(self.calls.are_answered(), "a run cannot write or lock while it waits for an HTTP answer");
        Ok(self.tx.conn().await?)
    }

    /// The transaction, for a write.
    pub(super) async fn writer(&mut self) -> Result<&mut Conn, Fault> {
        self.note_write();
        self.locker().await
    }

    /// Whether a write that returns nothing may wait for those of the next tasks. If it then fails,
    /// the run is split, and a task that runs first is told at the call.
    pub(super) fn may_postpone(&self) -> bool {
        let is_watched = self.dry_run.is_some() || self.counts.are_wanted;
        self.given.start > 0 && self.tx.is_open() && self.tx.error().is_none() && !is_watched
    }

    pub(super) async fn postpone(&mut self, write: Merged) -> db::Result<()> {
        self.note_write();
        self.tx.postpone(write).await?;
        self.counts.note(None);
        Ok(())
    }

    /// Checks that the run may make a checkpoint, and makes it.
    pub(super) async fn checkpoint(&mut self, cursor: &str, log: &str) -> Result<(), Fault> {
        if let Some(dry_run) = &mut self.dry_run {
            dry_run.met_checkpoint = true;
            return Err(Abort::DryRunCheckpoint.into());
        }
        let tasks = Arc::clone(&self.tx.run.tasks);
        let [task] = &tasks[..] else { return Err(Abort::NeedsOwnRun.into()) };
        require!(!self.has_replaced(task), "a timer may move or cancel itself only after its last checkpoint");
        self.writer().await?;
        match self.give(0..1).await {
            // The row is locked, so it is the guest that has changed it.
            Err(Abort::Stale(_)) => {
                return Err(invalid!("a deadline's row may change only after the last checkpoint").into());
            }
            checked => checked?,
        }

        self.tx.checkpoint(task, cursor, log).await?;
        self.calls.made = 0;
        self.function_time.clear();
        Ok(self.give(0..1).await?)
    }
}
