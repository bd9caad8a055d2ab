//! The two ways in which a run commits: at its end, and at a checkpoint.

use std::sync::Arc;

use itertools::Itertools;

use super::{RunTransaction, fence::Fence};
use crate::{
    db,
    domain::{
        task::{Standing, Task, decision::Ending},
        trigger::Source,
    },
    quota::Admitted,
    run::{Abort, Run},
    store,
    store::{checkpoint::Place, results, results::RunNotes, run::StoredRecord},
    tables::DeadlineRows,
};

impl RunTransaction {
    /// Commits the run's writes, its tasks' results and its record, and ends its lease.
    pub async fn finish(&mut self, endings: Vec<Ending>, notes: RunNotes) -> Result<StoredRecord, Abort> {
        let Run { trigger, tasks, clock, token } = self.run.clone();
        let plugin = Arc::clone(&self.plugin);
        let tx = self.open().await?;
        let fence = tx.end_lease(token).await?;

        let conn = tx.conn();
        let now = clock.now();
        let done = done_tasks(&tasks, &endings);
        // A deadline's row that still matches after its task is done must not be delivered again.
        let still_matching = match DeadlineRows::of(&trigger, &plugin.schema, now)? {
            Some(rows) => rows.current(conn, &done).await?,
            None => Vec::new(),
        };
        // A tick that has succeeded leaves no cursor for the next.
        if let Some(place @ Place::Trigger(_)) = done.first().and_then(|task| Place::of(&trigger, task)) {
            store::checkpoint::write(conn, place, None).await?;
        }
        let written = results::write(conn, &trigger, &tasks, endings, &still_matching, notes, now).await?;
        if written.has_lost_timer {
            return Err(Abort::TimerChanged);
        }
        self.commit(fence).await?;
        Ok(written.record)
    }

    /// Commits what the run has done and logged so far, and keeps its lease and its one task.
    pub async fn checkpoint(&mut self, task: &Task, cursor: Option<&str>, log: &str) -> Result<(), Abort> {
        let Run { trigger, token, .. } = self.run.clone();
        let tx = self.open().await?;
        // The task has made progress, so its failures are forgotten. It never shares a run again.
        let standing = Standing { attempts: 0, setbacks: 0, batch_limit: Some(1), error: None, ..task.standing };
        // Only a timer can be changed by others while it runs.
        let is_saved = task.id.is_some() && task.standing == standing && *trigger.source() != Source::Timer;
        let mut task = Task { standing, ..task.clone() };
        if !is_saved {
            let saved = store::task::save(tx.conn(), &trigger, &task).await?;
            task.id = Some(saved.ok_or(Abort::TimerChanged)?);
        }
        let fence = tx.keep_lease(token, &task, log).await?;
        if cursor.is_some() {
            let place = Place::of(&trigger, &task).expect("the task has been stored");
            store::checkpoint::write(tx.conn(), place, cursor).await?;
        }

        let committed = self.commit(fence).await;
        // Without a reply, the transaction may have committed all the same.
        if let Ok(()) | Err(Abort::Database(db::Error::Unavailable(_))) = committed {
            self.run.tasks = Arc::new([task]);
        }
        committed?;
        self.stopwatch.restart();
        Ok(())
    }

    /// Adds the follow-up tasks, and commits unless the application's tables have changed.
    async fn commit(&mut self, fence: Fence) -> Result<(), Abort> {
        let follow_ups = self.take_follow_ups();
        let conn = self.open.as_mut().expect("the fence was passed in it").conn();
        if self.has_used_tables && !self.plugin.schema.is_defined_as_bound(conn).await? {
            return Err(Abort::SchemaChanged);
        }
        let due = follow_ups.store(conn, self.run.trigger.owner.version, self.run.clock.now()).await?;
        let tx = self.open.take().expect("it has just been used");
        tx.commit(fence).await?;

        self.admitted = Admitted::default();
        for (trigger, at) in due {
            self.signals.due(trigger, at);
        }
        Ok(())
    }
}

fn done_tasks<'a>(tasks: &'a [Task], endings: &[Ending]) -> Vec<&'a Task> {
    let done = endings.iter().positions(|ending| *ending == Ending::Done);
    done.map(|index| &tasks[index]).collect()
}
