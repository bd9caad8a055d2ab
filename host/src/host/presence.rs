//! This host's entry on the list of hosts.

use std::time::Duration;

use chrono::TimeDelta;

use super::Host;
use crate::{
    db::{Purpose, Result},
    domain::time::Timestamp,
    store,
};

/// Check-ins are seldom, because an idle host should leave the database alone.
pub const CHECK_IN_EVERY: Duration = Duration::from_secs(180);
/// How long a host that stopped without checking out stays on the list.
pub const REMEMBERED: TimeDelta = TimeDelta::hours(1);

pub async fn check_in(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::host::check_in(&mut tx, &host.name, host.db.clock().now()).await?;
    tx.commit().await
}

/// Makes a host's first check-in. A host that has the database to itself knows that the others have gone.
pub async fn arrive(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let now = host.db.clock().now();
    if !host.db.is_shared() {
        store::lease::expire_all(&mut tx).await?;
    }
    let not_seen_since = if host.db.is_shared() { now - REMEMBERED } else { Timestamp::MAX_UTC };
    store::host::forget(&mut tx, not_seen_since).await?;
    store::host::check_in(&mut tx, &host.name, now).await?;
    tx.commit().await
}

pub async fn leave(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::host::check_out(&mut tx, &host.name).await?;
    tx.commit().await
}
