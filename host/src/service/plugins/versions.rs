//! Shows a plugin's versions.

use crate::{
    db::Conn,
    domain::{
        id::{TeamId, VersionId},
        plugin::manifest::Manifest,
    },
    host::Host,
    protocol::plugin::{VersionStatus, Waiting},
    service::{Error, Result},
    store,
    store::plugin::Plugin,
};

pub async fn status(conn: &mut Conn, team: TeamId, id: VersionId) -> Result<VersionStatus> {
    let version = store::plugin::version(conn, id).await?;
    let needs = store::team::grants(conn, team).await?.lacking(&version.manifest);
    Ok(VersionStatus { version: id.0, digest: version.digest, uploaded_at: version.uploaded_at, needs })
}

pub async fn waiting(host: &Host, conn: &mut Conn, team: TeamId, id: VersionId) -> Result<Waiting> {
    let version = status(conn, team, id).await?;
    if !version.needs.is_empty() {
        let reason = "it needs an admin's approval, in the console or with `tickhost plugin activate --approve`";
        return Ok(Waiting { version, reason: reason.into() });
    }
    let manifest = store::plugin::version(conn, id).await?.manifest;
    let reason = match host.obstacle(conn, &manifest).await {
        Ok(None) => "it can be activated now".into(),
        Ok(Some(obstacle)) => obstacle,
        Err(error) => error.to_string(),
    };
    Ok(Waiting { version, reason })
}

/// The manifest of a version, which must be this plugin's.
pub async fn manifest(conn: &mut Conn, plugin: &Plugin, id: VersionId) -> Result<Manifest> {
    if !store::plugin::versions(conn, plugin.id).await?.contains(&id) {
        return Err(Error::NotFound(format!("plugin `{}` has no version {}", plugin.name, id.0)));
    }
    Ok(store::plugin::version(conn, id).await?.manifest)
}
