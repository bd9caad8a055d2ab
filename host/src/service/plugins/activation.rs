//! Makes a stored version the active one, and brings its plugin's triggers into line with it.

use serde_json::json;

use crate::{
    domain::{
        id::VersionId,
        plugin::manifest::Manifest,
        trigger::{Deadline, Trigger, settings::Settings},
    },
    host::Host,
    protocol::plugin::PluginName,
    service::{Error, Result, change::Change, lookup, secrets, triggers, triggers::old_rows},
    store,
    store::plugin::Plugin,
};

/// Activates the versions that were waiting for something which has since been put right. It follows
/// a change that has committed, so a failure here is not that change's.
pub async fn activate_waiting(host: &Host, actor: &str) {
    let listing = async { store::plugin::all(&mut host.db.read().await?).await };
    let plugins = match listing.await {
        Ok(plugins) => plugins,
        Err(error) => {
            tracing::warn!(%error, "cannot look for waiting versions");
            return;
        }
    };
    for plugin in plugins {
        if plugin.waiting.is_none() {
            continue;
        }
        let name = PluginName { team: plugin.team.clone(), plugin: plugin.name.clone() };
        if let Err(error) = activate_if_ready(host, actor, &name).await {
            tracing::warn!(%plugin, %error, "cannot activate the waiting version");
        }
    }
}

async fn activate_if_ready(host: &Host, actor: &str, name: &PluginName) -> Result<()> {
    let mut change = Change::begin(host, actor).await?;
    let (mut plugin, grants) = lookup::lock_plugin(&mut change.tx, name).await?;
    let Some(id) = plugin.waiting else { return Ok(()) };
    let manifest = store::plugin::version(&mut change.tx, id).await?.manifest;
    if !grants.lacking(&manifest).is_empty() {
        return Ok(());
    }
    let obstacle = host.obstacle(&mut change.tx, &manifest).await;
    if !matches!(obstacle, Ok(None)) {
        return Ok(());
    }
    activate(&mut change, &mut plugin, id, &manifest).await?;
    change.commit().await
}

/// Activates a version, in a change that holds the team's lock.
pub async fn activate(
    change: &mut Change<'_>,
    plugin: &mut Plugin,
    version: VersionId,
    manifest: &Manifest,
) -> Result<()> {
    let host = change.host;
    let tx = &mut change.tx;
    let installed = store::trigger::of_plugin(tx, plugin.id).await?;
    check_kinds(&installed, manifest)?;
    secrets::seal_new(host, tx, plugin.id, manifest).await?;
    let before = match plugin.active {
        Some(active) => store::plugin::version(tx, active).await?.manifest,
        None => Manifest::default(),
    };
    // The deadlines that are new, or watch other rows than before.
    let mut new_deadlines = Vec::new();
    for old in &installed {
        let declared = manifest.triggers.iter().find(|declared| declared.name == old.declared.name);
        let redeclare = |trigger: &mut Trigger| {
            trigger.retired = declared.is_none();
            if let Some(declared) = declared {
                trigger.redeclare(declared);
            }
            Ok(())
        };
        let new = triggers::edit(host, tx, old.id, redeclare).await?;
        let has_new_query = |deadline: &Deadline| before.query(&deadline.table) != manifest.query(&deadline.table);
        if !watch_same_rows(old, &new) || new.source().deadline().is_some_and(has_new_query) {
            new_deadlines.push(old.id);
        }
    }
    let now = host.db.clock().now();
    for declared in &manifest.triggers {
        if !installed.iter().any(|old| old.name == declared.name) {
            let id = store::trigger::create(tx, plugin.id, &declared.name, declared, &Settings::default(), now).await?;
            if declared.source.deadline().is_some() {
                new_deadlines.push(id);
            }
        }
    }
    plugin.earlier = plugin.active;
    plugin.active = Some(version);
    plugin.waiting = None;
    store::plugin::save(tx, plugin).await?;
    for id in new_deadlines {
        old_rows::check_new(change, id, version).await?;
    }
    let detail = json!({"version": version, "before": plugin.earlier});
    change.note(plugin.team_id, "plugin.activate", &*plugin, detail).await
}

/// Tells whether two triggers watch the same rows. Two that are no deadlines do.
pub fn watch_same_rows(old: &Trigger, new: &Trigger) -> bool {
    let old_rows = old.source().deadline().map(|rows| (&rows.table, &rows.column, &rows.filter));
    let new_rows = new.source().deadline().map(|rows| (&rows.table, &rows.column, &rows.filter));
    old_rows == new_rows
}

/// Checks that no trigger changes its handler or kind, because its stored tasks make sense only to those.
fn check_kinds(installed: &[Trigger], manifest: &Manifest) -> Result<()> {
    for declared in &manifest.triggers {
        let Some(old) = installed.iter().find(|old| old.name == declared.name) else { continue };
        let name = &old.name;
        let was = old.source();
        let becomes = &declared.source;
        if old.is_added() {
            return Err(Error::Conflict(format!(
                "an admin has added a trigger `{name}`: remove it, or give the new one another name"
            )));
        }
        if !was.is_same_kind(becomes) {
            return Err(Error::Conflict(format!(
                "trigger `{name}` is of the kind `{was}` and cannot become `{becomes}`: give the new one another name"
            )));
        }
    }
    Ok(())
}
