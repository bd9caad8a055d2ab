//! Triggers that an admin adds beside those that a plugin declares.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{Removed, TriggerName, TriggerStatus, old_rows, removal};
use crate::{
    domain::{
        access::origin::Network,
        check_name, invalid,
        plugin::{manifest::Manifest, settings::signing_name},
        require,
        trigger::{Source, Trigger, chosen_source::ChosenSource, settings::Settings},
    },
    host::{plugin_cache, plugin_cache::LoadedPlugin},
    service::{
        Error, Result,
        access::teams,
        change::{Caller, Change},
        plugins,
        plugins::PluginName,
        triggers,
    },
    store,
    store::plugin::Plugin,
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    pub name: String,
    /// The declared trigger whose handler and settings it takes.
    pub handler: String,
    /// For a handler that is declared as `open`, and for no other.
    pub source: Option<ChosenSource>,
    #[serde(default)]
    pub overrides: Settings,
}

pub async fn add(caller: &Caller, name: PluginName, addition: Addition) -> Result<TriggerStatus> {
    let (host, trigger) = (&*caller.host, addition.name.clone());
    let loaded = plugins::load(host, &name).await;
    let mut change = caller.change().await?;
    // An upload takes the same lock, so it either sees the new trigger or is seen by it.
    let (plugin, _) = plugins::lock(&mut change.tx, &name).await?;
    create(&mut change, &plugin, loaded.as_ref(), addition).await?;
    change.commit().await?;
    triggers::status(host, triggers::find(host, &TriggerName { team: name.team, plugin: name.plugin, trigger }).await?)
        .await
}

/// The change holds the team's lock.
pub async fn create(
    change: &mut Change<'_>,
    plugin: &Plugin,
    loaded: Option<&LoadedPlugin>,
    addition: Addition,
) -> Result<()> {
    let (detail, Addition { name, handler, source, overrides }) = (json!(addition), addition);
    check_name(&name)?;
    let installed = store::trigger::of_plugin(&mut change.tx, plugin.id).await?;
    if installed.iter().any(|trigger| trigger.name == name) {
        return Err(Error::Conflict(format!("plugin `{}` has a trigger `{name}` already", plugin.name)));
    }
    let model = installed.iter().find(|trigger| trigger.name == handler);
    let model = model.ok_or_else(|| Error::NotFound(format!("plugin `{}` has no trigger `{handler}`", plugin.name)))?;
    triggers::check_in_use(model)?;
    require!(*model.source() != Source::Outbox, "an outbox has no handler to add a trigger for");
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
    let (owner, tx) = (&added.owner, &mut change.tx);
    let mut whole = plugin_cache::manifest(tx, owner.version, installed).await?;
    let mut alone = Manifest::default();
    whole.include(&added.as_declared()).and(alone.include(&added.as_declared()))?;
    if let Some(obstacle) = change.host.obstacle(tx, &alone).await? {
        return Err(invalid!("{obstacle}").into());
    }
    let mut grants = store::team::grants(tx, owner.team_id).await?;
    grants.approve(&alone, Network::Public);
    teams::set_grants(change, owner.team_id, &owner.team, &grants).await
}

/// Also removes a trigger that the active version no longer declares. Its tasks go only with `discard_tasks`.
pub async fn remove(caller: &Caller, name: &TriggerName, discard_tasks: bool) -> Result<Removed> {
    let removed = removal::patiently(|| try_remove(caller, name, discard_tasks)).await?;
    caller.host.signals.removed();
    Ok(removed)
}

async fn try_remove(caller: &Caller, name: &TriggerName, discard_tasks: bool) -> Result<Removed> {
    let found = triggers::find(&caller.host, name).await?;
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    store::team::lock(tx, found.owner.team_id).await?;
    let (trigger, _, now) = triggers::lock(&caller.host, tx, found.id).await?;
    if trigger.retired {
        // A run of an older version could still add tasks to it.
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
