//! Keeps this host on the list of hosts.

use crate::service::{Host, hosts};

pub async fn run(host: &Host) {
    loop {
        tokio::time::sleep(hosts::CHECK_IN_EVERY).await;
        if let Err(error) = hosts::check_in(host).await {
            tracing::warn!(%error, "cannot check in");
        }
    }
}
