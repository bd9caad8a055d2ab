//! Ends a run. Its effects, its tasks' fates, its record and the end of its lease are one commit.

use std::collections::HashSet;

use itertools::Itertools;

use super::{
    Worker,
    verdict::{Upset, Verdict},
};
use crate::{
    capability::{Interrupt, Report, Run, Session},
    domain::{
        fate::{self, Ending, Fate},
        record::Record,
        task::{State, Task},
        time::Timestamp,
        trigger::Trigger,
    },
    service::registry::Loaded,
    store::{
        self, Changes, Conn,
        checkpoint::Place,
        data::{Schema, Watch},
        db::{self, Purpose},
        run::StoredRecord,
    },
};

/// What goes on a run's record beside its tasks' fates.
pub struct Account {
    pub started_at: Timestamp,
    pub reason: Option<String>,
    pub log: Option<String>,
}

impl Account {
    pub fn record(self, trigger: &Trigger, tasks: &[Task], fates: &[Fate], now: Timestamp) -> Record {
        let Self { started_at, reason, log } = self;
        Record {
            started_at,
            reason,
            log: log.filter(|log| !log.is_empty()),
            ..Record::run(tasks, &trigger.timing(), fates, now)
        }
    }
}

impl Worker {
    /// Returns the run's record, unless the lease was lost and another claim has written one.
    pub(super) async fn settle(
        &self,
        plugin: &Loaded,
        mut session: Session,
        verdict: Verdict,
        mut report: Report,
        started_at: Timestamp,
    ) -> store::Result<Option<StoredRecord>> {
        let log = Some(std::mem::take(&mut report.log));
        let account = |reason| Account { started_at, reason, log: log.clone() };
        let committed = match verdict {
            Verdict { endings, rollback: None, .. } => {
                let suspects = endings.iter().positions(|ending| *ending != Ending::Unfinished).collect_vec();
                let committed = commit(plugin, &mut session, endings, account(None)).await;
                committed
                    .inspect(|_| report.commit())
                    .map_err(|interrupt| Upset::from(interrupt).verdict(session.run.tasks.len(), &suspects))
            }
            rolled_back => Err(rolled_back),
        };
        self.host.metrics.observe_counters(&session.run.trigger, &report.committed);
        let Verdict { endings, rollback, .. } = match committed {
            Ok(record) => return Ok(Some(record)),
            Err(verdict) => verdict,
        };
        // Until it has ended, the transaction may hold the lease's row, and the fence would take that for lost.
        session.rollback().await;
        let schema = session.has_used_tables().then_some(&plugin.reach.schema);
        let run = session.run;
        self.persist(|| self.give_back(schema, &run, endings.clone(), account(rollback.clone()))).await
    }

    /// Records a run that was rolled back. If a commit's reply was lost, and the commit went
    /// through, the fence is what keeps this from undoing it.
    async fn give_back(
        &self,
        used: Option<&Schema>,
        run: &Run,
        mut endings: Vec<Ending>,
        mut account: Account,
    ) -> store::Result<Option<StoredRecord>> {
        // Whatever went wrong on tables that have changed is no task's fault.
        if let Some(schema) = used
            && has_changed(schema, &mut self.host.db.read().await?).await
        {
            endings.fill(Ending::Unfinished);
            account.reason = Some(Interrupt::SchemaChanged.to_string());
            self.host.registry.forget_schema(&run.trigger.owner).await;
        }
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        if !store::lease::end(&mut tx, run.token).await? {
            // The server may not have noticed yet that the run's own connection has broken.
            let is_locked = store::lease::exists(&mut tx, run.token).await?;
            return if is_locked { Err(db::Error::Conflict("the lease is locked".into())) } else { Ok(None) };
        }
        let (record, _) =
            write_fates(&mut tx, &run.trigger, &run.tasks, endings, &[], account, run.clock.now()).await?;
        tx.commit().await?;
        Ok(Some(record))
    }
}

/// A lasting error shows a change too, such as a schema that may no longer be used.
async fn has_changed(schema: &Schema, conn: &mut Conn) -> bool {
    schema.is_current(conn).await.map_or_else(|error| !error.is_transient(), |is_current| !is_current)
}

async fn commit(
    plugin: &Loaded,
    session: &mut Session,
    endings: Vec<Ending>,
    account: Account,
) -> Result<StoredRecord, Interrupt> {
    let Run { trigger, tasks, clock, token } = session.run.clone();
    let tx = session.transaction().await?;
    if !store::lease::end(tx, token).await? {
        return Err(Interrupt::LeaseLost);
    }
    let now = clock.now();
    let done =
        tasks.iter().zip(&endings).filter(|(_, ending)| **ending == Ending::Done).map(|(task, _)| task).collect_vec();
    let still_matching = match Watch::of(&trigger, &plugin.reach.schema, now)? {
        Some(watch) => watch.current(tx, &done).await?,
        None => Vec::new(),
    };
    if let Some(place @ Place::Trigger(_)) = done.first().and_then(|task| Place::of(&trigger, task)) {
        store::checkpoint::write(tx, place, None).await?;
    }
    let (record, all_there) = write_fates(tx, &trigger, &tasks, endings, &still_matching, account, now).await?;
    if !all_there {
        return Err(Interrupt::TimerChanged);
    }
    session.commit().await?;
    Ok(record)
}

/// Writes each task's fate and the run's record. Also tells whether every task that is done was still
/// there. A timer is not, once it has been moved or cancelled.
pub(super) async fn write_fates(
    tx: &mut Conn,
    trigger: &Trigger,
    tasks: &[Task],
    mut endings: Vec<Ending>,
    still_matching: &[Task],
    account: Account,
    now: Timestamp,
) -> store::Result<(StoredRecord, bool)> {
    let out_of_reach = store::task::out_of_reach(tx, trigger, tasks).await?;
    let mut all_there = true;
    for (task, ending) in tasks.iter().zip(&mut endings) {
        if task.id.is_some_and(|id| out_of_reach.contains(&id)) {
            all_there &= *ending != Ending::Done;
            *ending = Ending::Unfinished;
        }
    }
    let fates = fate::decide(trigger, tasks, endings, now);
    let record = account.record(trigger, tasks, &fates, now);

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
    changes.store(tx).await?;
    let id = store::run::insert(tx, trigger.id, trigger.owner.version, &record).await?;
    Ok((StoredRecord { id, version: trigger.owner.version.0, record }, all_there))
}

/// Removes a deadline's stored tasks whose rows no longer match. Those that had not ended go on record.
pub async fn cancel_unmatched(tx: &mut Conn, trigger: &Trigger, tasks: &[Task], now: Timestamp) -> store::Result<()> {
    store::task::remove(tx, &tasks.iter().filter_map(|task| task.id).collect_vec()).await?;
    let unended = tasks.iter().filter(|task| task.standing.state != State::Spent).cloned().collect_vec();
    if unended.is_empty() {
        return Ok(());
    }
    let record =
        Record::cancelled(&unended, &trigger.timing(), "the row no longer matches, or its time has changed", now);
    store::run::insert(tx, trigger.id, trigger.owner.version, &record).await.map(drop)
}
