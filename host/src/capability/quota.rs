//! Holds a run to its team's quota.

use std::sync::Arc;

use super::{ImportError, Session};
use crate::{db, db::Conn, domain::require, store};

/// About what the database needs for an entry beside its text.
const OVERHEAD: usize = 64;

impl Session {
    /// Checks that the team may store so many more tasks, and counts them against its quota.
    pub(super) async fn take_task_quota(&mut self, tasks: usize) -> Result<(), ImportError> {
        let quota = Arc::clone(&self.tx.plugin.quota);
        let team = self.tx.run.trigger.owner.team_id;
        let limit = self.limits().team_tasks;
        let pending = self.tx.admitted.tasks;
        let _not_the_guests_time = self.tx.stopwatch.suspend(self.limits().read_time.duration());
        let count = self.count(async |conn| store::team::stored_tasks(conn, team).await);
        let fits = quota.admit_tasks(tasks as u64, pending, limit, count).await?;
        require!(fits, "the team has {limit} stored tasks, which is the most that its runs may add to");
        self.tx.admitted.tasks += tasks as u64;
        Ok(())
    }

    /// Checks that the team may store entries of these lengths, and counts them against its quota.
    pub(super) async fn take_state_quota(&mut self, lengths: impl Iterator<Item = usize>) -> Result<(), ImportError> {
        let quota = Arc::clone(&self.tx.plugin.quota);
        let team = self.tx.run.trigger.owner.team_id;
        let limit = self.limits().team_state;
        let bytes = lengths.map(|length| length + OVERHEAD).sum::<usize>() as u64;
        if bytes == 0 {
            return Ok(());
        }
        let _not_the_guests_time = self.tx.stopwatch.suspend(self.limits().read_time.duration());
        let count = self.count(async |conn| store::team::stored_state(conn, team, OVERHEAD).await);
        let fits = quota.admit_state(bytes, limit.0 as u64, count).await?;
        require!(fits, "the team's plugins may keep {limit} of state and idempotency keys");
        self.tx.admitted.state += bytes;
        Ok(())
    }

    /// Counts what the team has stored. That may take as long as any read, even inside the run's transaction.
    async fn count(&mut self, count: impl AsyncFnOnce(&mut Conn) -> db::Result<u64>) -> db::Result<u64> {
        let read_time = self.limits().read_time.duration();
        let mut spare = None;
        let conn = self.tx.reader(&mut spare).await?;
        conn.limit_statements(Some(read_time)).await?;
        let counted = count(conn).await?;
        conn.limit_statements(None).await?;
        Ok(counted)
    }
}
