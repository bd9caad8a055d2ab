//! The hosts that use the database, and what each is running.

use std::collections::HashMap;

use chrono::TimeDelta;
use itertools::Itertools;

use super::Result;
use crate::{
    host::{
        Host,
        presence::{CHECK_IN_EVERY, REMEMBERED},
    },
    protocol::host::{HostStatus, LeaseStatus, Presence},
    store,
    store::lease::Lease,
};

/// How late a check-in may be before its host counts as silent.
const CHECK_IN_GRACE: TimeDelta = TimeDelta::seconds(30);

pub async fn list(host: &Host) -> Result<Vec<HostStatus>> {
    let conn = &mut host.db.read().await?;
    let now = host.db.clock().now();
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
    let mut statuses = Vec::new();
    for row in store::host::list(conn).await? {
        let store::host::Presence { name, version, started_at, seen_at, lapsed } = row;
        let is_remembered = seen_at + REMEMBERED > now || name == host.name;
        if !is_remembered {
            continue;
        }
        let leases = leases.iter().filter(|lease| lease.host == name).map(show).collect_vec();
        let has_missed_check_in = seen_at + CHECK_IN_EVERY + CHECK_IN_GRACE < now;
        let has_expired_lease = leases.iter().any(|lease| lease.expires_at.is_some_and(|end| end < now));
        let silent = has_missed_check_in || lapsed || has_expired_lease;
        let presence = Presence { name, version, started_at, seen_at };
        statuses.push(HostStatus { presence, silent, leases });
    }
    Ok(statuses)
}
