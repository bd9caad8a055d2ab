//! Shows a plugin's versions, and loads one for a dry run.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Error, Host, Result, install,
    plugins::{self, PluginName},
    registry::{self, Loaded},
};
use crate::{
    domain::{
        grant::Grants,
        id::{TeamId, TriggerId, VersionId},
        manifest::Manifest,
        time::Timestamp,
        trigger::{Owner, Source, Trigger},
    },
    store::{self, Conn, plugin::Plugin},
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
    pub reason: String,
}

pub async fn status(conn: &mut Conn, team: TeamId, id: VersionId) -> Result<VersionStatus> {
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

/// A version, or else the active one, with the triggers that it would have if it were active.
pub async fn try_out(host: &Host, plugin: &Plugin, version: Option<VersionId>) -> Result<(Loaded, Vec<Trigger>)> {
    let version = version
        .or(plugin.active)
        .ok_or_else(|| Error::Conflict(format!("plugin `{}` has no active version: name one", plugin.name)))?;
    let mut conn = host.db.read().await?;
    let manifest = manifest(&mut conn, plugin, version).await?;
    let needs = store::team::grants(&mut conn, plugin.team_id).await?.lacking(&manifest);
    if !needs.is_empty() {
        return Err(Error::Forbidden(format!(
            "the version needs more than the team is granted, which an admin can add with `tickhost team grant`: {}",
            serde_json::json!(needs)
        )));
    }
    let Plugin { id: plugin_id, team_id, team, name, .. } = plugin.clone();
    let owner = Owner { team_id, team, plugin_id, plugin: name, version, revision: 0, disabled: false };

    let mut triggers = store::trigger::of_plugin(&mut conn, plugin_id).await?;
    drop(conn);
    triggers.retain_mut(|trigger| {
        let Some(declared) = manifest.triggers.iter().find(|declared| declared.name == trigger.declared.name) else {
            return false;
        };
        let fits = declared.source == Source::Open || declared.source.is_same_kind(trigger.source());
        trigger.redeclare(declared);
        (trigger.owner, trigger.retired) = (owner.clone(), false);
        fits
    });
    for (number, declared) in (1..).zip(manifest.triggers) {
        if !triggers.iter().any(|trigger| trigger.name == declared.name) {
            // No stored trigger has a negative id.
            let (id, name, overrides) = (TriggerId(-number), declared.name.clone(), Default::default());
            triggers.push(Trigger { id, revision: 0, owner: owner.clone(), name, declared, overrides, retired: false });
        }
    }
    let loaded = Loaded {
        reach: registry::bind(host, &owner, &triggers).await?.into(),
        program: registry::program(host, version).await?,
    };
    Ok((loaded, triggers))
}

/// The manifest of a version, which must be this plugin's.
pub(super) async fn manifest(conn: &mut Conn, plugin: &Plugin, id: VersionId) -> Result<Manifest> {
    if !store::plugin::versions(conn, plugin.id).await?.contains(&id) {
        return Err(Error::NotFound(format!("plugin `{}` has no version {}", plugin.name, id.0)));
    }
    Ok(store::plugin::version(conn, id).await?.manifest)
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
