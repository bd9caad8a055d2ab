//! Keeps this host on the list of hosts.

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
/// How long a host that went without a word stays on the list.
pub const REMEMBERED: TimeDelta = TimeDelta::hours(1);

pub async fn check_in(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::host::check_in(&mut tx, &host.name, host.db.clock().now()).await?;
    Ok(tx.commit().await?)
}

/// A host's first check-in. One that has the database to itself knows that the others have gone.
pub async fn arrive(host: &Host) -> Result<()> {
    let (mut tx, now) = (host.db.begin(Purpose::Bookkeeping).await?, host.db.clock().now());
    if !host.db.is_shared() {
        store::lease::expire_all(&mut tx).await?;
    }
    store::host::forget(&mut tx, if host.db.is_shared() { now - REMEMBERED } else { Timestamp::MAX_UTC }).await?;
    store::host::check_in(&mut tx, &host.name, now).await?;
    Ok(tx.commit().await?)
}

pub async fn leave(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::host::check_out(&mut tx, &host.name).await?;
    Ok(tx.commit().await?)
}
