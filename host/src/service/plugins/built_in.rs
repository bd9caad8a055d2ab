//! The host's own plugin, which has a team's notices and jobs.

use super::activation;
use crate::{
    domain::{plugin::notice, trigger::BUILT_IN_PLUGIN},
    protocol::plugin::PluginName,
    service::{Result, change::Change, lookup},
    store,
    store::plugin::{Plugin, Version},
};

pub fn name(team: &str) -> PluginName {
    PluginName { team: team.into(), plugin: BUILT_IN_PLUGIN.into() }
}

/// Takes a team's lock, and gives the team the plugin unless it has that.
pub async fn lock(change: &mut Change<'_>, team: &str) -> Result<Plugin> {
    let name = name(team);
    let team = lookup::team(&mut change.tx, &name.team).await?;
    store::team::lock(&mut change.tx, team).await?;
    store::plugin::create(&mut change.tx, team, &name.plugin).await?;
    let mut plugin = lookup::plugin(&mut change.tx, &name).await?;
    if plugin.active.is_none() {
        let uploaded_at = change.host.db.clock().now();
        let version = Version { digest: "built-in".into(), manifest: notice::manifest(), uploaded_at };
        let id = store::plugin::add_version(&mut change.tx, plugin.id, &version, &[]).await?;
        activation::activate(change, &mut plugin, id, &version.manifest).await?;
    }
    Ok(plugin)
}
