//! The hosts that use the database, and what each is running.

use std::{collections::HashMap, time::Duration};

use chrono::TimeDelta;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Host, Result};
use crate::{
    domain::time::Timestamp,
    store::{self, db::Purpose, host::Presence, lease::Lease},
};

/// Seldom, because an idle host should leave the database alone.
pub const CHECK_IN_EVERY: Duration = Duration::from_secs(180);
/// How long a host that went without a word stays on the list.
const REMEMBERED: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Serialize, ToSchema)]
pub struct HostStatus {
    #[serde(flatten)]
    pub presence: Presence,
    /// It has missed a check-in, or has let a lease run out.
    pub silent: bool,
    pub leases: Vec<LeaseStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct LeaseStatus {
    pub token: i64,
    /// As `team/plugin/trigger`.
    pub trigger: String,
    pub tasks: usize,
    #[schema(value_type = String, format = DateTime)]
    pub taken_at: Timestamp,
    /// Null on SQLite, where a lease lasts as long as its host.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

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

pub async fn list(host: &Host) -> Result<Vec<HostStatus>> {
    let (conn, now) = (&mut host.db.read().await?, host.db.clock().now());
    let leases = store::lease::all(conn).await?;
    let triggers = store::trigger::by_ids(conn, leases.iter().map(|lease| lease.trigger)).await?;
    let names: HashMap<_, _> = triggers.iter().map(|trigger| (trigger.id, trigger.to_string())).collect();
    let show = |lease: &Lease| LeaseStatus {
        token: lease.token.0,
        trigger: names.get(&lease.trigger).cloned().unwrap_or_default(),
        tasks: lease.held.count(),
        taken_at: lease.taken_at,
        expires_at: host.db.is_shared().then_some(lease.expires_at),
    };
    let status = |presence: Presence| {
        let leases = leases.iter().filter(|lease| lease.host == presence.name).map(show).collect_vec();
        let has_missed = presence.seen_at + CHECK_IN_EVERY + TimeDelta::seconds(30) < now;
        let silent =
            has_missed || presence.lapsed || leases.iter().any(|lease| lease.expires_at.is_some_and(|end| end < now));
        HostStatus { presence, silent, leases }
    };
    let is_remembered = |presence: &Presence| presence.seen_at + REMEMBERED > now || presence.name == host.name;
    Ok(store::host::list(conn).await?.into_iter().filter(is_remembered).map(status).collect())
}
