//! The hosts that use the database, and what each is running.

use std::collections::HashMap;

use chrono::TimeDelta;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::Result;
use crate::{
    domain::time::Timestamp,
    host::{
        Host,
        presence::{CHECK_IN_EVERY, REMEMBERED},
    },
    store,
    store::{host::Presence, lease::Lease},
};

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
    /// Null on a database that serves one host, where a lease lasts as long as its host.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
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
