//! Looks for what teams want to be told of. While none has asked, it sends no statement.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    domain::trigger::Trigger,
    service::{Host, notices},
    telemetry::about,
};

const INTERVAL: Duration = Duration::from_secs(30);

pub async fn run(host: &Host, mut outboxes: watch::Receiver<Vec<Arc<Trigger>>>) {
    loop {
        let (now, teams) = (host.db.clock().now(), outboxes.borrow_and_update().clone());
        for outbox in teams {
            if let Err(error) = notices::post(host, &outbox).await {
                tracing::warn!(parent: &about(&outbox), %error, "cannot post notices");
            }
        }
        tokio::select! {
            Ok(()) = outboxes.changed() => {}
            () = host.db.clock().pause(now, INTERVAL) => {}
        }
    }
}
