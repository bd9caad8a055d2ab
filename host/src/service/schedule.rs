//! Carries out a schedule's plan. The caller holds the trigger's lock.

use crate::{
    domain::{
        record::Record,
        schedule::{Load, Schedule},
        task::{State, Task},
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Conn, Result},
};

/// Turns the occurrences up to now into tasks and records of skips, and returns when there will be more.
pub async fn advance(
    tx: &mut Conn,
    trigger: &Trigger,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> Result<Option<Timestamp>> {
    let Some(schedule) = trigger.schedule() else { return Ok(None) };
    if let Some(next) = schedule.next(cursor).filter(|&next| next > now) {
        return Ok(Some(next));
    }
    let running = store::lease::count(tx, trigger.id).await?;
    let tallies = store::task::tally(tx, trigger.id).await?;
    let pending: u64 = tallies.iter().filter(|tally| tally.state == State::Pending).map(|tally| tally.count).sum();
    let plan = schedule.plan(cursor, Load { running, waiting: pending.saturating_sub(running) }, now);

    let tasks: Vec<_> = plan.due.iter().map(|&at| Task::new(None, at, None)).collect();
    store::task::insert(tx, trigger.id, &tasks).await?;
    for skip in &plan.skips {
        store::run::insert(tx, trigger.id, trigger.owner.version, &Record::skipped(skip, now)).await?;
    }
    if plan.cursor != cursor {
        store::trigger::set_cursor(tx, trigger.id, plan.cursor).await?;
    }
    Ok(schedule.next(plan.cursor))
}

/// If an edit changes the schedule, the old one accounts for the time up to now, and the new one
/// starts from there.
pub(super) async fn hand_over(
    tx: &mut Conn,
    old: &Trigger,
    new: &Trigger,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> Result<()> {
    let in_use = |trigger: &Trigger| trigger.schedule().filter(|_| !trigger.retired);
    match (in_use(old), in_use(new)) {
        (before, after) if before == after => Ok(()),
        // A delay counts from the end of the last run, whatever its length.
        (_, Some(Schedule::FixedDelay(_))) => Ok(()),
        (before, _) => {
            if before.is_some() {
                advance(tx, old, cursor, now).await?;
            }
            store::trigger::set_cursor(tx, new.id, Some(now)).await
        }
    }
}
