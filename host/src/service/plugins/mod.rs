//! Shows, disables and deletes a team's plugins.

pub mod dry_run;
pub mod install;
pub mod notices;
pub mod settings;
pub mod versions;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use self::versions::{VersionStatus, Waiting};
use super::{
    Error, Result,
    access::teams,
    change::Caller,
    paging::ByName,
    triggers,
    triggers::{Removed, TriggerStatus, removal},
};
use crate::{
    db::Conn,
    domain::{
        access::{grant::Grants, token::Role},
        plugin::manifest::{Machine, Table},
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    store,
    store::plugin::Plugin,
};

/// How users name a plugin.
#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PluginName {
    pub team: String,
    pub plugin: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PluginStatus {
    pub name: String,
    pub active: Option<VersionStatus>,
    pub disabled: bool,
    /// Why the active version, or the part of it that needs some table, cannot run at present.
    pub problem: Option<String>,
    /// What the active version's deletes set off through foreign keys.
    pub cascades: Vec<String>,
    pub waiting: Option<Waiting>,
    pub triggers: Vec<TriggerStatus>,
}

pub async fn find(conn: &mut Conn, PluginName { team, plugin }: &PluginName) -> Result<Plugin> {
    let id = teams::find(conn, team).await?;
    store::plugin::find(conn, id, plugin)
        .await?
        .ok_or_else(|| Error::NotFound(format!("team `{team}` has no plugin `{plugin}`")))
}

/// Waits for the team's other changes, and returns the plugin and the grants as they are then.
pub async fn lock(tx: &mut Conn, name: &PluginName) -> Result<(Plugin, Grants)> {
    let team = teams::find(tx, &name.team).await?;
    let grants = store::team::lock(tx, team).await?;
    Ok((find(tx, name).await?, grants))
}

pub async fn list(host: &Host, team: &str, page: &ByName) -> Result<Vec<PluginStatus>> {
    let team = teams::find(&mut host.db.read().await?, team).await?;
    let plugins = store::plugin::list(&mut host.db.read().await?, team).await?;
    let mut statuses = Vec::new();
    for plugin in page.of(plugins, |plugin| &plugin.name)? {
        statuses.push(status(host, plugin).await?);
    }
    Ok(statuses)
}

pub async fn show(host: &Host, name: &PluginName) -> Result<PluginStatus> {
    let plugin = find(&mut host.db.read().await?, name).await?;
    status(host, plugin).await
}

async fn status(host: &Host, plugin: Plugin) -> Result<PluginStatus> {
    let mut status = PluginStatus {
        name: plugin.name,
        active: None,
        disabled: plugin.disabled_by.is_some(),
        problem: None,
        cascades: Vec::new(),
        waiting: None,
        triggers: Vec::new(),
    };
    let mut conn = host.db.read().await?;
    if let Some(id) = plugin.active {
        status.active = Some(versions::status(&mut conn, plugin.team_id, id).await?);
    }
    if let Some(id) = plugin.waiting {
        status.waiting = Some(versions::waiting(host, &mut conn, plugin.team_id, id).await?);
    }
    let installed = store::trigger::of_plugin(&mut conn, plugin.id).await?;
    drop(conn);

    if let Some(trigger) = installed.first() {
        match plugin_cache::load_current(host, &trigger.owner).await {
            Ok(LoadedPlugin { bound, .. }) => {
                status.problem = bound.schema.problems().first().map(ToString::to_string);
                status.cascades = bound.schema.cascades(&mut host.db.read().await?).await?;
            }
            Err(error) => status.problem = Some(error.to_string()),
        }
    }
    status.triggers = triggers::statuses(host, installed).await?;
    Ok(status)
}

/// A disabled plugin starts no runs, as if each of its triggers were paused.
pub async fn disable(caller: &Caller, name: &PluginName, disabled: bool) -> Result<PluginStatus> {
    let mut change = caller.change().await?;
    let (mut plugin, _) = lock(&mut change.tx, name).await?;
    check_word(caller, &plugin)?;
    for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
        triggers::edit(change.host, &mut change.tx, trigger.id, |trigger| {
            trigger.owner.disabled = disabled;
            Ok(())
        })
        .await?;
    }
    plugin.disabled_by = disabled.then_some(caller.token.role);
    store::plugin::save(&mut change.tx, &plugin).await?;
    change
        .note(plugin.team_id, if disabled { "plugin.disable" } else { "plugin.enable" }, &plugin, Value::Null)
        .await?;
    change.commit().await?;
    show(&caller.host, name).await
}

/// Deletes a plugin with its versions, settings, state and records. Its tasks go only with `discard_tasks`.
pub async fn remove(caller: &Caller, name: &PluginName, discard_tasks: bool) -> Result<Removed> {
    let removed = removal::patiently(|| try_remove(caller, name, discard_tasks)).await?;
    caller.host.signals.removed();
    Ok(removed)
}

async fn try_remove(caller: &Caller, name: &PluginName, discard_tasks: bool) -> Result<Removed> {
    let mut change = caller.change().await?;
    let (plugin, _) = lock(&mut change.tx, name).await?;
    check_word(caller, &plugin)?;
    let mut ids = Vec::new();
    for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
        if !caller.is_admin() && trigger.is_set_up_by_admin() {
            return Err(Error::Forbidden(format!(
                "an admin has set up trigger `{}`, so only an admin may delete the plugin",
                trigger.name
            )));
        }
        store::trigger::lock(&mut change.tx, trigger.id).await?;
        ids.push(trigger.id);
    }
    let removed = removal::remove_triggers(&mut change.tx, &ids, discard_tasks).await?;
    store::plugin::remove(&mut change.tx, plugin.id).await?;
    change.note(plugin.team_id, "plugin.delete", &plugin, json!(removed)).await?;
    change.commit().await?;
    Ok(removed)
}

/// A team cannot undo what an admin has said.
fn check_word(caller: &Caller, plugin: &Plugin) -> Result<()> {
    if plugin.disabled_by == Some(Role::Admin) && !caller.is_admin() {
        return Err(Error::Forbidden(
            "an admin has disabled the plugin, so only an admin may enable or delete it".into(),
        ));
    }
    Ok(())
}

/// A page of its versions, the newest first.
pub async fn versions(host: &Host, name: &PluginName, before: i64, limit: u32) -> Result<Vec<VersionStatus>> {
    let conn = &mut host.db.read().await?;
    let (plugin, mut statuses) = (find(conn, name).await?, Vec::new());
    for id in
        store::plugin::versions(conn, plugin.id).await?.into_iter().filter(|id| id.0 < before).take(limit as usize)
    {
        statuses.push(versions::status(conn, plugin.team_id, id).await?);
    }
    Ok(statuses)
}

/// The state machines of the active version, each with the column that it governs.
pub async fn machines(host: &Host, name: &PluginName) -> Result<Vec<(String, Machine)>> {
    let conn = &mut host.db.read().await?;
    let Some(version) = find(conn, name).await?.active else { return Ok(Vec::new()) };
    let tables = store::plugin::version(conn, version).await?.manifest.tables;
    let of_table = |Table { name, columns, .. }| {
        columns.into_iter().filter_map(move |column| Some((format!("{name}.{}", column.name), column.machine?)))
    };
    Ok(tables.into_iter().flat_map(of_table).collect())
}

/// The versions that are waiting, in one team or in all.
pub async fn waiting(host: &Host, team: Option<&str>) -> Result<Vec<(Plugin, Waiting)>> {
    let (conn, mut waiting) = (&mut host.db.read().await?, Vec::new());
    for plugin in store::plugin::all(conn).await? {
        if let Some(id) = plugin.waiting.filter(|_| team.is_none_or(|team| team == plugin.team)) {
            let version = versions::waiting(host, conn, plugin.team_id, id).await?;
            waiting.push((plugin, version));
        }
    }
    Ok(waiting)
}

/// Its active version, if it has one that can run at present.
pub async fn load(host: &Host, name: &PluginName) -> Option<LoadedPlugin> {
    let mut conn = host.db.read().await.ok()?;
    let plugin = find(&mut conn, name).await.ok()?;
    let owner = store::trigger::of_plugin(&mut conn, plugin.id).await.ok()?.pop()?.owner;
    drop(conn);
    plugin_cache::load(host, &owner).await.ok()
}
