//! Ends a run. Its effects, its tasks' fates, its record and the end of its lease are one commit.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    Batch, Worker,
    drive::{Upset, Verdict},
};
use crate::{
    capability::{Report, Session},
    domain::{
        fate::{self, Ending, Fate},
        record::Record,
        task::Task,
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Changes, Conn, data::Watch, db::Purpose},
};

const SCHEMA_CHANGED: &str = "the application's tables changed during the run";

/// What goes on a run's record beside its tasks' fates.
pub struct Account {
    pub started_at: Timestamp,
    pub reason: Option<String>,
    pub log: Option<String>,
}

impl Worker {
    /// Returns the run's record, unless the lease was lost and another claim has written one.
    pub(super) async fn settle(
        &self,
        batch: &Batch,
        mut session: Session,
        verdict: Verdict,
        report: Report,
        started_at: Timestamp,
    ) -> store::Result<Option<Record>> {
        let account =
            |reason| Account { started_at, reason, log: Some(report.log.clone()).filter(|log| !log.is_empty()) };
        let Verdict { endings, rollback } = match verdict {
            Verdict { endings, rollback: None } => {
                let suspects = endings.iter().positions(|ending| *ending != Ending::Unfinished).collect_vec();
                match self.commit(batch, &mut session, endings, account(None)).await {
                    Ok(record) => {
                        self.host.metrics.observe_counters(&batch.trigger, &report.counters);
                        return Ok(Some(record));
                    }
                    Err(upset) => upset.verdict(batch.tasks.len(), &suspects),
                }
            }
            rolled_back => rolled_back,
        };
        // Until it has ended, the transaction may hold the lease's row, and the fence would take that for lost.
        session.rollback().await;
        self.give_back(batch, endings, account(rollback)).await
    }

    async fn commit(
        &self,
        batch: &Batch,
        session: &mut Session,
        endings: Vec<Ending>,
        account: Account,
    ) -> Result<Record, Upset> {
        let Batch { trigger, plugin, tasks, .. } = batch;
        let tx = session.transaction().await?;
        if !store::lease::end(tx, batch.lease.token).await? {
            return Err(Upset::Blameless("the lease was lost".into()));
        }
        if !plugin.reach.schema.is_current(tx).await? {
            return Err(Upset::Blameless(SCHEMA_CHANGED.into()));
        }
        let now = batch.clock.now();
        let mut still_matching = Vec::new();
        if let Some(watch) = Watch::of(trigger, &plugin.reach.schema, now)? {
            let done = tasks.iter().zip(&endings).filter(|(_, ending)| **ending == Ending::Done).map(|(task, _)| task);
            still_matching = watch.current(tx, &done.collect_vec()).await?;
        }
        let (record, all_there) = write_fates(tx, trigger, tasks, endings, &still_matching, account, now).await?;
        if !all_there {
            return Err(Upset::Blameless("a timer was moved or cancelled while it ran".into()));
        }
        for (trigger, at) in session.commit().await? {
            self.host.signals.due(trigger, at);
        }
        Ok(record)
    }

    /// Records a run that was rolled back. If a commit's reply was lost, and the commit went
    /// through, the fence is what keeps this from undoing it.
    async fn give_back(
        &self,
        batch: &Batch,
        mut endings: Vec<Ending>,
        mut account: Account,
    ) -> store::Result<Option<Record>> {
        let Batch { trigger, plugin, tasks, .. } = batch;
        let mut tx = self.host.db.begin(Purpose::Bookkeeping).await?;
        if !store::lease::end(&mut tx, batch.lease.token).await? {
            return Ok(None);
        }
        let schema_changed = !plugin.reach.schema.is_current(&mut tx).await?;
        if schema_changed {
            endings.fill(Ending::Unfinished);
            account.reason = Some(SCHEMA_CHANGED.into());
        }
        let (record, _) = write_fates(&mut tx, trigger, tasks, endings, &[], account, batch.clock.now()).await?;
        tx.commit().await?;
        if schema_changed {
            self.host.registry.forget_schema(&trigger.owner).await;
        }
        Ok(Some(record))
    }
}

/// Writes each task's fate and the run's record. Also tells whether every task that ended was still there.
pub(super) async fn write_fates(
    tx: &mut Conn,
    trigger: &Trigger,
    tasks: &[Task],
    endings: Vec<Ending>,
    still_matching: &[Task],
    account: Account,
    now: Timestamp,
) -> store::Result<(Record, bool)> {
    let fates = fate::decide(trigger, tasks, endings, now);
    let Account { started_at, reason, log } = account;
    let mut record = Record { started_at, reason, log, ..Record::run(tasks, &fates, now) };
    record.scheduled_at = trigger.timing().due(record.scheduled_at);

    let still_matching: HashSet<_> = still_matching.iter().map(Task::identity).collect();
    let mut changes = Changes::new(trigger);
    for (task, fate) in tasks.iter().zip(fates) {
        match fate {
            Fate::Unchanged => {}
            Fate::Succeeded => changes.end(task, still_matching.contains(&task.identity())),
            Fate::Failed(_) => changes.end(task, true),
            Fate::Deferred(standing) | Fate::Troubled(standing) => changes.keep(task, standing),
        }
    }
    let all_there = changes.store(tx).await?;
    store::run::insert(tx, trigger.id, trigger.owner.version, &record).await?;
    Ok((record, all_there))
}
