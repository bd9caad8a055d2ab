//! What someone asks of a schedule by hand: a run, a backfill, or a new start.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    domain::{schedule::Schedule, task::Task, time::Timestamp, trigger::Trigger},
    protocol::{
        schedule::{Backfill, Backfilled},
        trigger::TriggerName,
    },
    service::{Error, Result, change::Caller, lookup},
    store,
    store::occurrences,
};

/// Adds a run, apart from the schedule's own, and returns the time that it is scheduled for.
pub async fn run_now(caller: &Caller, name: &TriggerName) -> Result<Timestamp> {
    let id = lookup::trigger(&caller.host, name).await?.id;
    let mut change = caller.change().await?;
    let (trigger, _, now) = lookup::lock_trigger(&caller.host, &mut change.tx, id).await?;
    let schedule = runnable(&trigger)?;
    store::task::insert(&mut change.tx, trigger.id, &[schedule.by_hand(now)]).await?;
    change.note(trigger.owner.team_id, "trigger.run", &trigger, Value::Null).await?;
    change.commit().await?;
    Ok(now)
}

/// Starts a schedule from now, after it has run into the future while the clock was wrong.
pub async fn reset(caller: &Caller, name: &TriggerName) -> Result<()> {
    let id = lookup::trigger(&caller.host, name).await?.id;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    let (trigger, cursor, now) = lookup::lock_trigger(&caller.host, tx, id).await?;
    if !trigger.source().is_schedule() || !occurrences::is_ahead(tx, &trigger, cursor, now).await? {
        return Err(Error::Conflict(format!("trigger `{}` is no schedule that is ahead of the clock", trigger.name)));
    }
    occurrences::rewind(tx, &trigger, now).await?;
    // The new revision makes every host work out its next time again.
    store::trigger::save(tx, &trigger).await?;
    change.note(trigger.owner.team_id, "trigger.reset", &trigger, json!({ "from": cursor })).await?;
    change.commit().await
}

/// Adds tasks for a schedule's occurrences in a past range.
pub async fn backfill(caller: &Caller, name: &TriggerName, range: Backfill) -> Result<Backfilled> {
    let host = &*caller.host;
    let detail = json!(range);
    let Backfill { from, to, rerun } = range;
    let id = lookup::trigger(host, name).await?.id;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    let (trigger, cursor, now) = lookup::lock_trigger(host, tx, id).await?;
    let schedule = runnable(&trigger)?;
    // First the schedule catches up, so that it cannot add the same occurrences afterwards.
    let cursor = occurrences::advance(tx, &trigger, &schedule, cursor, now).await?;
    let all = schedule.backfill(cursor, from, to, now)?;

    // Tasks are read before records: one that succeeds in between is then seen in one or the other.
    let tolerance = schedule.tolerance();
    let from = from - tolerance;
    let to = to + tolerance;
    let mut known: BTreeSet<_> = store::task::scheduled_between(tx, id, from, to).await?.into_iter().collect();
    if !rerun {
        if let Some(forgotten) = store::retention::forgotten_until(tx, id).await?
            && forgotten >= from
        {
            return Err(Error::Conflict(format!(
                "the records up to {forgotten:?} have been deleted, so an occurrence that has succeeded might run \
                 again: start after that, or pass `rerun`"
            )));
        }
        known.extend(store::run::succeeded_between(tx, id, from, to).await?);
    }
    let is_known = |task: &Task| {
        let near = task.scheduled_at - tolerance..=task.scheduled_at + tolerance;
        known.range(near).next().is_some()
    };
    let (left_out, new): (Vec<Task>, Vec<Task>) = all.into_iter().partition(is_known);
    store::task::insert(tx, id, &new).await?;
    if !new.is_empty() {
        store::trigger::note_backfill(tx, id).await?;
    }
    change.note(trigger.owner.team_id, "trigger.backfill", &trigger, detail).await?;
    change.commit().await?;
    Ok(Backfilled { accepted: new.len(), left_out: left_out.len() })
}

/// A trigger's schedule, if a task that is added to it would run.
fn runnable(trigger: &Trigger) -> Result<Schedule> {
    lookup::check_in_use(trigger)?;
    let schedule = trigger.schedule().ok_or_else(|| lookup::wrong_kind(trigger, "schedule"))?;
    if trigger.policy().paused {
        return Err(Error::Conflict(format!(
            "trigger `{}` is paused or its plugin is disabled, so nothing would run",
            trigger.name
        )));
    }
    Ok(schedule)
}
