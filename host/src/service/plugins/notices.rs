//! Sets where a team is told of dead tasks and overdue schedules.

use serde_json::Map;

use super::{PluginName, install, settings};
use crate::{
    domain::{access::grant::Approval, plugin::notice, trigger::BUILT_IN_PLUGIN},
    service::{Result, access::teams, change::Caller, plugins},
    store,
    store::plugin::Version,
};

/// Names the URL, and at the first time gives the team the plugin that sends to it.
pub async fn set_url(caller: &Caller, team: String, url: String, approval: Approval) -> Result<()> {
    caller.check(approval)?;
    let (name, mut change) = (PluginName { team, plugin: BUILT_IN_PLUGIN.into() }, caller.change().await?);
    let team = teams::find(&mut change.tx, &name.team).await?;
    store::team::lock(&mut change.tx, team).await?;
    store::plugin::create(&mut change.tx, team, &name.plugin).await?;
    let mut plugin = plugins::find(&mut change.tx, &name).await?;
    if plugin.active.is_none() {
        let (manifest, uploaded_at) = (notice::manifest(), caller.host.db.clock().now());
        let version = Version { digest: "built-in".into(), manifest, uploaded_at };
        let id = store::plugin::add_version(&mut change.tx, plugin.id, &version, &[]).await?;
        install::activate(&mut change, &mut plugin, id, &version.manifest).await?;
    }
    settings::set(&mut change, &plugin, Map::from_iter([(notice::URL.into(), url.into())]), approval).await?;
    change.commit().await
}
