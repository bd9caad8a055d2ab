//! Keeps the host's own tables from growing.

use std::{collections::HashMap, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    db,
    db::Purpose,
    host::Host,
    store,
    store::{
        retention,
        retention::{Class, Deletable, STEP},
    },
};

/// A host makes a pass once it has sent so many statements, and an idle one after the interval.
const STATEMENTS: u64 = 2000;
const INTERVAL: Duration = Duration::from_secs(600);
/// How often a host checks whether a pass is due.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// About how many records each class has. Other hosts' passes can only make it fewer.
#[derive(Default)]
struct RecordCounts {
    by_class: HashMap<Class, u64>,
    /// The newest record that has been counted.
    last_id: i64,
}

pub async fn run(host: &Host) {
    let mut counts = RecordCounts::default();
    loop {
        let began = Instant::now();
        let statements_before = host.metrics.statements.get();
        let result = run_once(host, &mut counts).await;
        if let Err(error) = &result {
            tracing::warn!(%error, "cannot delete old records");
        }
        let has_failed = result.is_err();
        let next_pass = async {
            loop {
                sleep(CHECK_INTERVAL).await;
                let has_been_busy = host.metrics.statements.get() >= statements_before + STATEMENTS;
                if has_failed || has_been_busy || began.elapsed() >= INTERVAL {
                    break;
                }
            }
        };
        tokio::select! {
            () = next_pass => {}
            () = host.signals.next_removal() => {}
        }
    }
}

async fn run_once(host: &Host, counts: &mut RecordCounts) -> db::Result<()> {
    let now = host.db.clock().now();
    let kept = host.config.keep_runs;
    let removals = store::removal::unfinished(&mut host.db.read().await?).await?;
    for removed in removals {
        clear(host, Deletable::LeftBy(removed)).await?;
    }
    clear(host, Deletable::KeysExpiredBy(now)).await?;
    if host.db.engine().locks_gaps {
        clear(host, Deletable::KeysOfEndedTimers).await?;
    }
    clear(host, Deletable::RecordsBefore(now - host.config.keep_for.delta())).await?;

    let added = retention::records_after(&mut host.db.read().await?, counts.last_id).await?;
    for (class, count, last_id) in added {
        *counts.by_class.entry(class).or_default() += count;
        counts.last_id = counts.last_id.max(last_id);
    }
    for (&class, count) in &mut counts.by_class {
        if *count <= u64::from(kept) {
            continue;
        }
        let surplus = retention::surplus(&mut host.db.read().await?, class, kept).await?;
        if let Some(deletable) = surplus {
            clear(host, deletable).await?;
        }
        *count = u64::from(kept);
    }
    Ok(())
}

/// Deletes rows in steps. It pauses after each for as long as that took, and gives way to any lock as a run does.
async fn clear(host: &Host, deletable: Deletable) -> db::Result<()> {
    loop {
        let mut tx = host.db.begin(Purpose::Run).await?;
        let began = Instant::now();
        let deleted = retention::step(&mut tx, deletable).await?;
        tx.commit().await?;
        if deleted < STEP {
            return Ok(());
        }
        sleep(began.elapsed()).await;
    }
}
