//! The fence: a run's transaction commits only together with a write to its lease's row.
//!
//! A host that has lost its lease finds no row to write, and so cannot commit. The compiler holds every caller to
//! that: only this file can make a [`Fence`], and [`Unfenced::commit`] takes one.

use crate::{
    db,
    db::{Conn, Db, Purpose},
    domain::{id::LeaseToken, task::Task},
    run::Abort,
    store,
};

/// A run's open transaction. It only lends its connection, and [`Conn::commit`] needs to own one.
pub struct Unfenced(Conn);

/// Shows that the transaction has locked the run's lease.
pub struct Fence(());

impl Unfenced {
    pub async fn begin(db: &Db) -> db::Result<Self> {
        db.begin(Purpose::Run).await.map(Self)
    }

    pub fn conn(&mut self) -> &mut Conn {
        &mut self.0
    }

    /// Passes the fence at a run's end, by deleting the lease.
    pub async fn end_lease(&mut self, token: LeaseToken) -> Result<Fence, Abort> {
        let was_there = store::lease::end(&mut self.0, token).await?;
        was_there.then_some(Fence(())).ok_or(Abort::LeaseLost)
    }

    /// Passes the fence at a checkpoint, by updating the lease. From here on the lease holds the task as it is now
    /// stored, and the run's log.
    pub async fn keep_lease(&mut self, token: LeaseToken, task: &Task, log: &str) -> Result<Fence, Abort> {
        let was_there = store::lease::keep(&mut self.0, token, task, log).await?;
        was_there.then_some(Fence(())).ok_or(Abort::LeaseLost)
    }

    pub async fn commit(self, _: Fence) -> db::Result<()> {
        self.0.commit().await
    }

    pub async fn rollback(self) {
        self.0.rollback().await;
    }
}
