//! Takes an upload or a stored version, and activates it if it may run.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{activation, activation::activate_waiting, versions};
use crate::{
    domain::{
        access::grant::Approval,
        id::{TeamId, VersionId},
        plugin::manifest::Manifest,
    },
    host::{Host, plugin_cache},
    protocol::plugin::{PluginName, Staged},
    runtime::Program,
    service::{
        Error, Result,
        change::{Caller, Change},
        lookup,
    },
    store,
    store::plugin::{Plugin, Version},
    tables,
};

/// What has become of a version that was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installed {
    Activated,
    Waiting,
    Unchanged,
}

/// A component that has been compiled, and is not stored yet.
struct Upload<'a> {
    team_id: TeamId,
    name: PluginName,
    component: &'a [u8],
    version: Version,
    program: Program,
}

/// A version that has been compiled, and checked against the tables.
struct Candidate<'a> {
    manifest: &'a Manifest,
    program: Program,
    approval: Approval,
    /// Nothing but a lack of grants can keep it waiting.
    is_ready: bool,
}

/// Installs a component, and returns its plugin's name.
pub async fn upload(
    caller: &Caller,
    team: String,
    component: &[u8],
    approval: Approval,
) -> Result<(Installed, PluginName)> {
    caller.check(approval)?;
    let upload = Upload::compile(&caller.host, team, component).await?;
    let manifest = &upload.version.manifest;
    let candidate = Candidate::examine(caller, upload.team_id, manifest, upload.program.clone(), approval).await?;
    let mut change = caller.change().await?;
    let (plugin, id) = upload.store(&mut change).await?;
    let installed = candidate.install(change, plugin, id).await?;
    Ok((installed, upload.name))
}

/// Stores a component as a version, and leaves the active one as it is.
pub async fn stage(caller: &Caller, team: String, component: &[u8]) -> Result<Staged> {
    let upload = Upload::compile(&caller.host, team, component).await?;
    let mut change = caller.change().await?;
    let (plugin, id) = upload.store(&mut change).await?;
    let version = versions::status(&mut change.tx, plugin.team_id, id).await?;
    change.commit().await?;
    Ok(Staged { plugin: plugin.name, version })
}

impl<'a> Upload<'a> {
    async fn compile(host: &Host, team: String, component: &'a [u8]) -> Result<Self> {
        let team_id = lookup::team(&mut host.db.read().await?, &team).await?;
        let _turn = host.plugins.team_turn(team_id).await;
        let digest = hex::encode(Sha256::digest(component));
        let program = host.runtime.load::<crate::host::Error>(&digest, async { Ok(component) }).await?;
        let manifest = host.runtime.describe(&program).await?;
        tables::check_queries(host.db.engine(), &manifest)?;
        let name = PluginName { team, plugin: manifest.name.clone() };
        let version = Version { digest, manifest, uploaded_at: host.db.clock().now() };
        Ok(Self { team_id, name, component, version, program })
    }

    /// Takes the team's lock, and stores the component as a version of its plugin.
    async fn store(&self, change: &mut Change<'_>) -> Result<(Plugin, VersionId)> {
        store::team::lock(&mut change.tx, self.team_id).await?;
        store::plugin::create(&mut change.tx, self.team_id, &self.name.plugin).await?;
        let plugin = lookup::plugin(&mut change.tx, &self.name).await?;
        let id = store::plugin::add_version(&mut change.tx, plugin.id, &self.version, self.component).await?;
        if plugin.active != Some(id) {
            let detail = json!({"version": id, "digest": self.version.digest});
            change.note(self.team_id, "plugin.upload", &plugin, detail).await?;
        }
        Ok((plugin, id))
    }
}

/// Activates a stored version, or else the one that was active before.
pub async fn choose(
    caller: &Caller,
    name: &PluginName,
    version: Option<VersionId>,
    approval: Approval,
) -> Result<Installed> {
    caller.check(approval)?;
    let mut conn = caller.host.db.read().await?;
    let seen = lookup::plugin(&mut conn, name).await?;
    let Some(id) = version.or(seen.earlier) else {
        return Err(Error::Conflict(format!("plugin `{}` has had no other active version", seen.name)));
    };
    let manifest = versions::manifest(&mut conn, &seen, id).await?;
    drop(conn);
    let program = plugin_cache::program(&caller.host, id).await?;
    let candidate = Candidate::examine(caller, seen.team_id, &manifest, program, approval).await?;

    let mut change = caller.change().await?;
    let (plugin, _) = lookup::lock_plugin(&mut change.tx, name).await?;
    let is_rollback = version.is_none();
    if plugin.id != seen.id || (is_rollback && plugin.active != seen.active) {
        return Err(Error::Conflict("the plugin has just changed: look at it again".into()));
    }
    candidate.install(change, plugin, id).await
}

impl<'a> Candidate<'a> {
    async fn examine(
        caller: &Caller,
        team: TeamId,
        manifest: &'a Manifest,
        program: Program,
        approval: Approval,
    ) -> Result<Self> {
        let conn = &mut caller.host.db.read().await?;
        // What is wrong with a table tells something about it, so a team hears only of those that it is granted.
        let may_know = caller.is_admin() || store::team::grants(conn, team).await?.lacking(manifest).is_empty();
        let is_ready = may_know && caller.host.obstacle(conn, manifest).await?.is_none();
        Ok(Self { manifest, program, approval, is_ready })
    }

    /// Activates the version or lets it wait, and commits. The change holds the team's lock.
    async fn install(self, mut change: Change<'_>, mut plugin: Plugin, id: VersionId) -> Result<Installed> {
        let mut grants = store::team::grants(&mut change.tx, plugin.team_id).await?;
        if let Some(network) = self.approval.network() {
            grants.approve(self.manifest, network);
            change.set_grants(plugin.team_id, &plugin.team, &grants).await?;
        }
        let installed = if plugin.active == Some(id) {
            // Asking for the active version is how a team takes back one that is waiting.
            if let Some(waiting) = plugin.waiting.take() {
                store::plugin::save(&mut change.tx, &plugin).await?;
                change.note(plugin.team_id, "plugin.withdraw", &plugin, json!({ "version": waiting })).await?;
            }
            Installed::Unchanged
        } else if self.is_ready && grants.lacking(self.manifest).is_empty() {
            activation::activate(&mut change, &mut plugin, id, self.manifest).await?;
            // The cache is filled before the commit, so that no poll finds the version first and loads it again.
            change.host.plugins.put(plugin.id, id, self.program).await;
            Installed::Activated
        } else {
            plugin.waiting = Some(id);
            store::plugin::save(&mut change.tx, &plugin).await?;
            let detail = json!({"version": id, "needs": grants.lacking(self.manifest)});
            change.note(plugin.team_id, "plugin.wait", &plugin, detail).await?;
            Installed::Waiting
        };
        let host = change.host;
        let actor = change.actor;
        change.commit().await?;
        if self.approval.approve {
            activate_waiting(host, actor).await;
        }
        Ok(installed)
    }
}
