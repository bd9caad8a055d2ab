//! Sets where a team is told of dead tasks and overdue schedules.

use serde_json::Map;

use super::{activation, settings};
use crate::{
    domain::{access::grant::Approval, plugin::notice, trigger::BUILT_IN_PLUGIN},
    protocol::plugin::PluginName,
    service::{Result, change::Caller, lookup},
    store,
    store::plugin::Version,
};

/// Sets the URL for notices. The first time, it also gives the team the plugin that sends to it.
pub async fn set_url(caller: &Caller, team: String, url: String, approval: Approval) -> Result<()> {
    caller.check(approval)?;
    let name = PluginName { team, plugin: BUILT_IN_PLUGIN.into() };
    let mut change = caller.change().await?;
    let team = lookup::team(&mut change.tx, &name.team).await?;
    store::team::lock(&mut change.tx, team).await?;
    store::plugin::create(&mut change.tx, team, &name.plugin).await?;
    let mut plugin = lookup::plugin(&mut change.tx, &name).await?;
    if plugin.active.is_none() {
        let uploaded_at = caller.host.db.clock().now();
        let version = Version { digest: "built-in".into(), manifest: notice::manifest(), uploaded_at };
        let id = store::plugin::add_version(&mut change.tx, plugin.id, &version, &[]).await?;
        activation::activate(&mut change, &mut plugin, id, &version.manifest).await?;
    }
    let patch = Map::from_iter([(notice::URL.into(), url.into())]);
    settings::set(&mut change, &plugin, patch, approval).await?;
    change.commit().await
}
