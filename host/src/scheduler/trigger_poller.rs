//! The slow poll. It finds what no hint has told of: other hosts' edits and tasks, and leases that
//! have run out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use tokio::time::{Instant, sleep_until};

use super::{Audience, News};
use crate::{
    db,
    db::Conn,
    domain::{id::TriggerId, time::clock, trigger::Trigger},
    host::{Host, plugin_cache},
    maintenance::Deadlines,
    store,
    store::outlook::Outlook,
};

const INTERVAL: Duration = Duration::from_secs(6);
const INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(1);
/// However many hints there are, a survey is followed by a rest so many times as long.
const REST: u32 = 4;

/// The triggers that are in use.
#[derive(Default)]
struct Known {
    edition: String,
    triggers: HashMap<TriggerId, Arc<Trigger>>,
}

pub async fn run(host: &Arc<Host>, audience: &Audience) {
    let mut known = Known::default();
    loop {
        let (began, stopwatch) = (host.db.clock().now(), Instant::now());
        let (interval, rest) = match run_once(host, &mut known, audience).await {
            // Reading edited triggers is no sign that the next survey will be slow.
            Ok(edited) => (INTERVAL, if edited { Duration::ZERO } else { stopwatch.elapsed() * REST }),
            Err(error) => {
                tracing::warn!(%error, "cannot survey the triggers");
                host.signals.pulse(false);
                (INTERVAL_AFTER_ERROR, INTERVAL_AFTER_ERROR / 10)
            }
        };
        let rested = Instant::now() + rest;
        tokio::select! {
            _ = async { tokio::join!(host.signals.next_change(), sleep_until(rested)) } => {}
            () = host.db.clock().pause(began, interval) => {}
        }
    }
}

/// Tells whether any trigger had been edited.
async fn run_once(
    host: &Arc<Host>,
    known: &mut Known,
    Audience { news, deadlines, notices }: &Audience,
) -> db::Result<bool> {
    let mut conn = host.db.read().await?;
    let survey = store::outlook::take(&mut conn, &known.edition).await?;
    let (now, is_whole) = (host.db.clock().observe(survey.database_now), survey.edition != known.edition);
    if survey.needs_watchdog {
        // A failure must not keep the survey from its own work.
        let ended = host.db.backend().end_overdue_transactions(&mut conn).await;
        tracing::warn!(?ended, "ending transactions of Tickhost's that have outlived their limit");
    }
    if is_whole {
        reload(host, &mut conn, &mut known.triggers, &survey.outlooks).await?;
        known.edition = survey.edition;
        let outboxes =
            known.triggers.values().filter(|trigger| trigger.owner.is_built_in() && !trigger.policy().paused);
        let outboxes = outboxes.cloned().collect_vec();
        notices.send_if_modified(|old| std::mem::replace(old, outboxes).len() < old.len());
    }
    drop(conn);

    let active =
        survey.outlooks.iter().filter_map(|outlook| Some((known.triggers.get(&outlook.id)?, outlook))).collect_vec();
    let due = active.iter().map(|&(trigger, outlook)| {
        let planning = trigger.schedule().and_then(|schedule| match outlook.cursor {
            Some(cursor) if !clock::is_ahead(cursor, now) => schedule.next(Some(cursor)),
            _ => Some(now),
        });
        (Arc::clone(trigger), planning.into_iter().chain(outlook.due).min())
    });
    // The dispatcher hears first, so that it knows every trigger that a look reports.
    let _ = news.send(News::Survey { due: due.collect(), is_whole }).await;

    let watched =
        active.into_iter().filter(|(trigger, _)| trigger.source().deadline().is_some() && !trigger.policy().paused);
    let watched: Deadlines = watched.map(|(trigger, outlook)| (Arc::clone(trigger), outlook.has_ended_tasks)).collect();
    deadlines.send_if_modified(|old| {
        *old = watched;
        is_whole
    });
    Ok(is_whole)
}

/// Brings the triggers up to date with a survey of all.
async fn reload(
    host: &Arc<Host>,
    conn: &mut Conn,
    triggers: &mut HashMap<TriggerId, Arc<Trigger>>,
    outlooks: &[Outlook],
) -> db::Result<()> {
    host.signals.edited();
    let is_news =
        |outlook: &&Outlook| triggers.get(&outlook.id).is_none_or(|trigger| trigger.revision != outlook.revision);
    let changed = outlooks.iter().filter(is_news).map(|outlook| outlook.id).collect_vec();
    let changed = store::trigger::by_ids(conn, changed).await?;
    let owners = changed.iter().map(|trigger| &trigger.owner).filter(|owner| !owner.disabled);
    let owners = owners.unique_by(|owner| owner.plugin_id).cloned().collect_vec();

    let in_use: HashSet<_> = outlooks.iter().map(|outlook| outlook.id).collect();
    triggers.retain(|id, _| in_use.contains(id));
    host.metrics.retain(|id| in_use.contains(id));
    triggers.extend(changed.into_iter().map(|trigger| (trigger.id, Arc::new(trigger))));
    host.plugins.retain(&triggers.values().map(|trigger| trigger.owner.plugin_id).collect());

    // Loaded ahead, so that a first task is not late, and one by one, so that those which have work
    // now go first. A failure shows when a claim tries again.
    let host = Arc::clone(host);
    tokio::spawn(async move {
        for owner in owners {
            let _ = plugin_cache::load(&host, &owner).await;
        }
    });
    Ok(())
}
