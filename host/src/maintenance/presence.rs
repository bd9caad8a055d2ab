//! Checks in at intervals, so that this host stays on the list of hosts.

use crate::host::{Host, presence};

pub async fn run(host: &Host) {
    loop {
        tokio::time::sleep(presence::CHECK_IN_EVERY).await;
        if let Err(error) = presence::check_in(host).await {
            tracing::warn!(%error, "cannot check in");
        }
    }
}
