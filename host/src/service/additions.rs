//! Triggers that an admin adds beside those that a plugin declares.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Error, Host, Result, install,
    plugins::PluginName,
    registry,
    triggers::{self, TriggerName, TriggerStatus},
};
use crate::{
    domain::{
        choice::Choice,
        invalid,
        manifest::{Manifest, check_name},
        origin::Network,
        plugin_settings::signing_name,
        require,
        settings::Settings,
        trigger::{Source, Trigger},
    },
    store::{self, Conn, db::Purpose},
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    name: String,
    /// The declared trigger whose handler and settings it takes.
    handler: String,
    /// For a handler that is declared as `open`, and for no other.
    source: Option<Choice>,
    /// Its overrides.
    #[serde(default)]
    settings: Settings,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Removed {
    /// Tasks that had not ended, and now never will.
    cancelled: u64,
}

pub async fn add(
    host: &Host,
    PluginName { team, plugin }: PluginName,
    Addition { name, handler, source, settings }: Addition,
) -> Result<TriggerStatus> {
    check_name(&name)?;
    check_name(&handler)?;
    let model =
        triggers::find(host, &TriggerName { team: team.clone(), plugin: plugin.clone(), trigger: handler }).await?;
    let loaded = registry::load(host, &model.owner).await.ok();
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    // An upload takes the same lock, so it either sees the new trigger or is seen by it.
    store::team::lock(&mut tx, model.owner.team_id).await?;
    let (model, _, now) = triggers::lock(host, &mut tx, model.id).await?;
    triggers::check_in_use(&model)?;
    if store::trigger::find(&mut tx, &team, &plugin, &name).await?.is_some() {
        return Err(Error::Conflict(format!("plugin `{plugin}` has a trigger `{name}` already")));
    }
    let mut added = Trigger { name, overrides: settings, ..model };
    require!(*added.source() != Source::Outbox, "an outbox has no handler to add a trigger for");
    require!(
        source.is_some() == (*added.source() == Source::Open),
        "`source` must be given for an `open` handler, and for no other"
    );
    if let Some(choice) = source {
        added.declared.source = choice.try_into()?;
    }
    added.validate()?;
    match added.source().deadline() {
        Some(deadline) if deadline.chosen_key.is_some() => grant_table(host, &mut tx, &added).await?,
        _ => triggers::check_against(loaded.as_ref(), &added)?,
    }
    store::trigger::create(&mut tx, added.owner.plugin_id, &added.name, &added.declared, &added.overrides, now).await?;
    store::plugin::touch(&mut tx, added.owner.plugin_id).await?;
    tx.commit().await?;
    host.signals.changed();
    triggers::status(host, &triggers::find(host, &TriggerName { team, plugin, trigger: added.name }).await?).await
}

/// Checks the table that an admin has chosen for a deadline, and lets the team read what that needs.
async fn grant_table(host: &Host, tx: &mut Conn, added: &Trigger) -> Result<()> {
    let installed = store::trigger::of_plugin(tx, added.owner.plugin_id).await?;
    let mut manifest = registry::manifest(tx, added.owner.version, &installed).await?;
    manifest.triggers.clear();
    manifest.include(&added.as_declared())?;
    if let Some(obstacle) = install::obstacle(host, tx, &manifest).await? {
        return Err(invalid!("{obstacle}").into());
    }
    let mut grants = store::team::grants(tx, added.owner.team_id).await?;
    manifest.tables.drain(..manifest.tables.len() - 1);
    grants.approve(&Manifest { tables: manifest.tables, ..Manifest::default() }, Network::Public);
    Ok(store::team::set_grants(tx, added.owner.team_id, &grants).await?)
}

pub async fn remove(host: &Host, name: &TriggerName) -> Result<Removed> {
    let trigger = triggers::find(host, name).await?;
    if !trigger.is_added() {
        return Err(Error::Conflict(format!(
            "the plugin declares trigger `{}`: pause it, or upload a version without it",
            trigger.name
        )));
    }
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    store::team::lock(&mut tx, trigger.owner.team_id).await?;
    triggers::lock(host, &mut tx, trigger.id).await?;
    let cancelled = store::trigger::remove(&mut tx, trigger.id).await?;
    store::setting::remove(&mut tx, trigger.owner.plugin_id, &signing_name(&trigger.name)).await?;
    store::plugin::touch(&mut tx, trigger.owner.plugin_id).await?;
    tx.commit().await?;
    host.signals.changed();
    tracing::info!(%trigger, cancelled, "removed");
    Ok(Removed { cancelled })
}
