//! Shows and edits triggers.

pub mod additions;
pub mod old_rows;
pub mod removal;
pub mod schedule;
pub mod signing;
pub mod time_columns;

use serde_json::{Map, Value, json};

use super::{
    Result,
    change::{Caller, Change},
    lookup,
};
use crate::{
    db::Conn,
    domain::{
        Invalid,
        id::TriggerId,
        plugin::settings::signing_name,
        schedule::rhythm::Rhythm,
        time::Timestamp,
        trigger::{Trigger, settings::Settings},
    },
    host::{Host, health, plugin_cache, plugin_cache::LoadedPlugin},
    protocol::trigger::{TriggerName, TriggerStatus},
    store,
    store::occurrences,
    tables::DeadlineRows,
};

pub async fn status(host: &Host, trigger: Trigger) -> Result<TriggerStatus> {
    Ok(statuses(host, vec![trigger]).await?.remove(0))
}

/// The statuses of triggers, which must all be of one plugin.
pub async fn statuses(host: &Host, triggers: Vec<Trigger>) -> Result<Vec<TriggerStatus>> {
    let Some(owner) = triggers.first().map(|trigger| trigger.owner.clone()) else { return Ok(Vec::new()) };
    let loaded = plugin_cache::load(host, &owner).await;
    let triggers = health::of(host, triggers).await?;
    let now = host.db.clock().now();
    let stored = store::setting::of_plugin(&mut host.db.read().await?, owner.plugin_id).await?;
    let mut statuses = Vec::new();
    for (trigger, health) in triggers {
        let secret = stored.iter().find(|setting| setting.name == signing_name(&trigger.name));
        let mut status = TriggerStatus {
            name: trigger.name.clone(),
            kind: trigger.source().to_string(),
            handler: trigger.declared.name.clone(),
            retired: trigger.retired,
            policy: trigger.policy(),
            declared: trigger.declared.settings.clone(),
            overrides: trigger.overrides.clone(),
            signed: secret.is_some(),
            warnings: health.unreadable.clone(),
            health,
            words: None,
            missing_index: None,
        };
        if let Some(Rhythm::Cron(cron)) = trigger.schedule().map(|schedule| schedule.rhythm) {
            status.words = Some(cron.to_string());
            status.warnings = cron.warnings(now);
        }
        status.warnings.extend(signing::warning(host, &trigger, secret));
        if !host.config.runs(&trigger) {
            status.warnings.push("this host leaves it to others, because it was started without --sql-jobs".into());
        }
        if let Ok(loaded) = &loaded
            && let Some(deadline) = trigger.source().deadline()
        {
            status.missing_index = loaded.bound.schema.missing_index(deadline);
        }
        statuses.push(status);
    }
    Ok(statuses)
}

/// Merges a JSON merge patch into the overrides. A null goes back to what the plugin declares.
pub async fn patch(caller: &Caller, name: &TriggerName, patch: Map<String, Value>) -> Result<TriggerStatus> {
    let host = &*caller.host;
    let found = lookup::trigger(host, name).await?;
    let loaded = plugin_cache::load(host, &found.owner).await.ok();
    let mut change = caller.change().await?;
    let trigger = set_overrides(&mut change, found.id, loaded.as_ref(), |overrides| overrides.patched(patch)).await?;
    change.commit().await?;
    status(host, trigger).await
}

/// Replaces a trigger's overrides by what `new` makes of them.
pub async fn set_overrides(
    change: &mut Change<'_>,
    id: TriggerId,
    loaded: Option<&LoadedPlugin>,
    new: impl FnOnce(&Settings) -> std::result::Result<Settings, Invalid>,
) -> Result<Trigger> {
    let mut before = Settings::default();
    let replace = |trigger: &mut Trigger| {
        let overrides = new(&trigger.overrides)?;
        before = std::mem::replace(&mut trigger.overrides, overrides);
        Ok(())
    };
    let trigger = edit(change.host, &mut change.tx, id, replace).await?;
    check_against(loaded, &trigger)?;
    let detail = json!({"before": before, "after": trigger.overrides});
    change.note(trigger.owner.team_id, "trigger.override", &trigger, detail).await?;
    Ok(trigger)
}

/// Checks a trigger's settings against the tables, where its plugin can run at present.
pub fn check_against(plugin: Option<&LoadedPlugin>, trigger: &Trigger) -> Result<()> {
    if let Some(plugin) = plugin.filter(|_| !trigger.retired) {
        DeadlineRows::of(trigger, &plugin.bound.schema, Timestamp::UNIX_EPOCH)?;
    }
    Ok(())
}

/// Changes a trigger under its lock, so that no claim sees half of the change and no edit undoes another.
pub async fn edit(
    host: &Host,
    tx: &mut Conn,
    id: TriggerId,
    change: impl FnOnce(&mut Trigger) -> std::result::Result<(), Invalid>,
) -> Result<Trigger> {
    let (old, cursor, now) = lookup::lock_trigger(host, tx, id).await?;
    let mut new = old.clone();
    change(&mut new)?;
    new.validate().map_err(|error| error.within(format_args!("trigger `{}`", new.name)))?;
    if new.overrides.paused != Some(true) {
        new.old_rows = None;
    }
    store::trigger::save(tx, &new).await?;
    occurrences::hand_over(tx, &old, &new, cursor, now).await?;
    if old.settings() != new.settings() || old.retired != new.retired {
        store::trigger::note_edit(tx, id, now).await?;
    }
    if old.policy().rate != new.policy().rate {
        store::trigger::rest(tx, id, None).await?;
    }
    if old.policy().on_dead != new.policy().on_dead {
        store::queue::release_behind_dead(tx, id).await?;
    }
    Ok(new)
}
