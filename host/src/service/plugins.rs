//! Shows a team's plugins.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Error, Host, Result, install, registry,
    triggers::{self, TriggerStatus},
};
use crate::{
    domain::{
        grant::Grants,
        id::{TeamId, VersionId},
        time::Timestamp,
    },
    store::{
        self, Conn,
        plugin::{Plugin, Version},
    },
};

/// How users name a plugin.
#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PluginName {
    pub team: String,
    pub plugin: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PluginStatus {
    pub name: String,
    pub active: Option<VersionStatus>,
    /// Why the active version cannot run at present.
    pub problem: Option<String>,
    pub waiting: Option<Waiting>,
    pub triggers: Vec<TriggerStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct VersionStatus {
    pub version: i64,
    /// The component's SHA-256.
    pub digest: String,
    #[schema(value_type = String, format = DateTime)]
    pub uploaded_at: Timestamp,
}

/// An upload that is not active yet.
#[derive(Debug, Serialize, ToSchema)]
pub struct Waiting {
    #[serde(flatten)]
    pub version: VersionStatus,
    pub reason: String,
    /// What it asks for beyond the team's grants.
    pub needs: Grants,
}

impl VersionStatus {
    fn new(id: VersionId, version: Version) -> Self {
        Self { version: id.0, digest: version.digest, uploaded_at: version.uploaded_at }
    }
}

pub(super) async fn find_team(conn: &mut Conn, name: &str) -> Result<TeamId> {
    store::team::find(conn, name).await?.ok_or_else(|| Error::NotFound(format!("there is no team `{name}`")))
}

pub async fn list(host: &Host, team: &str) -> Result<Vec<PluginStatus>> {
    let team = find_team(&mut host.db.read().await?, team).await?;
    let plugins = store::plugin::list(&mut host.db.read().await?, team).await?;
    let mut statuses = Vec::new();
    for plugin in plugins {
        statuses.push(status(host, team, plugin).await?);
    }
    Ok(statuses)
}

pub(super) async fn find(conn: &mut Conn, PluginName { team, plugin }: &PluginName) -> Result<Plugin> {
    let id = find_team(conn, team).await?;
    store::plugin::find(conn, id, plugin)
        .await?
        .ok_or_else(|| Error::NotFound(format!("team `{team}` has no plugin `{plugin}`")))
}

/// Waits for the team's other changes, and returns the plugin and the grants as they are then.
pub(super) async fn lock(tx: &mut Conn, name: &PluginName) -> Result<(Plugin, Grants)> {
    let team = find_team(tx, &name.team).await?;
    let grants = store::team::lock(tx, team).await?;
    Ok((find(tx, name).await?, grants))
}

pub async fn show(host: &Host, name: &PluginName) -> Result<PluginStatus> {
    let plugin = find(&mut host.db.read().await?, name).await?;
    status(host, plugin.team, plugin).await
}

async fn status(host: &Host, team: TeamId, plugin: Plugin) -> Result<PluginStatus> {
    let mut status =
        PluginStatus { name: plugin.name, active: None, problem: None, waiting: None, triggers: Vec::new() };
    let mut conn = host.db.read().await?;
    if let Some(id) = plugin.active {
        status.active = Some(VersionStatus::new(id, store::plugin::version(&mut conn, id).await?));
    }
    if let Some(id) = plugin.waiting {
        status.waiting = Some(waiting(host, &mut conn, team, id).await?);
    }
    let installed = store::trigger::of_plugin(&mut conn, plugin.id).await?;
    drop(conn);

    if let Some(trigger) = installed.first() {
        status.problem = registry::load_current(host, &trigger.owner).await.err().map(|error| error.to_string());
    }
    for trigger in &installed {
        status.triggers.push(triggers::status(host, trigger).await?);
    }
    Ok(status)
}

async fn waiting(host: &Host, conn: &mut Conn, team: TeamId, id: VersionId) -> Result<Waiting> {
    let version = store::plugin::version(conn, id).await?;
    let needs = store::team::grants(conn, team).await?.lacking(&version.manifest);
    let obstacle =
        install::obstacle(host, conn, &version.manifest).await.unwrap_or_else(|error| Some(error.to_string()));
    let reason = obstacle.unwrap_or_else(|| "it needs an admin's approval: upload it again with ?approve=true".into());
    Ok(Waiting { version: VersionStatus::new(id, version), reason, needs })
}
