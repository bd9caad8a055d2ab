//! Takes an upload or a stored version, and activates it if it may run.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{PluginName, settings, versions, versions::VersionStatus};
use crate::{
    domain::{
        access::grant::Approval,
        id::{TeamId, VersionId},
        plugin::manifest::Manifest,
        trigger::{Trigger, settings::Settings},
    },
    host::{Host, plugin_cache},
    runtime::Program,
    service::{
        Error, Result,
        access::teams,
        change::{Caller, Change},
        plugins, triggers,
        triggers::old_rows,
    },
    store,
    store::plugin::{Plugin, Version},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installed {
    Activated,
    Waiting,
    Unchanged,
}

#[derive(Debug, serde::Serialize, utoipa::ToSchema)]
pub struct Staged {
    plugin: String,
    #[serde(flatten)]
    version: VersionStatus,
}

struct Upload<'a> {
    team_id: TeamId,
    name: PluginName,
    component: &'a [u8],
    version: Version,
    program: Program,
}

/// A version that has been compiled and looked over.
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
    let candidate =
        Candidate::examine(caller, upload.team_id, &upload.version.manifest, upload.program.clone(), approval).await?;
    let mut change = caller.change().await?;
    let (plugin, id) = upload.store(&mut change).await?;
    Ok((candidate.install(change, plugin, id).await?, upload.name))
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
        let team_id = teams::find(&mut host.db.read().await?, &team).await?;
        let _turn = host.plugins.team_turn(team_id).await;
        let digest = hex::encode(Sha256::digest(component));
        let program = host.runtime.load::<crate::host::Error>(&digest, async { Ok(component) }).await?;
        let version =
            Version { digest, manifest: host.runtime.describe(&program).await?, uploaded_at: host.db.clock().now() };
        Ok(Self {
            team_id,
            name: PluginName { team, plugin: version.manifest.name.clone() },
            component,
            version,
            program,
        })
    }

    /// Takes the team's lock.
    async fn store(&self, change: &mut Change<'_>) -> Result<(Plugin, VersionId)> {
        store::team::lock(&mut change.tx, self.team_id).await?;
        store::plugin::create(&mut change.tx, self.team_id, &self.name.plugin).await?;
        let plugin = plugins::find(&mut change.tx, &self.name).await?;
        let id = store::plugin::add_version(&mut change.tx, plugin.id, &self.version, self.component).await?;
        if plugin.active != Some(id) {
            change
                .note(self.team_id, "plugin.upload", &plugin, json!({"version": id, "digest": self.version.digest}))
                .await?;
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
    let seen = plugins::find(&mut conn, name).await?;
    let id = version
        .or(seen.earlier)
        .ok_or_else(|| Error::Conflict(format!("plugin `{}` has had no other active version", seen.name)))?;
    let manifest = versions::manifest(&mut conn, &seen, id).await?;
    drop(conn);
    let candidate =
        Candidate::examine(caller, seen.team_id, &manifest, plugin_cache::program(&caller.host, id).await?, approval)
            .await?;

    let mut change = caller.change().await?;
    let (plugin, _) = plugins::lock(&mut change.tx, name).await?;
    if plugin.id != seen.id || version.is_none() && plugin.active != seen.active {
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

    /// The change holds the team's lock.
    async fn install(self, mut change: Change<'_>, mut plugin: Plugin, id: VersionId) -> Result<Installed> {
        let mut grants = store::team::grants(&mut change.tx, plugin.team_id).await?;
        if let Some(network) = self.approval.network() {
            grants.approve(self.manifest, network);
            teams::set_grants(&mut change, plugin.team_id, &plugin.team, &grants).await?;
        }
        let installed = if plugin.active == Some(id) {
            // Asking for the active version is how a team takes back one that is waiting.
            if let Some(waiting) = plugin.waiting.take() {
                store::plugin::save(&mut change.tx, &plugin).await?;
                change.note(plugin.team_id, "plugin.withdraw", &plugin, json!({ "version": waiting })).await?;
            }
            Installed::Unchanged
        } else if self.is_ready && grants.lacking(self.manifest).is_empty() {
            activate(&mut change, &mut plugin, id, self.manifest).await?;
            // Before the commit, so that no survey finds the version first and loads it again.
            change.host.plugins.put(plugin.id, id, self.program).await;
            Installed::Activated
        } else {
            plugin.waiting = Some(id);
            store::plugin::save(&mut change.tx, &plugin).await?;
            change
                .note(
                    plugin.team_id,
                    "plugin.wait",
                    &plugin,
                    json!({"version": id, "needs": grants.lacking(self.manifest)}),
                )
                .await?;
            Installed::Waiting
        };
        let (host, actor) = (change.host, change.actor);
        change.commit().await?;
        if self.approval.approve {
            activate_waiting(host, actor).await;
        }
        Ok(installed)
    }
}

/// Activates the versions that were waiting for something which has since been put right. It follows
/// a change that has committed, so a failure here is not that change's.
pub async fn activate_waiting(host: &Host, actor: &str) {
    let plugins = async { store::plugin::all(&mut host.db.read().await?).await }.await;
    let plugins = plugins.inspect_err(|error| tracing::warn!(%error, "cannot look for waiting versions"));
    for plugin in plugins.into_iter().flatten().filter(|plugin| plugin.waiting.is_some()) {
        let name = PluginName { team: plugin.team.clone(), plugin: plugin.name.clone() };
        if let Err(error) = activate_if_ready(host, actor, &name).await {
            tracing::warn!(%plugin, %error, "cannot activate the waiting version");
        }
    }
}

async fn activate_if_ready(host: &Host, actor: &str, name: &PluginName) -> Result<()> {
    let mut change = Change::begin(host, actor).await?;
    let (mut plugin, grants) = plugins::lock(&mut change.tx, name).await?;
    let Some(id) = plugin.waiting else { return Ok(()) };
    let manifest = store::plugin::version(&mut change.tx, id).await?.manifest;
    if !grants.lacking(&manifest).is_empty() || !matches!(host.obstacle(&mut change.tx, &manifest).await, Ok(None)) {
        return Ok(());
    }
    activate(&mut change, &mut plugin, id, &manifest).await?;
    change.commit().await
}

/// A trigger's stored tasks make sense only to the same handler and kind of trigger.
fn check_kinds(installed: &[Trigger], manifest: &Manifest) -> Result<()> {
    for declared in &manifest.triggers {
        let Some(old) = installed.iter().find(|old| old.name == declared.name) else { continue };
        let (name, was, becomes) = (&old.name, old.source(), &declared.source);
        if old.is_added() {
            return Err(Error::Conflict(format!(
                "an admin has added a trigger `{name}`: remove it, or give the new one another name"
            )));
        }
        if !was.is_same_kind(becomes) {
            return Err(Error::Conflict(format!(
                "trigger `{name}` is of the kind `{was}` and cannot become `{becomes}`: give the new one another name"
            )));
        }
    }
    Ok(())
}

pub async fn activate(
    change: &mut Change<'_>,
    plugin: &mut Plugin,
    version: VersionId,
    manifest: &Manifest,
) -> Result<()> {
    let (host, tx) = (change.host, &mut change.tx);
    let installed = store::trigger::of_plugin(tx, plugin.id).await?;
    check_kinds(&installed, manifest)?;
    settings::seal_new_secrets(host, tx, plugin.id, manifest).await?;
    // The deadlines that are new, or watch other rows than before.
    let mut fresh = Vec::new();
    for old in &installed {
        let declared = manifest.triggers.iter().find(|declared| declared.name == old.declared.name);
        let new = triggers::edit(host, tx, old.id, |trigger| {
            trigger.retired = declared.is_none();
            declared.into_iter().for_each(|declared| trigger.redeclare(declared));
            Ok(())
        })
        .await?;
        let rows = |trigger: &Trigger| {
            trigger.source().deadline().map(|rows| (rows.table.clone(), rows.column.clone(), rows.filter.clone()))
        };
        fresh.extend((rows(&new) != rows(old)).then_some(old.id));
    }
    let now = host.db.clock().now();
    for declared in &manifest.triggers {
        if !installed.iter().any(|old| old.name == declared.name) {
            let id = store::trigger::create(tx, plugin.id, &declared.name, declared, &Settings::default(), now).await?;
            fresh.extend(declared.source.deadline().map(|_| id));
        }
    }
    (plugin.earlier, plugin.active, plugin.waiting) = (plugin.active, Some(version), None);
    store::plugin::save(tx, plugin).await?;
    for id in fresh {
        old_rows::check_new(change, id, version).await?;
    }
    change
        .note(plugin.team_id, "plugin.activate", &*plugin, json!({"version": version, "before": plugin.earlier}))
        .await
}
