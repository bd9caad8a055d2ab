//! Locks a deadline's rows, and checks that they are still what the guest was given.

use std::{collections::HashMap, ops::Range};

use itertools::Itertools;

use super::RunTransaction;
use crate::{
    run::{Abort, Run},
    tables::DeadlineRows,
};

impl RunTransaction {
    /// Notes that the guest is about to be given these tasks. Their rows are locked now if the transaction is open,
    /// and otherwise when it opens.
    pub async fn lock_rows(&mut self, tasks: Range<usize>) -> Result<(), Abort> {
        if self.run.trigger.source().deadline().is_none() {
            return Ok(());
        }
        self.send_postponed().await?;
        self.unlocked.extend(tasks);
        self.lock_pending_rows().await
    }

    pub(super) async fn lock_pending_rows(&mut self) -> Result<(), Abort> {
        let Run { trigger, tasks, clock, .. } = &self.run;
        let Some(tx) = &mut self.open else { return Ok(()) };
        let indexes = std::mem::take(&mut self.unlocked);
        let rows = DeadlineRows::of(trigger, &self.plugin.schema, clock.now())?;
        let Some(rows) = rows.filter(|_| !indexes.is_empty()) else { return Ok(()) };

        let given = indexes.iter().map(|&index| &tasks[index]).collect_vec();
        let locked = rows.lock(tx.conn(), &given).await?;
        let current: HashMap<_, _> = locked.iter().map(|task| (task.identity(), &task.row)).collect();
        let is_stale = |&index: &usize| {
            let task = &tasks[index];
            current.get(&task.identity()).is_none_or(|row| **row != task.row)
        };
        let stale = indexes.into_iter().filter(is_stale).collect_vec();
        if stale.is_empty() { Ok(()) } else { Err(Abort::Stale(stale)) }
    }
}
