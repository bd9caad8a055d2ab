//! Looks for deadline rows that the application has added or changed.
//!
//! Rows that have been delivered and still match pile up behind the present. So a look starts at
//! the floor that the last one found, and only now and then goes back to the beginning, for rows
//! that were written with a time long past. While that is quick, every look does.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};

use super::{News, Sighting};
use crate::{
    db,
    domain::{id::TriggerId, time::Timestamp, trigger::Trigger},
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    maintenance::Deadlines,
    tables,
    tables::{DeadlineRows, DueCheck},
    telemetry::about,
};

/// A floor lies this far behind, for rows whose transactions commit after their time.
const SLACK: TimeDelta = TimeDelta::seconds(10);
/// Looks from the beginning take one part in this many of the time, at the most.
const DUTY: u32 = 50;
const REPORT_EVERY: Duration = Duration::from_secs(600);

type Floors = HashMap<(TriggerId, i64), Timestamp>;

pub async fn run(host: &Host, news: &mpsc::Sender<News>, mut deadlines: watch::Receiver<Deadlines>) {
    let mut floors = Floors::new();
    let (mut next_full_look, mut next_report) = (Instant::now(), Instant::now());
    loop {
        let now = host.db.clock().now();
        let triggers: Vec<_> = deadlines.borrow_and_update().iter().map(|(trigger, _)| Arc::clone(trigger)).collect();
        let mut loaded = Vec::new();
        for trigger in triggers {
            // Compiling one must not hold up the look for the others. A claim does it, and finds its rows.
            if !host.plugins.is_compiled(&trigger.owner) {
                host.signals.due(trigger.id, now);
                continue;
            }
            match plugin_cache::load(host, &trigger.owner).await {
                // The trigger's trouble says what is wrong with its table.
                Ok(plugin) if DeadlineRows::of(&trigger, &plugin.bound.schema, now).is_err() => {}
                Ok(plugin) => loaded.push((trigger, plugin)),
                Err(error) => tracing::warn!(parent: &about(&trigger), %error, "cannot look for due rows"),
            }
        }

        let began = Instant::now();
        let full = began >= next_full_look;
        if full {
            floors.clear();
        }
        let sightings = run_once(host, &loaded, &floors, now).await;
        if full {
            next_full_look = began + Duration::min(began.elapsed() * DUTY, Duration::from_secs(600));
        }
        floors = sightings.iter().map(|seen| ((seen.trigger, seen.revision), seen.floor)).collect();
        let _ = news.send(News::Rows(sightings)).await;
        if !loaded.is_empty() && began >= next_report {
            next_report = began + REPORT_EVERY;
            for (trigger, plugin) in &loaded {
                // A failure has shown in the look.
                let _ = report_unreadable(host, trigger, plugin).await;
            }
        }

        tokio::select! {
            Ok(()) = deadlines.changed() => {}
            () = host.db.clock().pause(now, host.config.look_every.duration()), if !deadlines.borrow().is_empty() => {}
            else => return,
        }
    }
}

/// One statement for all the triggers. If that fails, one for each, so that only a broken one is missed.
async fn run_once(
    host: &Host,
    triggers: &[(Arc<Trigger>, LoadedPlugin)],
    floors: &Floors,
    now: Timestamp,
) -> Vec<Sighting> {
    if let Ok(sightings) = look(host, triggers, floors, now).await {
        return sightings;
    }
    let mut sightings = Vec::new();
    for one in triggers {
        match look(host, std::slice::from_ref(one), floors, now).await {
            Ok(seen) => sightings.extend(seen),
            Err(error) => {
                tracing::warn!(parent: &about(&one.0), %error, "cannot look for due rows");
                if !db::Error::from(error).is_transient() {
                    host.plugins.forget_schema(&one.0.owner).await;
                }
            }
        }
    }
    sightings
}

async fn look(
    host: &Host,
    triggers: &[(Arc<Trigger>, LoadedPlugin)],
    floors: &Floors,
    now: Timestamp,
) -> tables::Result<Vec<Sighting>> {
    let mut watches = Vec::new();
    for (trigger, plugin) in triggers {
        let floor = floors.get(&(trigger.id, trigger.revision)).copied();
        watches.extend(DeadlineRows::of(trigger, &plugin.bound.schema, now)?.map(|watch| (trigger.id, watch, floor)));
    }
    if watches.is_empty() {
        return Ok(Vec::new());
    }
    let looks = DeadlineRows::look(&mut host.db.read().await?, &watches, host.config.horizon(now)).await?;
    let mut sightings = Vec::new();
    for ((trigger, _), DueCheck { due, schema_changed }) in triggers.iter().zip(looks) {
        if schema_changed {
            host.plugins.forget_schema(&trigger.owner).await;
            continue;
        }
        let floor = due.map_or(now, |due| due.min(now)) - SLACK;
        sightings.push(Sighting { trigger: trigger.id, revision: trigger.revision, due, floor });
    }
    Ok(sightings)
}

/// Logs the rows that can never be delivered.
async fn report_unreadable(host: &Host, trigger: &Trigger, plugin: &LoadedPlugin) -> tables::Result<()> {
    if let Some(watch) = DeadlineRows::of(trigger, &plugin.bound.schema, host.db.clock().now())? {
        for row in watch.unreadable(&mut host.db.read().await?).await? {
            tracing::warn!(parent: &about(trigger), "{row}");
        }
    }
    Ok(())
}
