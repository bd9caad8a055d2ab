//! Writes what a run means for each of its tasks, and the run's record.

use std::collections::HashSet;

use itertools::Itertools;

use crate::{
    db::{Conn, Result},
    domain::{
        task::{
            State, Task, decision,
            decision::{Decision, Ending},
            record::{Outcome, Record},
        },
        time::Timestamp,
        trigger::Trigger,
    },
    store::{Changes, run, run::StoredRecord, task},
};

/// What goes on a run's record beside its tasks' results.
#[derive(Clone)]
pub struct RunNotes {
    pub started_at: Timestamp,
    /// Why the run was rolled back, if it was.
    pub reason: Option<String>,
    pub log: Option<String>,
}

pub struct WrittenResults {
    pub record: StoredRecord,
    /// A timer that has run was moved or cancelled meanwhile, so what the run did for it must not commit.
    pub has_lost_timer: bool,
}

impl RunNotes {
    pub fn record(self, trigger: &Trigger, tasks: &[Task], decisions: &[Decision], now: Timestamp) -> Record {
        let Self { started_at, reason, log } = self;
        let log = log.filter(|log| !log.is_empty());
        Record { started_at, reason, log, ..Record::run(tasks, &trigger.timing(), decisions, now) }
    }
}

/// Writes a run's results and its record. The caller has ended the run's lease. `still_matching` are the rows of a
/// deadline that are due even after the run.
pub async fn write(
    tx: &mut Conn,
    trigger: &Trigger,
    tasks: &[Task],
    mut endings: Vec<Ending>,
    still_matching: &[Task],
    notes: RunNotes,
    now: Timestamp,
) -> Result<WrittenResults> {
    let moved = task::lock_and_find_moved(tx, trigger, tasks).await?;
    let mut has_lost_timer = false;
    for (task, ending) in tasks.iter().zip(&mut endings) {
        if task.id.is_some_and(|id| moved.contains(&id)) {
            has_lost_timer |= *ending == Ending::Done;
            *ending = Ending::Unfinished;
        }
    }
    let decisions = decision::decide(trigger, tasks, endings, now);
    let record = notes.record(trigger, tasks, &decisions, now);

    let still_matching: HashSet<_> = still_matching.iter().map(Task::identity).collect();
    let mut changes = Changes::new(trigger);
    for (task, decision) in tasks.iter().zip(decisions) {
        match (decision.outcome, decision.standing) {
            (Outcome::Succeeded, _) => changes.end(task, still_matching.contains(&task.identity())),
            (Outcome::Failed, _) => changes.end(task, true),
            (_, Some(standing)) => changes.keep(task, standing),
            (_, None) => {}
        }
    }
    changes.store(tx).await?;

    let version = trigger.owner.version;
    let id = run::insert(tx, trigger.id, version, &record).await?;
    Ok(WrittenResults { record: StoredRecord { id, version: version.0, record }, has_lost_timer })
}

/// Removes a deadline's stored tasks whose rows no longer match. Those that had not ended go on record.
pub async fn cancel_unmatched(tx: &mut Conn, trigger: &Trigger, tasks: &[Task], now: Timestamp) -> Result<()> {
    let ids = tasks.iter().filter_map(|task| task.id).collect_vec();
    task::remove(tx, &ids).await?;
    let unended = tasks.iter().filter(|task| task.standing.state != State::Spent).cloned().collect_vec();
    if unended.is_empty() {
        return Ok(());
    }
    let reason = "the row no longer matches, or its time has changed";
    let record = Record::cancelled(&unended, &trigger.timing(), reason, now);
    run::insert(tx, trigger.id, trigger.owner.version, &record).await.map(drop)
}
