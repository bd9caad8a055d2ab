//! Tells teams of dead tasks and overdue schedules.

use itertools::Itertools;
use serde_json::Map;

use super::{
    Host, Result,
    change::Caller,
    health, install,
    plugins::{self, PluginName},
    settings, teams,
};
use crate::{
    domain::{grant::Approval, notice, trigger::Trigger},
    store::{self, db::Purpose, plugin::Version},
};

/// Names the URL, and at the first time gives the team the plugin that sends to it.
pub async fn set_url(caller: &Caller, team: String, url: String, approval: Approval) -> Result<()> {
    caller.check(approval)?;
    let (name, mut change) = (PluginName { team, plugin: notice::PLUGIN.into() }, caller.change().await?);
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

/// Puts what the team has not been told yet into its outbox. It goes by what is stored, so no crash loses a notice.
pub async fn post(host: &Host, outbox: &Trigger) -> Result<()> {
    let (triggers, now) = (health::of_team(host, Some(&outbox.owner.team)).await?, host.db.clock().now());
    let notices = triggers
        .iter()
        .filter(|(trigger, _)| trigger.id != outbox.id)
        .flat_map(|(trigger, health)| health.troubles.iter().filter_map(|trouble| notice::of(trigger, trouble, now)))
        .collect_vec();
    if notices.is_empty() {
        return Ok(());
    }
    let mut tx = host.db.begin(Purpose::Claim).await?;
    // It may have been deleted meanwhile.
    if store::trigger::lock(&mut tx, outbox.id).await?.is_some() {
        store::queue::enqueue(&mut tx, outbox.id, &notices.iter().collect_vec(), now).await?;
    }
    tx.commit().await?;
    host.signals.due(outbox.id, now);
    Ok(())
}
