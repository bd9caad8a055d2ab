//! Reads the audit log.

use crate::{
    host::Host,
    protocol::audit::{AuditEntry, AuditPage},
    service::{Result, lookup, paging},
    store,
    store::audit::{Entry, Selection},
};

/// A page of one team's entries or of all, the newest first.
pub async fn list(host: &Host, team: Option<&str>, page: AuditPage) -> Result<Vec<AuditEntry>> {
    let AuditPage { actor, action, before, limit } = page;
    let conn = &mut host.db.read().await?;
    let limit = paging::size(limit)?;
    let team = match team {
        Some(name) => Some(lookup::team(conn, name).await?),
        None => None,
    };
    let entries = store::audit::list(conn, team, Selection { actor, action, before }, limit).await?;
    Ok(entries.into_iter().map(AuditEntry::from).collect())
}

impl From<Entry> for AuditEntry {
    fn from(entry: Entry) -> Self {
        let Entry { id, at, actor, action, subject, detail } = entry;
        Self { id, at, actor, action, subject, detail }
    }
}
