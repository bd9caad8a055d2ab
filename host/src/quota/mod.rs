//! What a team may store in the host's own tables.

mod counter;

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Mutex;

pub use self::counter::QuotaCounter;
use crate::{db, domain::id::TeamId};

#[derive(Default)]
pub struct Quotas(parking_lot::Mutex<HashMap<TeamId, Arc<Quota>>>);

/// How much one team has stored.
#[derive(Default)]
pub struct Quota {
    tasks: Mutex<QuotaCounter>,
    state: Mutex<QuotaCounter>,
}

/// What a run has been allowed to store since its last commit.
#[derive(Default)]
pub struct Admitted {
    pub tasks: u64,
    /// Bytes of state and idempotency keys.
    pub state: u64,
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
        count: impl Future<Output = db::Result<u64>>,
    ) -> db::Result<bool> {
        if tasks == 0 {
            return Ok(true);
        }
        self.tasks.lock().await.admit(tasks, pending, limit.into(), count).await
    }

    /// Tells whether so many more bytes of state fit, and notes them if so.
    pub async fn admit_state(
        &self,
        bytes: u64,
        limit: u64,
        count: impl Future<Output = db::Result<u64>>,
    ) -> db::Result<bool> {
        self.state.lock().await.admit(bytes, 0, limit, count).await
    }

    /// Takes back what a run that has been rolled back was allowed.
    pub async fn refund(&self, Admitted { tasks, state }: Admitted) {
        for (counter, amount) in [(&self.tasks, tasks), (&self.state, state)] {
            if amount > 0 {
                counter.lock().await.refund(amount);
            }
        }
    }
}
