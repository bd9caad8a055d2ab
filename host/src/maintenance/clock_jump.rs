//! Brings back the events and retries that were planned while the database's clock was ahead.

use std::time::Duration;

use crate::{db, db::Purpose, host::Host, store};

/// The pause between passes. A pass that no signal has asked for finds jumps that no host has noticed.
const INTERVAL: Duration = Duration::from_secs(600);
const INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(5);

pub async fn run(host: &Host) {
    loop {
        let pause = match run_once(host).await {
            Ok(()) => INTERVAL,
            Err(error) => {
                tracing::warn!(%error, "cannot look for tasks that were planned while the clock was ahead");
                INTERVAL_AFTER_ERROR
            }
        };
        let _ = tokio::time::timeout(pause, host.signals.next_clock_jump()).await;
    }
}

async fn run_once(host: &Host) -> db::Result<()> {
    let pages = store::clock_jump::find(&mut host.db.read().await?, host.db.clock().now()).await?;
    for page in pages {
        let mut tx = host.db.begin(Purpose::Run).await?;
        // The host's own reading may be from before a jump forward, and then sound tasks would run early.
        let now = host.db.clock().observe(tx.now().await?);
        let tasks = store::clock_jump::replan(&mut tx, page, now).await?;
        tx.wake_hosts().await?;
        tx.commit().await?;
        host.signals.changed();
        tracing::warn!(tasks, "tasks that were planned while the clock was ahead have been planned again");
    }
    Ok(())
}
