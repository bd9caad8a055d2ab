//! Triggers that an admin adds beside those that a plugin declares.

use serde_json::json;

use super::{old_rows, removal};
use crate::{
    domain::{
        access::origin::Network,
        check_name, invalid,
        plugin::{manifest::Manifest, settings::signing_name},
        require,
        trigger::{Source, Trigger},
    },
    host::{plugin_cache, plugin_cache::LoadedPlugin},
    protocol::{
        plugin::PluginName,
        removal::Removed,
        trigger::{Addition, TriggerName, TriggerStatus},
    },
    service::{
        Error, Result,
        change::{Caller, Change},
        lookup, triggers,
    },
    store,
    store::plugin::Plugin,
};

pub async fn add(caller: &Caller, name: PluginName, addition: Addition) -> Result<TriggerStatus> {
    let host = &*caller.host;
    let trigger = addition.name.clone();
    let loaded = lookup::loaded_plugin(host, &name).await;
    let mut change = caller.change().await?;
    // An upload takes the same lock, so it either sees the new trigger or is seen by it.
    let (plugin, _) = lookup::lock_plugin(&mut change.tx, &name).await?;
    create(&mut change, &plugin, loaded.as_ref(), addition).await?;
    change.commit().await?;
    let name = TriggerName { team: name.team, plugin: name.plugin, trigger };
    let added = lookup::trigger(host, &name).await?;
    triggers::status(host, added).await
}

/// Adds a trigger, in a change that holds the team's lock.
pub async fn create(
    change: &mut Change<'_>,
    plugin: &Plugin,
    loaded: Option<&LoadedPlugin>,
    addition: Addition,
) -> Result<()> {
    let detail = json!(addition);
    let Addition { name, handler, source, overrides } = addition;
    check_name(&name)?;
    let installed = store::trigger::of_plugin(&mut change.tx, plugin.id).await?;
    if installed.iter().any(|trigger| trigger.name == name) {
        return Err(Error::Conflict(format!("plugin `{}` has a trigger `{name}` already", plugin.name)));
    }
    let model = installed.iter().find(|trigger| trigger.name == handler);
    let model = model.ok_or_else(|| Error::NotFound(format!("plugin `{}` has no trigger `{handler}`", plugin.name)))?;
    lookup::check_in_use(model)?;
    require!(*model.source() != Source::Outbox, "an outbox has no handler to add a trigger for");
    require!(model.job().is_none(), "`{handler}` is a job, and has no handler to share: add another job");
    require!(
        source.is_some() == (*model.source() == Source::Open),
        "`source` must be given for an `open` handler, and for no other"
    );

    let mut added = Trigger { name, overrides, old_rows: None, ..model.clone() };
    if let Some(choice) = source {
        added.declared.source = choice.try_into()?;
    }
    added.validate()?;
    match added.source().deadline() {
        Some(deadline) if deadline.chosen.is_some() => grant_table(change, &added, &installed).await?,
        _ => triggers::check_against(loaded, &added)?,
    }
    let now = change.host.db.clock().now();
    let id =
        store::trigger::create(&mut change.tx, plugin.id, &added.name, &added.declared, &added.overrides, now).await?;
    old_rows::check_new(change, id, added.owner.version).await?;
    store::plugin::touch(&mut change.tx, plugin.id).await?;
    change.note(plugin.team_id, "trigger.add", &added, detail).await
}

/// Checks the table that an admin has chosen for a deadline, and lets the team read what that needs.
async fn grant_table(change: &mut Change<'_>, added: &Trigger, installed: &[Trigger]) -> Result<()> {
    let owner = &added.owner;
    let tx = &mut change.tx;
    // The trigger must fit in with the plugin's others, but only its own needs are checked and granted.
    let mut whole = plugin_cache::manifest(tx, owner.version, installed).await?;
    whole.include(&added.as_declared())?;
    let mut alone = Manifest::default();
    alone.include(&added.as_declared())?;
    if let Some(obstacle) = change.host.obstacle(tx, &alone).await? {
        return Err(invalid!("{obstacle}").into());
    }
    let mut grants = store::team::grants(tx, owner.team_id).await?;
    grants.approve(&alone, Network::Public);
    change.set_grants(owner.team_id, &owner.team, &grants).await
}

/// Removes a trigger that an admin has added, or that the active version no longer declares. Its tasks go only with
/// `discard_tasks`.
pub async fn remove(caller: &Caller, name: &TriggerName, discard_tasks: bool) -> Result<Removed> {
    let removed = removal::with_retries(|| try_remove(caller, name, discard_tasks)).await?;
    caller.host.signals.removed();
    Ok(removed)
}

async fn try_remove(caller: &Caller, name: &TriggerName, discard_tasks: bool) -> Result<Removed> {
    let found = lookup::trigger(&caller.host, name).await?;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    store::team::lock(tx, found.owner.team_id).await?;
    let (trigger, _, now) = lookup::lock_trigger(&caller.host, tx, found.id).await?;
    if trigger.retired {
        // A run of an older version could still add tasks to the trigger.
        store::lease::revoke(tx, trigger.owner.plugin_id, now).await?;
    } else if !trigger.is_added() {
        return Err(Error::Conflict(format!(
            "the plugin declares trigger `{}`: pause it, or first upload a version without it",
            trigger.name
        )));
    }
    let removed = removal::remove_triggers(tx, &[trigger.id], discard_tasks).await?;
    store::setting::remove(tx, trigger.owner.plugin_id, &signing_name(&trigger.name)).await?;
    store::plugin::touch(tx, trigger.owner.plugin_id).await?;
    change.note(trigger.owner.team_id, "trigger.remove", &trigger, json!(removed)).await?;
    change.commit().await?;
    Ok(removed)
}
