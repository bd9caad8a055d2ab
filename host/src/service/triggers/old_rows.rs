//! Keeps a reminder from being sent for every row of a table's history.

use chrono::TimeDelta;

use crate::{
    domain::{
        id::{TriggerId, VersionId},
        time::Timestamp,
        trigger::Trigger,
    },
    host::plugin_cache,
    service::{Result, change::Change, lookup},
    store,
    store::time_column::ANY,
    tables,
    tables::DeadlineRows,
};

/// A row that is overdue by more than this was hardly meant.
const OLD: TimeDelta = TimeDelta::days(1);

/// Looks for old rows of a deadline that is new, or watches other rows than before. `version` is the plugin's
/// active one.
pub async fn check_new(change: &mut Change<'_>, id: TriggerId, version: VersionId) -> Result<()> {
    let (trigger, _, now) = lookup::lock_trigger(change.host, &mut change.tx, id).await?;
    // Whoever has set `since` or `paused` has thought of the old rows.
    if trigger.settings().since.is_some() || trigger.overrides.paused.is_some() {
        return Ok(());
    }
    pause_if_any(change, trigger, version, now).await
}

/// Looks for old rows of the deadlines on a column whose format has changed. Their rows have other times now, and
/// would be delivered again.
///
/// `table` is a full name. It and `column` are [`ANY`] for the format of all other columns.
pub async fn check_reread(change: &mut Change<'_>, table: &str, column: &str) -> Result<()> {
    for plugin in store::plugin::all(&mut change.tx).await? {
        let Some(version) = plugin.active else { continue };
        for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
            let Some(deadline) = trigger.source().deadline() else { continue };
            let is_affected = if column == ANY {
                true
            } else if column == deadline.column {
                let full_name = tables::full_name(&mut change.tx, &deadline.table).await?;
                full_name.is_some_and(|name| name == table)
            } else {
                false
            };
            if is_affected && !trigger.retired && trigger.overrides.paused != Some(true) {
                let (trigger, _, now) = lookup::lock_trigger(change.host, &mut change.tx, trigger.id).await?;
                pause_if_any(change, trigger, version, now).await?;
            }
        }
    }
    Ok(())
}

/// Pauses a deadline that has old rows to deliver, unless its handler can make them stop matching.
async fn pause_if_any(change: &mut Change<'_>, mut trigger: Trigger, version: VersionId, now: Timestamp) -> Result<()> {
    let host = change.host;
    let tx = &mut change.tx;
    let Some(deadline) = trigger.source().deadline() else { return Ok(()) };
    let manifest = plugin_cache::manifest(tx, version, std::slice::from_ref(&trigger)).await?;
    if manifest.can_unmatch(deadline) {
        return Ok(());
    }
    let schema = host.bind(tx, &manifest).await?;
    let Ok(rows) = DeadlineRows::new(&schema, deadline, &trigger.settings(), now - OLD) else { return Ok(()) };
    let (count, _) = rows.backlog(tx, trigger.id).await?;
    if count > 0 {
        trigger.overrides.paused = Some(true);
        trigger.old_rows = Some(count);
        store::trigger::save(tx, &trigger).await?;
    }
    Ok(())
}
