//! Keeps a new reminder from being sent for every row of a table's history.

use chrono::TimeDelta;

use super::{Result, change::Change, registry, triggers};
use crate::{
    domain::id::{TriggerId, VersionId},
    store::{self, data::Watch},
};

/// A row that is overdue by more than this was hardly meant.
const OLD: TimeDelta = TimeDelta::days(1);

/// Pauses a deadline that is new, or watches other rows than before, if it has old rows that its
/// handler cannot make stop matching. `version` is the plugin's active one.
pub async fn pause_if_any(change: &mut Change<'_>, id: TriggerId, version: VersionId) -> Result<()> {
    let (host, tx) = (change.host, &mut change.tx);
    let (trigger, _, now) = triggers::lock(host, tx, id).await?;
    let settings = trigger.settings();
    // Whoever has set either has thought of the old rows.
    let Some(deadline) =
        trigger.source().deadline().filter(|_| settings.since.is_none() && trigger.overrides.paused.is_none())
    else {
        return Ok(());
    };
    let manifest = registry::manifest(tx, version, std::slice::from_ref(&trigger)).await?;
    if manifest.can_unmatch(deadline) {
        return Ok(());
    }
    let schema = host.bind(tx, &manifest).await?;
    let Ok(watch) = Watch::new(&schema, deadline, &settings, now - OLD) else { return Ok(()) };
    let (count, _) = watch.backlog(tx, id).await?;
    if count > 0 {
        let mut paused = trigger;
        paused.overrides.paused = Some(true);
        paused.old_rows = Some(count);
        store::trigger::save(tx, &paused).await?;
    }
    Ok(())
}
