//! Clears away a deadline's dead and spent tasks once their rows no longer match.
//!
//! A pass checks all of a trigger's, a page at a time. Passes take turns page by page, so that a
//! trigger with many does not hold up one with few.

use std::{collections::HashSet, sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::Deadlines;
use crate::{
    db::{Conn, Purpose},
    domain::{
        task::{State, Task},
        trigger::Trigger,
    },
    host,
    host::{Host, plugin_cache},
    store,
    tables::DeadlineRows,
    telemetry::about,
};

/// How often the triggers that are in no pass start one.
const INTERVAL: Duration = Duration::from_secs(5);
const PAGE: usize = 1000;
/// A page is followed by a rest so many times as long.
const REST: u32 = 3;

struct Pass {
    trigger: Arc<Trigger>,
    state: State,
    /// The last key that has been checked.
    after: String,
}

pub async fn run(host: &Host, deadlines: watch::Receiver<Deadlines>) {
    let mut passes: Vec<Pass> = Vec::new();
    let mut started = Instant::now();
    loop {
        if passes.is_empty() {
            host.db.clock().pause(host.db.clock().now(), INTERVAL.saturating_sub(started.elapsed())).await;
        }
        if passes.is_empty() || started.elapsed() >= INTERVAL {
            started = Instant::now();
            start_passes(&deadlines.borrow(), &mut passes);
        }
        for mut pass in std::mem::take(&mut passes) {
            let began = Instant::now();
            match check_page(host, &mut pass).await {
                Ok(true) => passes.push(pass),
                Ok(false) => {}
                Err(error) => tracing::warn!(parent: &about(&pass.trigger), %error, "cannot clear ended tasks"),
            }
            sleep((began.elapsed() * REST).min(INTERVAL / 5)).await;
        }
    }
}

fn start_passes(deadlines: &Deadlines, passes: &mut Vec<Pass>) {
    let triggers = deadlines.iter().filter(|(_, has_ended_tasks)| *has_ended_tasks).map(|(trigger, _)| trigger);
    for (trigger, state) in triggers.cartesian_product([State::Dead, State::Spent]) {
        match passes.iter_mut().find(|pass| pass.trigger.id == trigger.id && pass.state == state) {
            Some(pass) => pass.trigger = Arc::clone(trigger),
            None => passes.push(Pass { trigger: Arc::clone(trigger), state, after: String::new() }),
        }
    }
}

/// Tells whether the pass has more pages.
async fn check_page(host: &Host, Pass { trigger, state, after }: &mut Pass) -> host::Result<bool> {
    let plugin = plugin_cache::load(host, &trigger.owner).await?;
    let now = host.db.clock().now();
    let Ok(Some(watch)) = DeadlineRows::of(trigger, &plugin.bound.schema, now) else { return Ok(false) };

    // Most pages have nothing to clear, and then take no lock.
    let mut conn = host.db.read().await?;
    let page = store::task::after_key(&mut conn, trigger.id, *state, after, PAGE).await?;
    let is_full = page.cut.is_some() || page.rows.len() == PAGE;
    let last_key = page.rows.last().and_then(|last| last.key.clone()).filter(|last| is_full && last > after);
    let suspects = unmatched(&mut conn, &watch, page.rows).await?;
    drop(conn);

    if !suspects.is_empty() {
        let mut tx = host.db.begin(Purpose::Claim).await?;
        let locked = store::trigger::lock(&mut tx, trigger.id).await?;
        let mut tasks = store::task::by_ids(&mut tx, &suspects.iter().filter_map(|task| task.id).collect_vec()).await?;
        tasks.retain(|task| task.standing.state == *state);
        let gone = unmatched(&mut tx, &watch, tasks).await?;
        // Rows that were misread would seem to be gone, and be delivered a second time.
        let is_same_trigger = locked.is_some_and(|locked| locked.revision == trigger.revision);
        if !is_same_trigger || !plugin.bound.schema.is_current(&mut tx).await? {
            return Ok(false);
        }
        store::results::cancel_unmatched(&mut tx, trigger, &gone, now).await?;
        tx.commit().await?;
    }
    let Some(last_key) = last_key else { return Ok(false) };
    *after = last_key;
    Ok(true)
}

async fn unmatched(conn: &mut Conn, watch: &DeadlineRows<'_>, mut tasks: Vec<Task>) -> host::Result<Vec<Task>> {
    if tasks.is_empty() {
        return Ok(tasks);
    }
    let current = watch.current(conn, &tasks.iter().collect_vec()).await?;
    let matching: HashSet<_> = current.iter().map(Task::identity).collect();
    tasks.retain(|task| !matching.contains(&task.identity()));
    Ok(tasks)
}
