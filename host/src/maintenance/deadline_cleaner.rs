//! Clears away a deadline's dead and spent tasks once their rows no longer match.
//!
//! A pass checks all of a trigger's tasks in one state, a page at a time. Passes take turns page by page,
//! so that a trigger with many does not hold up one with few.

use std::{collections::HashSet, sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::ActiveDeadline;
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
/// A page is followed by a pause so many times as long.
const PAUSE_FACTOR: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(1);

struct Pass {
    trigger: Arc<Trigger>,
    state: State,
    /// The last key that has been checked.
    after: String,
}

pub async fn run(host: &Host, deadlines: watch::Receiver<Vec<ActiveDeadline>>) {
    let mut passes: Vec<Pass> = Vec::new();
    let mut started = Instant::now();
    loop {
        if passes.is_empty() {
            let now = host.db.clock().now();
            let until_next_start = INTERVAL.saturating_sub(started.elapsed());
            host.db.clock().pause(now, until_next_start).await;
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
            sleep((began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE)).await;
        }
    }
}

/// Adds the passes that are not under way, and gives those that are their trigger's latest revision.
fn start_passes(deadlines: &[ActiveDeadline], passes: &mut Vec<Pass>) {
    for deadline in deadlines.iter().filter(|deadline| deadline.has_ended_tasks) {
        for state in [State::Dead, State::Spent] {
            let trigger = Arc::clone(&deadline.trigger);
            match passes.iter_mut().find(|pass| pass.trigger.id == trigger.id && pass.state == state) {
                Some(pass) => pass.trigger = trigger,
                None => passes.push(Pass { trigger, state, after: String::new() }),
            }
        }
    }
}

/// Clears the next page of a pass, and tells whether the pass has more pages.
async fn check_page(host: &Host, pass: &mut Pass) -> host::Result<bool> {
    let trigger = &pass.trigger;
    let state = pass.state;
    let plugin = plugin_cache::load(host, &trigger.owner).await?;
    let now = host.db.clock().now();
    let Ok(Some(rows)) = DeadlineRows::of(trigger, &plugin.bound.schema, now) else { return Ok(false) };

    // Most pages have nothing to clear, and then take no lock.
    let mut conn = host.db.read().await?;
    let page = store::task::after_key(&mut conn, trigger.id, state, &pass.after, PAGE).await?;
    let is_full = page.cut.is_some() || page.rows.len() == PAGE;
    let page_end = page.rows.last().and_then(|last| last.key.clone());
    let next_page = page_end.filter(|end| is_full && *end > pass.after);
    let suspects = unmatched(&mut conn, &rows, page.rows).await?;
    drop(conn);

    if !suspects.is_empty() {
        // The suspects are checked again under the trigger's lock.
        let mut tx = host.db.begin(Purpose::Claim).await?;
        let locked = store::trigger::lock(&mut tx, trigger.id).await?;
        let ids = suspects.iter().filter_map(|task| task.id).collect_vec();
        let mut tasks = store::task::by_ids(&mut tx, &ids).await?;
        tasks.retain(|task| task.standing.state == state);
        let gone = unmatched(&mut tx, &rows, tasks).await?;
        // Rows that were misread would seem to be gone, and be delivered a second time.
        let is_same_trigger = locked.is_some_and(|locked| locked.revision == trigger.revision);
        if !is_same_trigger || !plugin.bound.schema.is_defined_as_bound(&mut tx).await? {
            return Ok(false);
        }
        store::results::cancel_unmatched(&mut tx, trigger, &gone, now).await?;
        tx.commit().await?;
    }
    let Some(next_page) = next_page else { return Ok(false) };
    pass.after = next_page;
    Ok(true)
}

/// The tasks whose rows no longer match the deadline.
async fn unmatched(conn: &mut Conn, rows: &DeadlineRows<'_>, mut tasks: Vec<Task>) -> host::Result<Vec<Task>> {
    if tasks.is_empty() {
        return Ok(tasks);
    }
    let current = rows.current(conn, &tasks.iter().collect_vec()).await?;
    let matching: HashSet<_> = current.iter().map(Task::identity).collect();
    tasks.retain(|task| !matching.contains(&task.identity()));
    Ok(tasks)
}
