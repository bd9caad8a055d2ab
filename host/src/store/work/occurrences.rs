//! Carries out a schedule's plan.

use itertools::Itertools;

use crate::{
    db,
    db::Conn,
    domain::{
        schedule::{Load, Schedule, Skip, rhythm::Rhythm},
        time,
        time::{Timestamp, clock},
        trigger::Trigger,
    },
    store,
};

/// Turns the occurrences up to now into tasks and records of skips, and returns the new cursor.
/// The caller holds the trigger's lock.
pub async fn advance(
    tx: &mut Conn,
    trigger: &Trigger,
    schedule: &Schedule,
    mut cursor: Option<Timestamp>,
    now: Timestamp,
) -> db::Result<Option<Timestamp>> {
    // A cron's occurrences have dates, so only an admin can say that they should run again.
    if trigger.source().is_ticking() && is_ahead(tx, trigger, cursor, now).await? {
        cursor = Some(rewind(tx, trigger, now).await?);
    }
    let leases = store::lease::list(tx, trigger.id, None).await?;
    let leased: Vec<_> = leases.iter().flat_map(|lease| &lease.held.ids).copied().collect();
    let (waiting, retrying) = store::task::occurrences(tx, trigger.id, &leased).await?;
    let is_running = leases.iter().any(|lease| lease.held.keys.is_empty());
    let load = Load { busy: is_running || retrying > 0, waiting: waiting as usize };
    let mut plan = schedule.plan(cursor, load, now);

    if plan.supersedes {
        let times = store::task::remove_occurrences(tx, trigger.id, time::EARLIEST).await?.into_iter().sorted();
        let missed = times.map(|at| Skip { first: at, last: at, count: 1, reason: "missed" });
        plan.skips.splice(..0, missed);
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

/// Whether a schedule has run into the future while the clock was wrong.
pub async fn is_ahead(tx: &mut Conn, trigger: &Trigger, cursor: Option<Timestamp>, now: Timestamp) -> db::Result<bool> {
    let reached = match cursor {
        Some(cursor) => Some(cursor),
        // A delay has no cursor while its tick is under way.
        None => store::task::first(tx, trigger.id, None).await?.map(|tick| tick.scheduled_at),
    };
    Ok(reached.is_some_and(|reached| clock::is_ahead(reached, now)))
}

/// Restarts a schedule that [`is_ahead`] from now, which it returns. The occurrences that it has planned ahead are
/// skipped, and come again at their time.
pub async fn rewind(tx: &mut Conn, trigger: &Trigger, now: Timestamp) -> db::Result<Timestamp> {
    let planned = store::task::remove_occurrences(tx, trigger.id, now).await?;
    if let Some((&first, &last)) = planned.iter().minmax().into_option() {
        let skip = Skip { first, last, count: planned.len() as u64, reason: "the clock was ahead" };
        store::run::skip(tx, trigger.id, trigger.owner.version, &skip, now).await?;
    }
    store::trigger::set_cursor(tx, trigger.id, Some(now)).await?;
    Ok(now)
}

/// At an edit, the old settings account for the time up to now, and the new ones take it from there.
pub async fn hand_over(
    tx: &mut Conn,
    old: &Trigger,
    new: &Trigger,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> db::Result<()> {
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
