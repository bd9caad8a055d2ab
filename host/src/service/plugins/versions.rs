//! Shows a plugin's versions.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    db::Conn,
    domain::{
        access::grant::Grants,
        id::{TeamId, VersionId},
        plugin::manifest::Manifest,
        time::Timestamp,
    },
    host::Host,
    service::{Error, Result},
    store,
    store::plugin::Plugin,
};

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct VersionStatus {
    pub version: i64,
    /// The component's SHA-256.
    pub digest: String,
    #[schema(value_type = String, format = DateTime)]
    pub uploaded_at: Timestamp,
    /// What it asks for beyond the team's grants.
    pub needs: Grants,
}

/// A version that has been asked for, and is not active yet.
#[derive(Debug, Serialize, ToSchema)]
pub struct Waiting {
    #[serde(flatten)]
    pub version: VersionStatus,
    pub reason: String,
}

pub async fn status(conn: &mut Conn, team: TeamId, id: VersionId) -> Result<VersionStatus> {
    let version = store::plugin::version(conn, id).await?;
    let needs = store::team::grants(conn, team).await?.lacking(&version.manifest);
    Ok(VersionStatus { version: id.0, digest: version.digest, uploaded_at: version.uploaded_at, needs })
}

pub async fn waiting(host: &Host, conn: &mut Conn, team: TeamId, id: VersionId) -> Result<Waiting> {
    let version = status(conn, team, id).await?;
    if !version.needs.is_empty() {
        return Ok(Waiting {
            version,
            reason: "it needs an admin's approval, in the console or with `tickhost plugin activate --approve`".into(),
        });
    }
    let manifest = store::plugin::version(conn, id).await?.manifest;
    let obstacle = host.obstacle(conn, &manifest).await.unwrap_or_else(|error| Some(error.to_string()));
    Ok(Waiting { version, reason: obstacle.unwrap_or_else(|| "it can be activated now".into()) })
}

/// The manifest of a version, which must be this plugin's.
pub async fn manifest(conn: &mut Conn, plugin: &Plugin, id: VersionId) -> Result<Manifest> {
    if !store::plugin::versions(conn, plugin.id).await?.contains(&id) {
        return Err(Error::NotFound(format!("plugin `{}` has no version {}", plugin.name, id.0)));
    }
    Ok(store::plugin::version(conn, id).await?.manifest)
}
