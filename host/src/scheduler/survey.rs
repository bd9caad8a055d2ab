//! The slow poll. It finds what no hint has told of: other hosts' edits and tasks, and leases that
//! have run out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{Deadlines, News};
use crate::{
    domain::{
        id::TriggerId,
        trigger::{Source, Trigger},
    },
    service::{Host, registry},
    store::{self, trigger::Outlook},
};

const INTERVAL: Duration = Duration::from_secs(6);
const INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(1);
/// However many hints there are, a survey is followed by a rest so many times as long.
const REST: u32 = 4;

pub async fn run(host: &Arc<Host>, news: &mpsc::Sender<News>, deadlines: &watch::Sender<Deadlines>) {
    let mut known = HashMap::new();
    loop {
        let (began, stopwatch) = (host.db.clock().now(), Instant::now());
        let interval = match run_once(host, &mut known).await {
            Ok(outlooks) => {
                let active = outlooks.iter().filter_map(|outlook| Some((Arc::clone(known.get(&outlook.id)?), outlook)));
                let active: Vec<_> = active.collect();
                let survey = active.iter().map(|(trigger, outlook)| {
                    let planning = trigger
                        .schedule()
                        .and_then(|schedule| outlook.cursor.map_or(Some(began), |cursor| schedule.next(Some(cursor))));
                    (Arc::clone(trigger), planning.into_iter().chain(outlook.due).min())
                });
                // The dispatcher hears first, so that it knows every trigger that a look reports.
                let _ = news.send(News::Survey(survey.collect())).await;
                let watched = active
                    .into_iter()
                    .filter(|(trigger, _)| matches!(trigger.source(), Source::Deadline(_)) && !trigger.policy().paused);
                let watched: Deadlines = watched.map(|(trigger, outlook)| (trigger, outlook.has_remains)).collect();
                deadlines.send_if_modified(|old| {
                    let versions = |list: &Deadlines| {
                        list.iter().map(|(trigger, _)| (trigger.id, trigger.revision)).collect::<Vec<_>>()
                    };
                    versions(&std::mem::replace(old, watched)) != versions(old)
                });
                INTERVAL
            }
            Err(error) => {
                tracing::warn!(%error, "cannot survey the triggers");
                INTERVAL_AFTER_ERROR
            }
        };
        let rested = Instant::now() + (stopwatch.elapsed() * REST).min(interval);
        tokio::select! {
            _ = async { tokio::join!(host.signals.next_change(), sleep_until(rested)) } => {}
            () = host.db.clock().pause(began, interval) => {}
        }
    }
}

/// Looks at every trigger, and brings the `known` ones up to date.
async fn run_once(host: &Arc<Host>, known: &mut HashMap<TriggerId, Arc<Trigger>>) -> store::Result<Vec<Outlook>> {
    let conn = &mut host.db.read().await?;
    let outlooks = store::trigger::survey(conn).await?;
    if let Some(last) = outlooks.last() {
        host.db.clock().observe(last.database_now);
        if last.needs_watchdog {
            // A failure must not keep the survey from its own work.
            let ended = store::watchdog::terminate(conn).await;
            tracing::warn!(?ended, "ending transactions of Tickhost's that have outlived their limit");
        }
    }
    let is_news =
        |outlook: &&Outlook| known.get(&outlook.id).is_none_or(|trigger| trigger.revision != outlook.revision);
    let changed: Vec<_> = outlooks.iter().filter(is_news).map(|outlook| outlook.id).collect();
    if changed.is_empty() && known.len() == outlooks.len() {
        return Ok(outlooks);
    }
    host.signals.edited();
    let in_use: HashSet<_> = outlooks.iter().map(|outlook| outlook.id).collect();
    known.retain(|id, _| in_use.contains(id));
    let mut owners = HashMap::new();
    for trigger in store::trigger::by_ids(conn, changed).await? {
        owners.insert(trigger.owner.plugin_id, trigger.owner.clone());
        known.insert(trigger.id, Arc::new(trigger));
    }
    host.registry.retain(&known.values().map(|trigger| trigger.owner.plugin_id).collect());
    // Compiled ahead, so that the first task is not late. A failure shows when a claim tries again.
    for owner in owners.into_values().filter(|owner| !owner.disabled) {
        let host = Arc::clone(host);
        tokio::spawn(async move { registry::load(&host, &owner).await.map(drop) });
    }
    Ok(outlooks)
}
