//! A run's transaction. It opens at its first use, and [`commit`] is the only place where it commits.

mod commit;
mod fence;
mod row_locks;

use std::sync::Arc;

use self::fence::Unfenced;
use super::{Abort, BoundPlugin, FollowUps, Run, stopwatch::Stopwatch};
use crate::{
    db,
    db::{Conn, Db},
    quota::Admitted,
    signals::Signals,
    tables::Merged,
};

pub struct RunTransaction {
    /// The run, with its tasks as the last checkpoint stored them.
    pub run: Run,
    pub plugin: Arc<BoundPlugin>,
    pub db: Db,
    pub stopwatch: Stopwatch,
    pub follow_ups: FollowUps,
    pub admitted: Admitted,
    /// A change to the application's tables matters only to a run that has used them.
    pub has_used_tables: bool,
    signals: Signals,
    open: Option<Unfenced>,
    /// The indexes of the tasks that the guest has been given, and whose rows are still to be locked.
    unlocked: Vec<usize>,
    /// A write that waits for others to merge with. It is sent before any later statement.
    postponed: Option<Merged>,
    /// The first database error, which keeps the run from committing even if the guest carries on.
    error: Option<db::Error>,
}

impl RunTransaction {
    pub fn new(db: Db, signals: Signals, plugin: Arc<BoundPlugin>, run: Run) -> Self {
        let timeout = run.trigger.policy().timeout.min(db.limits().run_time);
        Self {
            stopwatch: Stopwatch::start(timeout, db.transaction_time()),
            has_used_tables: run.trigger.source().deadline().is_some(),
            follow_ups: FollowUps::new(db.memory()),
            admitted: Admitted::default(),
            run,
            plugin,
            db,
            signals,
            open: None,
            unlocked: Vec::new(),
            postponed: None,
            error: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The database error that keeps the run from committing.
    pub fn error(&self) -> Option<&db::Error> {
        self.error.as_ref()
    }

    /// Keeps the run from committing. Returns the error as it may be shown: the database may quote a secret.
    pub fn fail(&mut self, error: db::Error) -> db::Error {
        let error = match error {
            db::Error::Other(message) => db::Error::Other(self.plugin.values.mask(message)),
            other => other,
        };
        self.error.get_or_insert_with(|| error.clone());
        error
    }

    pub fn take_follow_ups(&mut self) -> FollowUps {
        std::mem::replace(&mut self.follow_ups, FollowUps::new(self.db.memory()))
    }

    /// The transaction's connection, for a write or a lock. The first call opens the transaction.
    pub async fn conn(&mut self) -> Result<&mut Conn, Abort> {
        Ok(self.open().await?.conn())
    }

    /// A connection for a read: the transaction's if that is open, or else a new one that is put in `spare`.
    pub async fn reader<'a>(&'a mut self, spare: &'a mut Option<Conn>) -> db::Result<&'a mut Conn> {
        self.send_postponed().await?;
        match (&mut self.open, &self.error) {
            (Some(_), Some(error)) => Err(error.clone()),
            (Some(tx), None) => Ok(tx.conn()),
            (None, _) => Ok(spare.insert(self.db.read().await?)),
        }
    }

    /// Merges a write with the one that is waiting, or else sends that one and lets this one wait.
    pub async fn postpone(&mut self, write: Merged) -> db::Result<()> {
        self.has_used_tables = true;
        let unmerged = match &mut self.postponed {
            Some(earlier) => earlier.absorb(write, self.db.limits().call_rows),
            None => Some(write),
        };
        if unmerged.is_some() {
            self.send_postponed().await?;
            self.postponed = unmerged;
        }
        Ok(())
    }

    /// Rolls back, and returns once the transaction's locks are free.
    pub async fn rollback(&mut self) {
        if let Some(tx) = self.open.take() {
            tx.rollback().await;
        }
        let admitted = std::mem::take(&mut self.admitted);
        self.plugin.quota.refund(admitted).await;
    }

    /// The open transaction, once any postponed write has been sent.
    async fn open(&mut self) -> Result<&mut Unfenced, Abort> {
        if let Some(error) = &self.error {
            return Err(error.clone().into());
        }
        self.send_postponed().await?;
        if self.open.is_none() {
            // Waiting for a turn to write is not the guest's doing, and has a limit of its own.
            let waiting = self.stopwatch.suspend(db::LONGEST_WAIT * 2);
            self.open = Some(Unfenced::begin(&self.db).await?);
            drop(waiting);
            self.stopwatch.transaction_opened();
            self.lock_pending_rows().await?;
        }
        Ok(self.open.as_mut().expect("it has just been opened"))
    }

    async fn send_postponed(&mut self) -> db::Result<()> {
        let Some(write) = self.postponed.take() else { return Ok(()) };
        let Some(tx) = &mut self.open else { return Ok(()) };
        let sent = Box::pin(write.send(tx.conn(), &self.plugin.schema, self.run.clock.now())).await;
        sent.map_err(|error| self.fail(error.into()))
    }
}
