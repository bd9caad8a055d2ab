//! Posts notices of their triggers' troubles to the teams that want them. While none does, it sends no statement.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::sync::watch;

use crate::{
    db::{Purpose, Result},
    domain::{plugin::notice, trigger::Trigger},
    host::{Host, health, plugin_cache},
    store,
    telemetry::about,
};

const INTERVAL: Duration = Duration::from_secs(30);

pub async fn run(host: &Host, mut outboxes: watch::Receiver<Vec<Arc<Trigger>>>) {
    loop {
        let now = host.db.clock().now();
        let current_outboxes = outboxes.borrow_and_update().clone();
        for outbox in current_outboxes {
            if let Err(error) = post(host, &outbox).await {
                tracing::warn!(parent: &about(&outbox), %error, "cannot post notices");
            }
        }
        tokio::select! {
            Ok(()) = outboxes.changed() => {}
            () = host.db.clock().pause(now, INTERVAL) => {}
        }
    }
}

/// Puts what the team has not been told yet into its outbox. It goes by what is stored, so no crash loses a notice.
async fn post(host: &Host, outbox: &Trigger) -> Result<()> {
    // A team that has jobs has the outbox too, whether or not it wants notices.
    let loaded = plugin_cache::load(host, &outbox.owner).await;
    if loaded.is_ok_and(|plugin| plugin.bound.values.get(notice::URL) == Ok(None)) {
        return Ok(());
    }
    let triggers = health::of_team(host, Some(&outbox.owner.team)).await?;
    let now = host.db.clock().now();
    let mut notices = Vec::new();
    for (trigger, health) in &triggers {
        if trigger.id != outbox.id {
            notices.extend(health.troubles.iter().filter_map(|trouble| notice::of(trigger, trouble, now)));
        }
    }
    if notices.is_empty() {
        return Ok(());
    }
    let mut tx = host.db.begin(Purpose::Claim).await?;
    // The outbox may have been deleted meanwhile.
    let locked = store::trigger::lock(&mut tx, outbox.id).await?;
    if locked.is_some() {
        store::queue::enqueue(&mut tx, outbox.id, &notices.iter().collect_vec(), now).await?;
    }
    tx.commit().await?;
    host.signals.due(outbox.id, now);
    Ok(())
}
