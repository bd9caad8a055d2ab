//! What someone asks of a schedule by hand: a run, a backfill, or a new start.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::TriggerName;
use crate::{
    domain::{schedule::Schedule, task::Task, time, time::Timestamp, trigger::Trigger},
    service::{Error, Result, change::Caller, triggers},
    store,
    store::occurrences,
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    /// The start of the range, included.
    #[serde(deserialize_with = "time::typed")]
    #[schema(value_type = String, format = DateTime)]
    from: Timestamp,
    /// The end of the range, included. It cannot be in the future.
    #[serde(deserialize_with = "time::typed")]
    #[schema(value_type = String, format = DateTime)]
    to: Timestamp,
    /// Also runs the occurrences that have succeeded before.
    #[serde(default)]
    rerun: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Backfilled {
    accepted: usize,
    /// Occurrences that have succeeded before, or that have a task already.
    left_out: usize,
}

/// Adds a run, apart from the schedule's own, and returns the time that it is scheduled for.
pub async fn run_now(caller: &Caller, name: &TriggerName) -> Result<Timestamp> {
    let id = triggers::find(&caller.host, name).await?.id;
    let mut change = caller.change().await?;
    let (trigger, _, now) = triggers::lock(&caller.host, &mut change.tx, id).await?;
    let (trigger, schedule) = runnable(trigger)?;
    store::task::insert(&mut change.tx, trigger.id, &[schedule.by_hand(now)]).await?;
    change.note(trigger.owner.team_id, "trigger.run", &trigger, Value::Null).await?;
    change.commit().await?;
    Ok(now)
}

/// Starts a schedule from now, after it has run into the future while the clock was wrong.
pub async fn reset(caller: &Caller, name: &TriggerName) -> Result<()> {
    let id = triggers::find(&caller.host, name).await?.id;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    let (trigger, cursor, now) = triggers::lock(&caller.host, tx, id).await?;
    if !trigger.source().is_schedule() || !occurrences::is_ahead(tx, &trigger, cursor, now).await? {
        return Err(Error::Conflict(format!("trigger `{}` is no schedule that is ahead of the clock", trigger.name)));
    }
    occurrences::rewind(tx, &trigger, now).await?;
    // The new revision makes every host work out its next time again.
    store::trigger::save(tx, &trigger).await?;
    change.note(trigger.owner.team_id, "trigger.reset", &trigger, json!({ "from": cursor })).await?;
    change.commit().await
}

pub async fn backfill(
    caller: &Caller,
    name: &TriggerName,
    Backfill { from, to, rerun }: Backfill,
) -> Result<Backfilled> {
    let (host, asked) = (&*caller.host, json!({"from": from, "to": to, "rerun": rerun}));
    let id = triggers::find(host, name).await?.id;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    let (trigger, cursor, now) = triggers::lock(host, tx, id).await?;
    let (trigger, schedule) = runnable(trigger)?;
    // First the schedule catches up, so that it cannot add the same occurrences afterwards.
    let cursor = occurrences::advance(tx, &trigger, &schedule, cursor, now).await?;
    let all = schedule.backfill(cursor, from, to, now)?;

    // Tasks before records: one that succeeds in between is then seen in one or the other.
    let near = schedule.tolerance();
    let (from, to) = (from - near, to + near);
    let mut known: BTreeSet<_> = store::task::scheduled_between(tx, id, from, to).await?.into_iter().collect();
    if !rerun {
        if let Some(forgotten) = store::retention::forgotten_until(tx, id).await?.filter(|&until| until >= from) {
            return Err(Error::Conflict(format!(
                "the records up to {forgotten:?} have been deleted, so an occurrence that has succeeded might run again: start after that, or pass `rerun`"
            )));
        }
        known.extend(store::run::succeeded_between(tx, id, from, to).await?);
    }
    let (left_out, new): (Vec<Task>, Vec<Task>) = all
        .into_iter()
        .partition(|task| known.range(task.scheduled_at - near..=task.scheduled_at + near).next().is_some());
    store::task::insert(tx, id, &new).await?;
    if !new.is_empty() {
        store::trigger::note_backfill(tx, id).await?;
    }
    change.note(trigger.owner.team_id, "trigger.backfill", &trigger, asked).await?;
    change.commit().await?;
    Ok(Backfilled { accepted: new.len(), left_out: left_out.len() })
}

fn runnable(trigger: Trigger) -> Result<(Trigger, Schedule)> {
    triggers::check_in_use(&trigger)?;
    let schedule = trigger.schedule().ok_or_else(|| triggers::wrong_kind(&trigger, "schedule"))?;
    if trigger.policy().paused {
        return Err(Error::Conflict(format!(
            "trigger `{}` is paused or its plugin is disabled, so nothing would run",
            trigger.name
        )));
    }
    Ok((trigger, schedule))
}
