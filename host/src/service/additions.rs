//! Triggers that an admin adds beside those that a plugin declares.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Error, Host, Result, registry,
    triggers::{self, TriggerName, TriggerStatus},
};
use crate::{
    domain::{manifest::check_name, settings::Settings, trigger::Trigger},
    store::{self, db::Purpose},
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    name: String,
    /// The declared trigger whose handler and settings it takes.
    handler: String,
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
    team: String,
    plugin: String,
    Addition { name, handler, settings }: Addition,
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
    let added = Trigger { name, overrides: settings, ..model };
    added.validate()?;
    triggers::check_against(loaded.as_ref(), &added)?;
    store::trigger::create(&mut tx, added.owner.plugin_id, &added.name, &added.declared, &added.overrides, now).await?;
    tx.announce().await?;
    tx.commit().await?;
    host.signals.changed();
    triggers::status(host, &triggers::find(host, &TriggerName { team, plugin, trigger: added.name }).await?).await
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
    triggers::lock(host, &mut tx, trigger.id).await?;
    let cancelled = store::trigger::remove(&mut tx, trigger.id).await?;
    tx.announce().await?;
    tx.commit().await?;
    host.signals.changed();
    tracing::info!(%trigger, cancelled, "removed");
    Ok(Removed { cancelled })
}
