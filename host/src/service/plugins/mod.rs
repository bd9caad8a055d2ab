//! Shows, disables and deletes a team's plugins.

pub mod activation;
pub mod built_in;
pub mod dry_run;
pub mod install;
pub mod notices;
pub mod settings;
pub mod versions;

use serde_json::{Value, json};

use super::{Error, Result, change::Caller, lookup, paging, triggers, triggers::removal};
use crate::{
    domain::{access::token::Role, plugin::manifest::Machine, trigger::Trigger},
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    protocol::{
        page::ByName,
        plugin::{PluginName, PluginStatus, VersionStatus, Waiting},
        removal::Removed,
    },
    store,
    store::plugin::Plugin,
};

pub async fn list(host: &Host, team: &str, page: &ByName) -> Result<Vec<PluginStatus>> {
    let team = lookup::team(&mut host.db.read().await?, team).await?;
    let plugins = store::plugin::list(&mut host.db.read().await?, team).await?;
    let mut statuses = Vec::new();
    for plugin in paging::by_name(page, plugins, |plugin| &plugin.name)? {
        statuses.push(status(host, plugin).await?);
    }
    Ok(statuses)
}

pub async fn show(host: &Host, name: &PluginName) -> Result<PluginStatus> {
    let plugin = lookup::plugin(&mut host.db.read().await?, name).await?;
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

/// Disables or enables a plugin. A disabled plugin starts no runs, as if each of its triggers were paused.
pub async fn disable(caller: &Caller, name: &PluginName, disabled: bool) -> Result<PluginStatus> {
    let mut change = caller.change().await?;
    let (mut plugin, _) = lookup::lock_plugin(&mut change.tx, name).await?;
    check_not_disabled_by_admin(caller, &plugin)?;
    for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
        if trigger.job().is_some() && !caller.is_admin() {
            let refusal = format!("the plugin has the job `{}`, which only an admin may pause", trigger.name);
            return Err(Error::Forbidden(refusal));
        }
        let switch = |trigger: &mut Trigger| {
            trigger.owner.disabled = disabled;
            Ok(())
        };
        triggers::edit(change.host, &mut change.tx, trigger.id, switch).await?;
    }
    plugin.disabled_by = disabled.then_some(caller.token.role);
    store::plugin::save(&mut change.tx, &plugin).await?;
    let action = if disabled { "plugin.disable" } else { "plugin.enable" };
    change.note(plugin.team_id, action, &plugin, Value::Null).await?;
    change.commit().await?;
    show(&caller.host, name).await
}

/// Deletes a plugin with its versions, settings, state and records. Its tasks go only with `discard_tasks`.
pub async fn remove(caller: &Caller, name: &PluginName, discard_tasks: bool) -> Result<Removed> {
    let removed = removal::with_retries(|| try_remove(caller, name, discard_tasks)).await?;
    caller.host.signals.removed();
    Ok(removed)
}

async fn try_remove(caller: &Caller, name: &PluginName, discard_tasks: bool) -> Result<Removed> {
    let mut change = caller.change().await?;
    let (plugin, _) = lookup::lock_plugin(&mut change.tx, name).await?;
    check_not_disabled_by_admin(caller, &plugin)?;
    let mut ids = Vec::new();
    for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
        if trigger.job().is_some() && caller.is_admin() {
            return Err(Error::Conflict(format!("the plugin has the job `{}`: remove that first", trigger.name)));
        }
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

/// Keeps a team from undoing an admin's `disable`.
fn check_not_disabled_by_admin(caller: &Caller, plugin: &Plugin) -> Result<()> {
    if plugin.disabled_by == Some(Role::Admin) && !caller.is_admin() {
        let message = "an admin has disabled the plugin, so only an admin may enable or delete it";
        return Err(Error::Forbidden(message.into()));
    }
    Ok(())
}

/// A page of a plugin's versions, the newest first.
pub async fn versions(host: &Host, name: &PluginName, before: i64, limit: u32) -> Result<Vec<VersionStatus>> {
    let conn = &mut host.db.read().await?;
    let plugin = lookup::plugin(conn, name).await?;
    let mut ids = store::plugin::versions(conn, plugin.id).await?;
    ids.retain(|id| id.0 < before);
    ids.truncate(limit as usize);
    let mut statuses = Vec::new();
    for id in ids {
        statuses.push(versions::status(conn, plugin.team_id, id).await?);
    }
    Ok(statuses)
}

/// The state machines of the active version, each with the column that it governs.
pub async fn machines(host: &Host, name: &PluginName) -> Result<Vec<(String, Machine)>> {
    let conn = &mut host.db.read().await?;
    let Some(version) = lookup::plugin(conn, name).await?.active else { return Ok(Vec::new()) };
    let tables = store::plugin::version(conn, version).await?.manifest.tables;
    let mut machines = Vec::new();
    for table in tables {
        for column in table.columns {
            if let Some(machine) = column.machine {
                machines.push((format!("{}.{}", table.name, column.name), machine));
            }
        }
    }
    Ok(machines)
}

/// The versions that are waiting, in one team or in all.
pub async fn waiting(host: &Host, team: Option<&str>) -> Result<Vec<(Plugin, Waiting)>> {
    let conn = &mut host.db.read().await?;
    let mut waiting = Vec::new();
    for plugin in store::plugin::all(conn).await? {
        let is_chosen = team.is_none_or(|team| team == plugin.team);
        if is_chosen && let Some(id) = plugin.waiting {
            let version = versions::waiting(host, conn, plugin.team_id, id).await?;
            waiting.push((plugin, version));
        }
    }
    Ok(waiting)
}
