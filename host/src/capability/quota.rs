//! What a team may store in the host's own tables.

use std::{collections::HashMap, sync::Arc};

use super::{Fault, Session};
use crate::{
    domain::{id::TeamId, require},
    store::{self, Conn, gauge::Gauge},
};

/// About what the database needs for an entry beside its text.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub struct Quotas(parking_lot::Mutex<HashMap<TeamId, Arc<Quota>>>);

#[derive(Default)]
pub struct Quota {
    tasks: tokio::sync::Mutex<Gauge>,
    state: tokio::sync::Mutex<Gauge>,
}

/// What a run has been allowed to store since its last commit.
#[derive(Default)]
pub(super) struct Admitted {
    tasks: u64,
    state: u64,
}

impl Quotas {
    pub fn of(&self, team: TeamId) -> Arc<Quota> {
        Arc::clone(self.0.lock().entry(team).or_default())
    }
}

impl Quota {
    /// Tells whether so many more tasks fit, and notes them if so. The count cannot see the `pending` ones.
    pub async fn admit_tasks(
        &self,
        tasks: u64,
        pending: u64,
        limit: u32,
        count: impl Future<Output = store::Result<u64>>,
    ) -> store::Result<bool> {
        Ok(tasks == 0 || self.tasks.lock().await.admit(tasks, pending, limit.into(), count).await?)
    }

    pub(super) async fn refund(&self, Admitted { tasks, state }: Admitted) {
        for (gauge, amount) in [(&self.tasks, tasks), (&self.state, state)] {
            if amount > 0 {
                gauge.lock().await.refund(amount);
            }
        }
    }
}

impl Session {
    pub(super) async fn afford_tasks(&mut self, tasks: usize) -> Result<(), Fault> {
        let quota = Arc::clone(&self.reach.quota);
        let team = self.run.trigger.owner.team_id;
        let limit = self.limits().team_tasks;
        let pending = self.admitted.tasks;
        let _not_the_guests_time = self.stopwatch.suspend(self.limits().read_time.duration());
        let count = self.count(async |conn| store::team::stored_tasks(conn, team).await);
        let fits = quota.admit_tasks(tasks as u64, pending, limit, count).await?;
        require!(fits, "the team has {limit} stored tasks, which is the most that its runs may add to");
        self.admitted.tasks += tasks as u64;
        Ok(())
    }

    /// For entries whose keys and values are so long.
    pub(super) async fn afford_state(&mut self, lengths: impl Iterator<Item = usize>) -> Result<(), Fault> {
        let quota = Arc::clone(&self.reach.quota);
        let team = self.run.trigger.owner.team_id;
        let limit = self.limits().team_state;
        let bytes = lengths.map(|length| length + OVERHEAD).sum::<usize>() as u64;
        if bytes == 0 {
            return Ok(());
        }
        let _not_the_guests_time = self.stopwatch.suspend(self.limits().read_time.duration());
        let count = self.count(async |conn| store::team::stored_state(conn, team, OVERHEAD).await);
        let fits = quota.state.lock().await.admit(bytes, 0, limit.0 as u64, count).await?;
        require!(fits, "the team's plugins may keep {limit} of state and idempotency keys");
        self.admitted.state += bytes;
        Ok(())
    }

    /// A count may take as long as any read, even inside the run's transaction.
    async fn count(&mut self, count: impl AsyncFnOnce(&mut Conn) -> store::Result<u64>) -> store::Result<u64> {
        let read_time = self.limits().read_time.duration();
        let mut spare = None;
        let conn = self.reader(&mut spare).await?;
        conn.limit_statements(Some(read_time)).await?;
        let counted = count(conn).await?;
        conn.limit_statements(None).await?;
        Ok(counted)
    }
}
