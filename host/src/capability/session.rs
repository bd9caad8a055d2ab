//! One run's dealings with the database: its transaction, and what must hold for that to commit.

use std::{collections::HashMap, ops::Range, sync::Arc};

use tokio::{sync::watch, time::Instant};

use super::{Reach, tasks::FollowUps};
use crate::{
    domain::{clock::RunClock, id::TriggerId, task::Task, time::Timestamp, trigger::Trigger},
    store::{
        Conn, Db,
        data::{self, Watch},
        db::{self, Purpose},
    },
};

/// Ends a run from the host's side. The guest is not told.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Interrupt {
    #[error(transparent)]
    Database(#[from] db::Error),
    /// The indexes of tasks whose rows are locked, or not as they were when they were read.
    #[error("{} of its rows had changed or were locked", .0.len())]
    Stale(Vec<usize>),
}

impl From<data::Error> for Interrupt {
    fn from(error: data::Error) -> Self {
        Self::Database(error.into())
    }
}

pub struct Session {
    pub(super) db: Db,
    pub(super) reach: Arc<Reach>,
    pub(super) follow_ups: FollowUps,
    trigger: Arc<Trigger>,
    tasks: Arc<[Task]>,
    clock: RunClock,
    transaction: Option<Conn>,
    /// When the open transaction must end.
    expiry: watch::Sender<Option<Instant>>,
    /// Tasks that the guest has been given, whose rows are still to be locked and checked.
    unchecked: Vec<usize>,
    writes: u64,
    doom: Option<db::Error>,
}

impl Session {
    pub fn new(db: Db, reach: Arc<Reach>, trigger: Arc<Trigger>, tasks: Arc<[Task]>, clock: RunClock) -> Self {
        Self {
            db,
            reach,
            trigger,
            tasks,
            clock,
            follow_ups: FollowUps::default(),
            transaction: None,
            expiry: watch::Sender::new(None),
            unchecked: Vec::new(),
            writes: 0,
            doom: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn clock(&self) -> RunClock {
        self.clock.clone()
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
        task.key.as_deref().is_some_and(|key| self.follow_ups.touches_timer(self.trigger.id, key))
    }

    /// Completes once the transaction has been open for too long.
    pub fn overstayed(&self) -> impl Future<Output = ()> + use<> {
        let mut expiry = self.expiry.subscribe();
        async move {
            loop {
                let current = *expiry.borrow_and_update();
                tokio::select! {
                    () = tokio::time::sleep_until(current.unwrap_or_else(Instant::now)), if current.is_some() => return,
                    Ok(()) = expiry.changed() => {}
                    else => std::future::pending().await,
                }
            }
        }
    }

    /// Notes that the guest is about to be given these tasks.
    pub async fn admit(&mut self, tasks: Range<usize>) -> Result<(), Interrupt> {
        self.unchecked.extend(tasks);
        self.check_rows().await
    }

    /// Writes the follow-up tasks, commits, and returns when each of their triggers has something due.
    pub async fn commit(&mut self) -> Result<Vec<(TriggerId, Timestamp)>, Interrupt> {
        let (follow_ups, version, now) = (std::mem::take(&mut self.follow_ups), self.trigger.owner.version, self.now());
        let due = follow_ups.store(self.transaction().await?, version, now).await?;
        self.transaction.take().expect("it has just been used").commit().await?;
        Ok(due)
    }

    pub async fn rollback(self) {
        if let Some(transaction) = self.transaction {
            transaction.rollback().await;
        }
    }

    pub(super) fn doom(&mut self, error: db::Error) {
        self.doom.get_or_insert(error);
    }

    pub(super) fn note_write(&mut self) {
        self.writes += 1;
    }

    pub(super) fn is_open(&self) -> bool {
        self.transaction.is_some()
    }

    /// The transaction, for a write.
    pub(super) async fn writer(&mut self) -> Result<&mut Conn, Interrupt> {
        self.note_write();
        self.transaction().await
    }

    /// The transaction, which opens at its first use.
    pub async fn transaction(&mut self) -> Result<&mut Conn, Interrupt> {
        if let Some(error) = &self.doom {
            return Err(error.clone().into());
        }
        if self.transaction.is_none() {
            self.transaction = Some(self.db.begin(Purpose::Run).await?);
            self.expiry.send_replace(Some(Instant::now() + self.db.transaction_limit()));
            self.check_rows().await?;
        }
        Ok(self.transaction.as_mut().expect("it has just been opened"))
    }

    /// Locks a deadline's rows, and checks that they are still what the guest was given.
    async fn check_rows(&mut self) -> Result<(), Interrupt> {
        let now = self.now();
        let Some(conn) = &mut self.transaction else { return Ok(()) };
        let unchecked = std::mem::take(&mut self.unchecked);
        let watch = Watch::of(&self.trigger, &self.reach.schema, now)?;
        let Some(watch) = watch.filter(|_| !unchecked.is_empty()) else { return Ok(()) };
        let given: Vec<_> = unchecked.iter().map(|&index| &self.tasks[index]).collect();
        let locked = watch.lock(conn, &given).await?;
        let rows: HashMap<_, _> = locked.iter().map(|task| (task.identity(), &task.row)).collect();
        let is_stale = |&index: &usize| rows.get(&self.tasks[index].identity()) != Some(&&self.tasks[index].row);
        let stale: Vec<_> = unchecked.into_iter().filter(is_stale).collect();
        if stale.is_empty() { Ok(()) } else { Err(Interrupt::Stale(stale)) }
    }
}
