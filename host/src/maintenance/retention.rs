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
        retention::{Class, STEP, Waste},
    },
};

/// A host makes a pass once it has sent so many statements, and an idle one after the interval.
const STATEMENTS: u64 = 2000;
const INTERVAL: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_secs(5);

/// About how many records each class has. Other hosts' passes can only make it fewer.
#[derive(Default)]
struct Census {
    counts: HashMap<Class, u64>,
    last_id: i64,
}

pub async fn run(host: &Host) {
    let mut census = Census::default();
    loop {
        let (began, statements) = (Instant::now(), host.metrics.statements.get());
        let passed = run_once(host, &mut census).await;
        let passed = passed.inspect_err(|error| tracing::warn!(%error, "cannot delete old records")).is_ok();
        let rest = async {
            sleep(PAUSE).await;
            while passed && began.elapsed() < INTERVAL && host.metrics.statements.get() < statements + STATEMENTS {
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            () = rest => {}
            () = host.signals.next_removal() => {}
        }
    }
}

async fn run_once(host: &Host, census: &mut Census) -> db::Result<()> {
    let (now, kept) = (host.db.clock().now(), host.config.keep_runs);
    let removals = store::removal::unfinished(&mut host.db.read().await?).await?;
    for removed in removals {
        clear(host, Waste::LeftBy(removed)).await?;
    }
    clear(host, Waste::KeysExpiredBy(now)).await?;
    clear(host, Waste::RecordsBefore(now - host.config.keep_for.delta())).await?;

    let added = retention::records_after(&mut host.db.read().await?, census.last_id).await?;
    for (class, count, last_id) in added {
        *census.counts.entry(class).or_default() += count;
        census.last_id = census.last_id.max(last_id);
    }
    for (&class, count) in census.counts.iter_mut().filter(|(_, count)| **count > kept.into()) {
        let surplus = retention::surplus(&mut host.db.read().await?, class, kept).await?;
        if let Some(waste) = surplus {
            clear(host, waste).await?;
        }
        *count = kept.into();
    }
    Ok(())
}

/// It rests between steps for as long as each took, and gives way to any lock as a run does.
async fn clear(host: &Host, waste: Waste) -> db::Result<()> {
    loop {
        let mut tx = host.db.begin(Purpose::Run).await?;
        let began = Instant::now();
        let deleted = retention::step(&mut tx, waste).await?;
        tx.commit().await?;
        if deleted < STEP {
            return Ok(());
        }
        sleep(began.elapsed()).await;
    }
}
