//! Sets where a team is told of dead tasks and overdue schedules.

use serde_json::Map;

use super::{built_in, settings};
use crate::{
    domain::{access::grant::Approval, plugin::notice},
    service::{Result, change::Caller},
};

/// Sets the URL for notices. The first time, it also gives the team the plugin that sends to it.
pub async fn set_url(caller: &Caller, team: String, url: String, approval: Approval) -> Result<()> {
    caller.check(approval)?;
    let mut change = caller.change().await?;
    let plugin = built_in::lock(&mut change, &team).await?;
    let patch = Map::from_iter([(notice::URL.into(), url.into())]);
    settings::set(&mut change, &plugin, patch, approval).await?;
    change.commit().await
}
