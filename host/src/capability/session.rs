//! One run's dealings with the database: its transaction, and what must hold for that to commit.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use super::{
    Fault, Reach, Rehearsal, counts::Counts, http::Calls, quota::Admitted, stopwatch::Stopwatch, tasks::FollowUps,
};
use crate::{
    config::Limits,
    domain::{
        clock::RunClock,
        id::LeaseToken,
        invalid, require,
        signals::Signals,
        task::{Standing, Task},
        time::Timestamp,
        trigger::Trigger,
    },
    store::{
        self, Conn, Db,
        checkpoint::Place,
        data::{self, Merged, Watch},
        db::{self, Purpose},
    },
};

/// How the error of a task that waits for a table begins.
pub const WAITING: &str = "it waits until the application's tables suit the plugin again";

/// Ends a run from the host's side. The guest is not told.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Interrupt {
    #[error(transparent)]
    Database(#[from] db::Error),
    /// The indexes of tasks whose rows are locked, or not as they were when they were read.
    #[error("{} of its rows had changed or were locked", .0.len())]
    Stale(Vec<usize>),
    #[error("a task that makes checkpoints or many follow-ups, or counts its rows, needs a run of its own")]
    NeedsOwnRun,
    /// The guest has used a table, column or function that is not as it declares.
    #[error("{WAITING}: {0}")]
    Waiting(String),
    #[error("the lease was lost")]
    LeaseLost,
    #[error("a timer was moved or cancelled while it ran")]
    TimerChanged,
    #[error("the application's tables changed during the run")]
    SchemaChanged,
    #[error("a dry run ends at its first checkpoint")]
    Rehearsed,
}

impl From<data::Error> for Interrupt {
    fn from(error: data::Error) -> Self {
        match error {
            data::Error::Waiting(reason) => Self::Waiting(reason),
            other => Self::Database(other.into()),
        }
    }
}

/// The tasks under one lease.
#[derive(Clone)]
pub struct Run {
    pub trigger: Arc<Trigger>,
    pub tasks: Arc<[Task]>,
    pub clock: RunClock,
    pub token: LeaseToken,
}

pub struct Session {
    /// Its tasks are as the last checkpoint stored them.
    pub run: Run,
    pub stopwatch: Stopwatch,
    pub rehearsal: Option<Rehearsal>,
    pub(super) reach: Arc<Reach>,
    pub(super) follow_ups: FollowUps,
    pub(super) calls: Calls,
    pub(super) counts: Counts,
    pub(super) admitted: Admitted,
    /// How long each function has taken since the last checkpoint.
    pub(super) function_time: HashMap<String, Duration>,
    /// The tasks that the guest is working on.
    pub(super) given: Range<usize>,
    pub(super) db: Db,
    signals: Signals,
    transaction: Option<Conn>,
    /// Tasks that the guest has been given, whose rows are still to be locked and checked.
    unchecked: Vec<usize>,
    writes: u64,
    /// A change to the application's tables matters only to a run that has used them.
    has_used_tables: bool,
    /// A write that waits for others to merge with. It is sent before any later statement.
    postponed: Option<Merged>,
    doom: Option<db::Error>,
}

impl Session {
    pub fn new(db: Db, signals: Signals, reach: Arc<Reach>, run: Run) -> Self {
        Self {
            stopwatch: Stopwatch::start(
                run.trigger.policy().timeout.min(db.limits().run_time),
                db.dialect().transaction_time(db.limits()),
            ),
            has_used_tables: run.trigger.source().deadline().is_some(),
            follow_ups: FollowUps::new(db.memory()),
            run,
            reach,
            db,
            signals,
            admitted: Admitted::default(),
            calls: Calls::default(),
            counts: Counts::default(),
            function_time: HashMap::new(),
            given: 0..0,
            transaction: None,
            unchecked: Vec::new(),
            writes: 0,
            postponed: None,
            rehearsal: None,
            doom: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.run.clock.now()
    }

    pub(super) fn limits(&self) -> &Limits {
        self.db.limits()
    }

    /// The task that the guest is working on, or the first of its batch.
    pub(super) fn task(&self) -> &Task {
        &self.run.tasks[self.given.start]
    }

    /// What the plugin can reach, for a call on the application's tables or functions.
    pub(super) fn use_tables(&mut self) -> Arc<Reach> {
        self.has_used_tables = true;
        Arc::clone(&self.reach)
    }

    pub fn has_used_tables(&self) -> bool {
        self.has_used_tables
    }

    /// Whether the guest is waiting for another system's answer.
    pub fn awaits_answer(&self) -> bool {
        !self.calls.are_answered()
    }

    pub(super) fn take_follow_ups(&mut self) -> FollowUps {
        std::mem::replace(&mut self.follow_ups, FollowUps::new(self.db.memory()))
    }

    /// Rises with every call that may have changed something.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// The database error that keeps the run from committing.
    pub fn doomed_by(&self) -> Option<&db::Error> {
        self.doom.as_ref()
    }

    /// Whether the run has moved or cancelled the timer that this task is.
    pub fn has_replaced(&self, task: &Task) -> bool {
        task.key.as_deref().is_some_and(|key| self.follow_ups.touches_timer(self.run.trigger.id, key))
    }

    /// Notes that the guest is about to be given these tasks.
    pub async fn admit(&mut self, tasks: Range<usize>) -> Result<(), Interrupt> {
        self.given = tasks.clone();
        if self.run.trigger.source().deadline().is_none() {
            return Ok(());
        }
        self.catch_up().await?;
        self.unchecked.extend(tasks);
        self.check_rows().await
    }

    /// Commits, with the follow-up tasks. The caller has passed the fence.
    pub async fn commit(&mut self) -> Result<(), Interrupt> {
        let (follow_ups, reach) = (self.take_follow_ups(), Arc::clone(&self.reach));
        let has_used_tables = self.has_used_tables;
        let (version, now) = (self.run.trigger.owner.version, self.now());
        let tx = self.transaction().await?;
        if has_used_tables && !reach.schema.is_current(tx).await? {
            return Err(Interrupt::SchemaChanged);
        }
        let due = follow_ups.store(tx, version, now).await?;
        self.transaction.take().expect("it has just been used").commit().await?;
        self.admitted = Admitted::default();
        for (trigger, at) in due {
            self.signals.due(trigger, at);
        }
        Ok(())
    }

    pub async fn rollback(&mut self) {
        if let Some(transaction) = self.transaction.take() {
            transaction.rollback().await;
        }
        self.reach.quota.refund(std::mem::take(&mut self.admitted)).await;
    }

    /// Commits what the run has done and logged so far, and keeps its lease and its task.
    pub(super) async fn checkpoint(&mut self, cursor: &str, log: &str) -> Result<(), Fault> {
        if let Some(rehearsal) = &mut self.rehearsal {
            rehearsal.met_checkpoint = true;
            return Err(Interrupt::Rehearsed.into());
        }
        let Run { trigger, tasks, token, .. } = self.run.clone();
        let [task] = &tasks[..] else { return Err(Interrupt::NeedsOwnRun.into()) };
        if self.has_replaced(task) {
            return Err(invalid!("a timer may move or cancel itself only after its last checkpoint").into());
        }
        self.writer().await?;
        match self.admit(0..1).await {
            // The row is locked, so it is the guest that has changed it.
            Err(Interrupt::Stale(_)) => {
                return Err(invalid!("a deadline's row may change only after the last checkpoint").into());
            }
            checked => checked?,
        }

        let tx = self.transaction().await?;
        let standing = Standing { attempts: 0, setbacks: 0, batch_limit: Some(1), error: None, ..task.standing };
        let mut task = Task { standing, ..task.clone() };
        task.id = Some(store::task::save(tx, &trigger, &task).await?.ok_or(Interrupt::TimerChanged)?);
        if !store::lease::pass(tx, token, &task, log).await? {
            return Err(Interrupt::LeaseLost.into());
        }
        store::checkpoint::write(tx, Place::of(&trigger, &task).expect("it has been stored"), Some(cursor)).await?;

        let committed = self.commit().await;
        // Without a reply, it may have committed all the same.
        if let Ok(()) | Err(Interrupt::Database(db::Error::Unavailable(_))) = committed {
            self.run.tasks = Arc::new([task]);
        }
        committed?;
        self.stopwatch.restart();
        self.calls.made = 0;
        self.function_time.clear();
        Ok(self.admit(0..1).await?)
    }

    /// Returns the error as it may be shown: the database may quote a secret that it was given.
    pub(super) fn doom(&mut self, error: db::Error) -> db::Error {
        let error = match error {
            db::Error::Other(message) => db::Error::Other(self.reach.values.mask(message)),
            other => other,
        };
        self.doom.get_or_insert_with(|| error.clone());
        error
    }

    pub(super) fn note_write(&mut self) {
        self.writes += 1;
    }

    /// Whether a write that returns nothing may wait for those of the next tasks. If it then fails,
    /// the run is split, and a task that runs first is told at the call.
    pub(super) fn may_postpone(&self) -> bool {
        let is_watched = self.rehearsal.is_some() || self.counts.are_wanted;
        self.given.start > 0 && self.transaction.is_some() && self.doom.is_none() && !is_watched
    }

    pub(super) async fn postpone(&mut self, write: Merged) -> db::Result<()> {
        self.note_write();
        self.has_used_tables = true;
        let max_rows = self.limits().call_rows;
        let apart = match &mut self.postponed {
            Some(earlier) => earlier.absorb(write, max_rows),
            None => Some(write),
        };
        if apart.is_some() {
            self.catch_up().await?;
            self.postponed = apart;
        }
        self.counts.note(None);
        Ok(())
    }

    async fn catch_up(&mut self) -> db::Result<()> {
        let Some((write, conn)) = self.postponed.take().zip(self.transaction.as_mut()) else { return Ok(()) };
        let sent = Box::pin(write.send(conn, &self.reach.schema, self.run.clock.now())).await;
        sent.map_err(|error| self.doom(error.into()))
    }

    /// The transaction if it is open, or else a connection that is put in `spare`.
    pub(super) async fn reader<'a>(&'a mut self, spare: &'a mut Option<Conn>) -> db::Result<&'a mut Conn> {
        self.catch_up().await?;
        match (&mut self.transaction, &self.doom) {
            (Some(_), Some(error)) => Err(error.clone()),
            (Some(transaction), None) => Ok(transaction),
            (None, _) => Ok(spare.insert(self.db.read().await?)),
        }
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// The transaction, for a call that takes locks.
    pub(super) async fn locker(&mut self) -> Result<&mut Conn, Fault> {
        require!(self.calls.are_answered(), "a run cannot write or lock while it waits for an HTTP answer");
        Ok(self.transaction().await?)
    }

    /// The transaction, for a write.
    pub(super) async fn writer(&mut self) -> Result<&mut Conn, Fault> {
        self.note_write();
        self.locker().await
    }

    /// The transaction, which opens at its first use.
    pub async fn transaction(&mut self) -> Result<&mut Conn, Interrupt> {
        if let Some(error) = &self.doom {
            return Err(error.clone().into());
        }
        self.catch_up().await?;
        if self.transaction.is_none() {
            // Waiting for a turn to write is not the guest's doing, and has a limit of its own.
            let waiting = self.stopwatch.suspend(db::LONGEST_WAIT * 2);
            self.transaction = Some(self.db.begin(Purpose::Run).await?);
            drop(waiting);
            self.stopwatch.transaction_opened();
            self.check_rows().await?;
        }
        Ok(self.transaction.as_mut().expect("it has just been opened"))
    }

    /// Locks a deadline's rows, and checks that they are still what the guest was given.
    async fn check_rows(&mut self) -> Result<(), Interrupt> {
        let (now, Run { trigger, tasks, .. }) = (self.now(), &self.run);
        let Some(conn) = &mut self.transaction else { return Ok(()) };
        let unchecked = std::mem::take(&mut self.unchecked);
        let watch = Watch::of(trigger, &self.reach.schema, now)?;
        let Some(watch) = watch.filter(|_| !unchecked.is_empty()) else { return Ok(()) };
        let given: Vec<_> = unchecked.iter().map(|&index| &tasks[index]).collect();
        let locked = watch.lock(conn, &given).await?;
        let rows: HashMap<_, _> = locked.iter().map(|task| (task.identity(), &task.row)).collect();
        let is_stale = |&index: &usize| rows.get(&tasks[index].identity()) != Some(&&tasks[index].row);
        let stale: Vec<_> = unchecked.into_iter().filter(is_stale).collect();
        if stale.is_empty() { Ok(()) } else { Err(Interrupt::Stale(stale)) }
    }
}
