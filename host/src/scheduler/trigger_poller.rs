//! Polls the triggers, for what no signal has told of: other hosts' edits and tasks, and leases that have run out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use tokio::time::{Instant, sleep_until};

use super::{PollResult, Subscribers, TriggerDue};
use crate::{
    db,
    db::Conn,
    domain::{
        id::TriggerId,
        plugin::notice,
        time::{Timestamp, clock},
        trigger::{Owner, Trigger},
    },
    host::{Host, plugin_cache},
    maintenance::ActiveDeadline,
    store,
    store::trigger_poll::PolledTrigger,
};

const INTERVAL: Duration = Duration::from_secs(6);
const INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(1);
/// However many signals there are, a poll is followed by a pause so many times as long.
const PAUSE_FACTOR: u32 = 4;

/// The triggers that are in use, as of the poll that had this fingerprint.
#[derive(Default)]
struct KnownTriggers {
    fingerprint: String,
    by_id: HashMap<TriggerId, Arc<Trigger>>,
}

pub async fn run(host: &Arc<Host>, subscribers: &Subscribers) {
    let mut known = KnownTriggers::default();
    loop {
        let polled_at = host.db.clock().now();
        let began = Instant::now();
        let (interval, min_pause) = match run_once(host, &mut known, subscribers).await {
            // Reading edited triggers is no sign that the next poll will be slow.
            Ok(has_edits) if has_edits => (INTERVAL, Duration::ZERO),
            Ok(_) => (INTERVAL, began.elapsed() * PAUSE_FACTOR),
            Err(error) => {
                tracing::warn!(%error, "cannot survey the triggers");
                host.signals.pulse(false);
                (INTERVAL_AFTER_ERROR, INTERVAL_AFTER_ERROR / 10)
            }
        };
        let no_sooner = Instant::now() + min_pause;
        let signalled = async { tokio::join!(host.signals.next_change(), sleep_until(no_sooner)) };
        tokio::select! {
            _ = signalled => {}
            () = host.db.clock().pause(polled_at, interval) => {}
        }
    }
}

/// Polls and publishes the result. Tells whether any trigger had been added, edited or removed.
async fn run_once(host: &Arc<Host>, known: &mut KnownTriggers, subscribers: &Subscribers) -> db::Result<bool> {
    let mut conn = host.db.read().await?;
    let poll = store::trigger_poll::poll(&mut conn, &known.fingerprint).await?;
    let now = host.db.clock().observe(poll.database_now);
    let has_edits = poll.fingerprint != known.fingerprint;
    if poll.has_overdue_transactions {
        // A failure must not keep the poll from its own work.
        let ended = host.db.backend().end_overdue_transactions(&mut conn).await;
        tracing::warn!(?ended, "ending transactions of Tickhost's that have outlived their limit");
    }
    if has_edits {
        reload(host, &mut conn, &mut known.by_id, &poll.triggers).await?;
        known.fingerprint = poll.fingerprint;
        publish_notice_outboxes(known, subscribers);
    }
    drop(conn);

    let mut triggers = Vec::with_capacity(poll.triggers.len());
    let mut deadlines = Vec::new();
    for polled in &poll.triggers {
        let Some(trigger) = known.by_id.get(&polled.id).filter(|trigger| host.config.runs(trigger)) else { continue };
        triggers.push(TriggerDue { trigger: Arc::clone(trigger), due: next_due(trigger, polled, now) });
        if trigger.source().deadline().is_some() && !trigger.policy().paused {
            deadlines.push(ActiveDeadline { trigger: Arc::clone(trigger), has_ended_tasks: polled.has_ended_tasks });
        }
    }
    // The dispatcher is told first, so that it knows every trigger that the deadline poller reports.
    let _ = subscribers.dispatcher.send(PollResult::Triggers { triggers, is_complete: has_edits }).await;
    // The list is always replaced, but only an edit wakes those who wait for it.
    subscribers.deadlines.send_if_modified(|published| {
        *published = deadlines;
        has_edits
    });
    Ok(has_edits)
}

/// When a claim next has a task to take, a lease to recover or an occurrence to plan.
fn next_due(trigger: &Trigger, polled: &PolledTrigger, now: Timestamp) -> Option<Timestamp> {
    let next_occurrence = trigger.schedule().and_then(|schedule| match polled.cursor {
        Some(cursor) if !clock::is_ahead(cursor, now) => schedule.next(Some(cursor)),
        _ => Some(now),
    });
    [next_occurrence, polled.due].into_iter().flatten().min()
}

/// Replaces the list of outboxes for notices, and wakes the loop that posts them if the list has grown.
fn publish_notice_outboxes(known: &KnownTriggers, subscribers: &Subscribers) {
    let is_for_notices = |trigger: &&Arc<Trigger>| {
        trigger.owner.is_built_in() && trigger.name == notice::OUTBOX && !trigger.policy().paused
    };
    let outboxes = known.by_id.values().filter(is_for_notices).cloned().collect_vec();
    subscribers.notice_outboxes.send_if_modified(|published| {
        let has_grown = outboxes.len() > published.len();
        *published = outboxes;
        has_grown
    });
}

/// Brings the triggers up to date with a poll that lists all of them.
async fn reload(
    host: &Arc<Host>,
    conn: &mut Conn,
    triggers: &mut HashMap<TriggerId, Arc<Trigger>>,
    polled: &[PolledTrigger],
) -> db::Result<()> {
    host.signals.edited();
    let has_changed =
        |polled: &&PolledTrigger| triggers.get(&polled.id).is_none_or(|known| known.revision != polled.revision);
    let changed_ids = polled.iter().filter(has_changed).map(|polled| polled.id).collect_vec();
    let changed = store::trigger::by_ids(conn, changed_ids).await?;
    let owners = changed.iter().map(|trigger| &trigger.owner).filter(|owner| !owner.disabled);
    let owners = owners.unique_by(|owner| owner.plugin_id).cloned().collect_vec();

    let in_use: HashSet<_> = polled.iter().map(|polled| polled.id).collect();
    triggers.retain(|id, _| in_use.contains(id));
    host.metrics.retain(|id| in_use.contains(id));
    triggers.extend(changed.into_iter().map(|trigger| (trigger.id, Arc::new(trigger))));
    let plugins_in_use: HashSet<_> = triggers.values().map(|trigger| trigger.owner.plugin_id).collect();
    host.plugins.retain(&plugins_in_use);

    tokio::spawn(preload_plugins(Arc::clone(host), owners));
    Ok(())
}

/// Loads plugins ahead, so that a first task is not late. It takes them one by one, so that those which have work
/// now go first. A failure shows when a claim tries again.
async fn preload_plugins(host: Arc<Host>, owners: Vec<Owner>) {
    for owner in owners {
        let _ = plugin_cache::load(&host, &owner).await;
    }
}
