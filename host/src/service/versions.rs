//! Shows a plugin's versions.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Host, Result, install,
    plugins::{self, PluginName},
};
use crate::{
    domain::{
        grant::Grants,
        id::{TeamId, VersionId},
        time::Timestamp,
    },
    store::{self, Conn},
};

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct VersionStatus {
    version: i64,
    /// The component's SHA-256.
    digest: String,
    #[schema(value_type = String, format = DateTime)]
    uploaded_at: Timestamp,
    /// What it asks for beyond the team's grants.
    needs: Grants,
}

/// A version that has been asked for, and is not active yet.
#[derive(Debug, Serialize, ToSchema)]
pub struct Waiting {
    #[serde(flatten)]
    version: VersionStatus,
    reason: String,
}

pub(super) async fn status(conn: &mut Conn, team: TeamId, id: VersionId) -> Result<VersionStatus> {
    let version = store::plugin::version(conn, id).await?;
    let needs = store::team::grants(conn, team).await?.lacking(&version.manifest);
    Ok(VersionStatus { version: id.0, digest: version.digest, uploaded_at: version.uploaded_at, needs })
}

pub(super) async fn waiting(host: &Host, conn: &mut Conn, team: TeamId, id: VersionId) -> Result<Waiting> {
    let version = status(conn, team, id).await?;
    if !version.needs.is_empty() {
        return Ok(Waiting {
            version,
            reason: "it needs an admin's approval: upload or activate it with ?approve=true".into(),
        });
    }
    let manifest = store::plugin::version(conn, id).await?.manifest;
    let obstacle = install::obstacle(host, conn, &manifest).await.unwrap_or_else(|error| Some(error.to_string()));
    Ok(Waiting { version, reason: obstacle.unwrap_or_else(|| "it can be activated now".into()) })
}

/// A page of them, the newest first.
pub async fn list(host: &Host, name: &PluginName, before: i64, limit: u32) -> Result<Vec<VersionStatus>> {
    let conn = &mut host.db.read().await?;
    let (plugin, mut statuses) = (plugins::find(conn, name).await?, Vec::new());
    for id in
        store::plugin::versions(conn, plugin.id).await?.into_iter().filter(|id| id.0 < before).take(limit as usize)
    {
        statuses.push(status(conn, plugin.team_id, id).await?);
    }
    Ok(statuses)
}
