//! What a team may store in the host's own tables.

use std::{collections::HashMap, sync::Arc};

use super::{Fault, Session};
use crate::{
    domain::{id::TeamId, require},
    store::{self, gauge::Gauge},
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

impl Quotas {
    pub fn of(&self, team: TeamId) -> Arc<Quota> {
        Arc::clone(self.0.lock().entry(team).or_default())
    }
}

impl Quota {
    /// Tells whether so many more tasks fit, and notes them if so.
    pub async fn admit_tasks(
        &self,
        tasks: usize,
        limit: u32,
        count: impl Future<Output = store::Result<u64>>,
    ) -> store::Result<bool> {
        Ok(tasks == 0 || self.tasks.lock().await.admit(tasks as u64, 0, limit.into(), count).await?)
    }
}

impl Session {
    pub(super) async fn afford_tasks(&mut self, tasks: usize) -> Result<(), Fault> {
        let (quota, team, limit) =
            (Arc::clone(&self.reach.quota), self.run.trigger.owner.team_id, self.limits().team_tasks);
        let count = async { store::team::stored_tasks(self.reader(&mut None).await?, team).await };
        let fits = quota.admit_tasks(tasks, limit, count).await?;
        require!(fits, "the team has {limit} stored tasks, which is the most that its runs may add to");
        Ok(())
    }

    /// For entries whose keys and values are so long.
    pub(super) async fn afford_state(&mut self, lengths: impl Iterator<Item = usize>) -> Result<(), Fault> {
        let (quota, team, limit) =
            (Arc::clone(&self.reach.quota), self.run.trigger.owner.team_id, self.limits().team_state);
        let bytes = lengths.map(|length| length + OVERHEAD).sum::<usize>() as u64;
        let count = async { store::team::stored_state(self.reader(&mut None).await?, team, OVERHEAD).await };
        let fits = bytes == 0 || quota.state.lock().await.admit(bytes, 0, limit.0 as u64, count).await?;
        require!(fits, "the team's plugins may keep {limit} of state and idempotency keys");
        Ok(())
    }
}
