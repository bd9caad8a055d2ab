//! Finds teams, plugins and triggers by the names that users give, and takes their locks.

use super::{Error, Result};
use crate::{
    db::Conn,
    domain::{
        access::grant::Grants,
        id::{TeamId, TriggerId},
        time::Timestamp,
        trigger::Trigger,
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    protocol::{plugin::PluginName, trigger::TriggerName},
    store,
    store::plugin::Plugin,
};

pub async fn team(conn: &mut Conn, name: &str) -> Result<TeamId> {
    let found = store::team::find(conn, name).await?;
    found.ok_or_else(|| Error::NotFound(format!("there is no team `{name}`")))
}

pub async fn plugin(conn: &mut Conn, name: &PluginName) -> Result<Plugin> {
    let team_id = team(conn, &name.team).await?;
    let found = store::plugin::find(conn, team_id, &name.plugin).await?;
    found.ok_or_else(|| Error::NotFound(format!("team `{}` has no plugin `{}`", name.team, name.plugin)))
}

/// Waits for the team's other changes, and returns the plugin and the grants as they are then.
pub async fn lock_plugin(tx: &mut Conn, name: &PluginName) -> Result<(Plugin, Grants)> {
    let team_id = team(tx, &name.team).await?;
    let grants = store::team::lock(tx, team_id).await?;
    Ok((plugin(tx, name).await?, grants))
}

/// A plugin's active version, if it has one that can run at present.
pub async fn loaded_plugin(host: &Host, name: &PluginName) -> Option<LoadedPlugin> {
    let mut conn = host.db.read().await.ok()?;
    let found = plugin(&mut conn, name).await.ok()?;
    let mut installed = store::trigger::of_plugin(&mut conn, found.id).await.ok()?;
    drop(conn);
    let owner = installed.pop()?.owner;
    plugin_cache::load(host, &owner).await.ok()
}

pub async fn trigger(host: &Host, name: &TriggerName) -> Result<Trigger> {
    let TriggerName { team, plugin, trigger } = name;
    let found = store::trigger::find(&mut host.db.read().await?, team, plugin, trigger).await?;
    found.ok_or_else(|| {
        Error::NotFound(format!("team `{team}` has no active plugin `{plugin}` with a trigger `{trigger}`"))
    })
}

/// Takes a trigger's lock, and returns the trigger as it is then, with its cursor and the time.
pub async fn lock_trigger(
    host: &Host,
    tx: &mut Conn,
    id: TriggerId,
) -> Result<(Trigger, Option<Timestamp>, Timestamp)> {
    let locked = store::trigger::lock(tx, id).await?;
    let trigger = store::trigger::by_ids(tx, [id]).await?.pop();
    let (Some(locked), Some(trigger)) = (locked, trigger) else {
        return Err(Error::NotFound("the trigger has just been removed".into()));
    };
    let now = host.db.clock().observe(locked.database_now);
    Ok((trigger, locked.cursor, now))
}

pub async fn cursor(host: &Host, trigger: &Trigger) -> Result<Option<Timestamp>> {
    Ok(store::trigger::cursor(&mut host.db.read().await?, trigger.id).await?)
}

pub fn wrong_kind(trigger: &Trigger, wanted: &str) -> Error {
    Error::Conflict(format!("trigger `{}` is of the kind `{}`, not a {wanted}", trigger.name, trigger.source()))
}

pub fn check_in_use(trigger: &Trigger) -> Result<()> {
    if trigger.retired {
        return Err(Error::Conflict(format!("the active version no longer declares trigger `{}`", trigger.name)));
    }
    Ok(())
}
