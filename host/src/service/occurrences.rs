//! Carries out a schedule's plan.

use itertools::Itertools;

use crate::{
    domain::{
        rhythm::Rhythm,
        schedule::{Load, Schedule, Skip},
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Conn},
};

/// Turns the occurrences up to now into tasks and records of skips, and returns the new cursor.
/// The caller holds the trigger's lock.
pub async fn advance(
    tx: &mut Conn,
    trigger: &Trigger,
    schedule: &Schedule,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> store::Result<Option<Timestamp>> {
    let leases = store::lease::list(tx, trigger.id, None).await?;
    let leased: Vec<_> = leases.iter().flat_map(|lease| &lease.held.ids).copied().collect();
    let (waiting, retrying) = store::task::occurrences(tx, trigger.id, &leased).await?;
    let is_running = leases.iter().any(|lease| lease.held.keys.is_empty());
    let mut plan = schedule.plan(cursor, Load { busy: is_running || retrying > 0, waiting: waiting as usize }, now);

    if plan.supersedes {
        let times = store::task::remove_occurrences(tx, trigger.id).await?.into_iter().sorted();
        plan.skips.splice(..0, times.map(|at| Skip { first: at, last: at, count: 1, reason: "missed" }));
    }
    store::task::insert(tx, trigger.id, &plan.tasks).await?;
    for skip in &plan.skips {
        store::run::skip(tx, trigger.id, trigger.owner.version, skip, now).await?;
    }
    if plan.cursor != cursor {
        store::trigger::set_cursor(tx, trigger.id, plan.cursor).await?;
    }
    Ok(plan.cursor)
}

/// At an edit, the old settings account for the time up to now, and the new ones take it from there.
pub(super) async fn hand_over(
    tx: &mut Conn,
    old: &Trigger,
    new: &Trigger,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> store::Result<()> {
    let (Some(before), Some(after)) = (old.schedule(), new.schedule()) else { return Ok(()) };
    let mut cursor = cursor;
    // A trigger that comes back has missed the time in which it was retired.
    if !(old.retired && new.retired) {
        cursor = advance(tx, old, &before, cursor, now).await?;
    }
    // A delay counts from the end of the last run, whatever its length.
    let starts_afresh = before.rhythm != after.rhythm && !matches!(after.rhythm, Rhythm::Delay(_));
    if starts_afresh {
        store::trigger::set_cursor(tx, new.id, cursor.max(Some(now))).await?;
    }
    Ok(())
}
