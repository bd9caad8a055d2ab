//! Polls for deadline rows that the application has added or changed.
//!
//! Rows that have been delivered and still match pile up behind the present. So a scan starts at a *floor*: a little
//! before the first undelivered row that the last scan found. Only now and then does a full scan go back to the
//! beginning, for rows that were written with a time long past. While full scans are quick, every scan is one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{DeadlineDue, PollResult};
use crate::{
    db,
    domain::{id::TriggerId, time::Timestamp, trigger::Trigger},
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    maintenance::ActiveDeadline,
    tables,
    tables::{DeadlineRows, DueCheck},
    telemetry::about,
};

/// A floor lies this far behind, for rows whose transactions commit after their time.
const SLACK: TimeDelta = TimeDelta::seconds(10);
/// The time from one full scan to the next is so many times what the scan took.
const FULL_SCAN_FACTOR: u32 = 50;
const MAX_FULL_SCAN_INTERVAL: Duration = Duration::from_secs(600);
/// How often the rows that can never be delivered are logged.
const REPORT_INTERVAL: Duration = Duration::from_secs(600);

/// The floor of each trigger, by its id and revision.
type Floors = HashMap<(TriggerId, i64), Timestamp>;

/// A deadline whose table can be scanned.
struct LoadedDeadline {
    trigger: Arc<Trigger>,
    plugin: LoadedPlugin,
}

pub async fn run(
    host: &Host,
    dispatcher: &mpsc::Sender<PollResult>,
    mut deadlines: watch::Receiver<Vec<ActiveDeadline>>,
) {
    let mut floors = Floors::new();
    let mut next_full_scan = Instant::now();
    let mut next_report = Instant::now();
    loop {
        let now = host.db.clock().now();
        let triggers: Vec<_> = deadlines.borrow_and_update().iter().map(|active| Arc::clone(&active.trigger)).collect();
        let loaded = load_plugins(host, triggers, now).await;

        let began = Instant::now();
        let is_full_scan = began >= next_full_scan;
        if is_full_scan {
            floors.clear();
        }
        let found = run_once(host, &loaded, &floors, now).await;
        if is_full_scan {
            next_full_scan = began + (began.elapsed() * FULL_SCAN_FACTOR).min(MAX_FULL_SCAN_INTERVAL);
        }
        floors = found.iter().map(|found| ((found.trigger, found.revision), found.floor)).collect();
        let _ = dispatcher.send(PollResult::Deadlines(found)).await;

        if !loaded.is_empty() && began >= next_report {
            next_report = began + REPORT_INTERVAL;
            for deadline in &loaded {
                // The scan has already logged any failure.
                let _ = report_unreadable(host, deadline).await;
            }
        }

        let interval = host.config.look_every.duration();
        tokio::select! {
            Ok(()) = deadlines.changed() => {}
            () = host.db.clock().pause(now, interval), if !deadlines.borrow().is_empty() => {}
            else => return,
        }
    }
}

/// Pairs each trigger with its plugin, and leaves out those that cannot be scanned at present.
async fn load_plugins(host: &Host, triggers: Vec<Arc<Trigger>>, now: Timestamp) -> Vec<LoadedDeadline> {
    let mut loaded = Vec::new();
    for trigger in triggers {
        // Compiling one plugin must not hold up the scan for the others. A claim compiles it, and finds its rows.
        if !host.plugins.is_compiled(&trigger.owner) {
            host.signals.due(trigger.id, now);
            continue;
        }
        match plugin_cache::load(host, &trigger.owner).await {
            // The trigger's health says what is wrong with its table.
            Ok(plugin) if DeadlineRows::of(&trigger, &plugin.bound.schema, now).is_err() => {}
            Ok(plugin) => loaded.push(LoadedDeadline { trigger, plugin }),
            Err(error) => tracing::warn!(parent: &about(&trigger), %error, "cannot look for due rows"),
        }
    }
    loaded
}

/// Scans for all deadlines in one statement. If that fails, each gets its own, so that only a broken one is missed.
async fn run_once(host: &Host, deadlines: &[LoadedDeadline], floors: &Floors, now: Timestamp) -> Vec<DeadlineDue> {
    if let Ok(found) = scan(host, deadlines, floors, now).await {
        return found;
    }
    let mut all_found = Vec::new();
    for deadline in deadlines {
        match scan(host, std::slice::from_ref(deadline), floors, now).await {
            Ok(found) => all_found.extend(found),
            Err(error) => {
                tracing::warn!(parent: &about(&deadline.trigger), %error, "cannot look for due rows");
                if !db::Error::from(error).is_transient() {
                    host.plugins.forget_schema(&deadline.trigger.owner).await;
                }
            }
        }
    }
    all_found
}

async fn scan(
    host: &Host,
    deadlines: &[LoadedDeadline],
    floors: &Floors,
    now: Timestamp,
) -> tables::Result<Vec<DeadlineDue>> {
    let mut scans = Vec::new();
    for LoadedDeadline { trigger, plugin } in deadlines {
        let floor = floors.get(&(trigger.id, trigger.revision)).copied();
        if let Some(rows) = DeadlineRows::of(trigger, &plugin.bound.schema, now)? {
            scans.push((trigger.id, rows, floor));
        }
    }
    if scans.is_empty() {
        return Ok(Vec::new());
    }
    let checks = DeadlineRows::check_due(&mut host.db.read().await?, &scans, host.config.horizon(now)).await?;
    let mut found = Vec::new();
    for (LoadedDeadline { trigger, .. }, DueCheck { due, schema_changed }) in deadlines.iter().zip(checks) {
        if schema_changed {
            host.plugins.forget_schema(&trigger.owner).await;
            continue;
        }
        let floor = due.map_or(now, |due| due.min(now)) - SLACK;
        found.push(DeadlineDue { trigger: trigger.id, revision: trigger.revision, due, floor });
    }
    Ok(found)
}

/// Logs the rows that can never be delivered.
async fn report_unreadable(host: &Host, deadline: &LoadedDeadline) -> tables::Result<()> {
    let LoadedDeadline { trigger, plugin } = deadline;
    if let Some(rows) = DeadlineRows::of(trigger, &plugin.bound.schema, host.db.clock().now())? {
        let unreadable = rows.unreadable(&mut host.db.read().await?).await?;
        for row in unreadable {
            tracing::warn!(parent: &about(trigger), "{row}");
        }
    }
    Ok(())
}
