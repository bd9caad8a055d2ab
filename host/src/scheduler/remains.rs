//! Clears away a deadline's dead and spent tasks once their rows no longer match.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use itertools::Itertools;
use tokio::sync::watch;

use super::Deadlines;
use crate::{
    domain::{
        task::{State, Task},
        trigger::Trigger,
    },
    service::{self, Host, registry},
    store::{self, data::Watch, db::Purpose},
    telemetry::about,
    worker,
};

const INTERVAL: Duration = Duration::from_secs(5);
const PAGE: usize = 1000;

pub async fn run(host: &Host, deadlines: watch::Receiver<Deadlines>) {
    let mut cursors = HashMap::new();
    loop {
        host.db.clock().pause(host.db.clock().now(), INTERVAL).await;
        let triggers = deadlines.borrow().iter().filter(|(_, has_remains)| *has_remains).cloned().collect_vec();
        for ((trigger, _), state) in triggers.iter().cartesian_product([State::Dead, State::Spent]) {
            let cursor = cursors.entry((trigger.id, <&str>::from(state))).or_default();
            // A page at a time, and straight on to the next for as long as that pays.
            loop {
                match run_once(host, trigger, state, cursor).await {
                    Ok(cleared) if cleared > PAGE / 10 => continue,
                    Ok(_) => break,
                    Err(error) => break tracing::warn!(parent: &about(trigger), %error, "cannot clear ended tasks"),
                }
            }
        }
    }
}

/// Checks the page of tasks after `cursor`, and tells how many it cleared.
async fn run_once(host: &Host, trigger: &Trigger, state: State, cursor: &mut String) -> service::Result<usize> {
    let plugin = registry::load(host, &trigger.owner).await?;
    let now = host.db.clock().now();
    let Some(watch) = Watch::of(trigger, &plugin.reach.schema, now)? else { return Ok(0) };
    let mut tx = host.db.begin(Purpose::Claim).await?;
    let is_current =
        store::trigger::lock(&mut tx, trigger.id).await?.is_some_and(|locked| locked.revision == trigger.revision);
    let mut page = store::task::after_key(&mut tx, trigger.id, state, cursor, PAGE).await?.rows;
    *cursor = page.get(PAGE - 1).and_then(|last| last.key.clone()).unwrap_or_default();

    let current = watch.current(&mut tx, &page.iter().collect_vec()).await?;
    // Rows that were misread would seem to be gone, and be delivered a second time.
    if !is_current || !plugin.reach.schema.is_current(&mut tx).await? {
        return Ok(0);
    }
    let matching: HashSet<_> = current.iter().map(Task::identity).collect();
    page.retain(|task| !matching.contains(&task.identity()));
    worker::cancel_unmatched(&mut tx, trigger, &page, now).await?;
    tx.commit().await?;
    Ok(page.len())
}
